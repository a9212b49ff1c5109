"""A training run's HTML report: scores, curves, confusion matrix and the worst pictures."""
