"""Operating system helpers: files, CPU cores, content hashes and cancellation."""
