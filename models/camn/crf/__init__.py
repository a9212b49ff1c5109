"""Fully-connected CRFs: mean-field inference, Gaussian kernels and Landmark MDS."""
