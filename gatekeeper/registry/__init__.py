"""Schema registries: the HTTP client, the embedded store, and our subjects in them."""
