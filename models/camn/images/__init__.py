"""Read image files as photos, label maps and masks, and preprocess them for the network."""
