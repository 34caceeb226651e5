"""SQL statements folded onto a catalog. Pure."""
