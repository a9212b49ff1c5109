"""What the server keeps between requests: models, results and look-ups."""
