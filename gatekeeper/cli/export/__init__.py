"""`gatekeeper export`, `plan`, `apply`, `verify` and `watermark`."""
