"""Accuracy: the metrics, and scoring a model on a data set."""
