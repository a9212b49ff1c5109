"""Plain ASGI middleware. It acts before the body is read, and hides no disconnection."""
