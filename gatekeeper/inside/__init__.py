"""Looks inside the JSON documents that rows hold. Start at `inspector.py`."""
