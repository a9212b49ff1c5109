"""camn's server against a baseline, the "peer": the same model in torch behind LitServe."""
