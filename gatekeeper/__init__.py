"""Judges schema changes in CDC streams, and pauses the consumers that they would break."""
