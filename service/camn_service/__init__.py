"""The front doors: the HTTP service and the command line."""
