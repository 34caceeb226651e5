"""Reads users' classes without running them, for the mypy plugin."""
