"""The YAML config: its sections, and how it is read."""
