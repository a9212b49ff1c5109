"""The REST API: routes, middleware and the server."""
