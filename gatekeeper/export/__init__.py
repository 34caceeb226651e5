"""Chunked exports that commit only admitted shapes."""
