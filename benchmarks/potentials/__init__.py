"""Train the network that gives the inpainting CRF its pairwise potentials."""
