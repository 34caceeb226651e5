"""Contracts as users hold them: in files, in their own classes, against their frames."""
