"""Iceberg catalogs, through pyiceberg."""
