"""From a picture to its labels: Segmenter, heads, results and attention."""
