"""Plain ASGI middleware, which can act before the body is read and passes on disconnections."""
