"""Fully-connected CRFs with non-parametric pairwise potentials, and the indexes behind them."""
