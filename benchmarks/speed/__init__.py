"""camn's server against what a user would build instead."""
