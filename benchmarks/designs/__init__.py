"""Ways to save the backbone's arithmetic, of which camn uses the best."""
