"""One module for each group of routes. A handler decodes, computes and encodes."""
