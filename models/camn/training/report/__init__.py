"""The page that ends a training run: scores, curves, confusions and the worst pictures."""
