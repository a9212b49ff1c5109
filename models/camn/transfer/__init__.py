"""Models and indexes as single files, which are checked whole before they are stored."""
