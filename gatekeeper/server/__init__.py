"""The HTTP API, the status page and the registry front."""
