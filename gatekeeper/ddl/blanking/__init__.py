"""Keeps the literals that a shape needs, and blanks the rest. Start at `script.py`."""
