"""Make a model from brush strokes or whole masks, with no torch."""
