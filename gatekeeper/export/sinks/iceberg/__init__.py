"""An Iceberg table, whose rows, columns and manifest change in one commit."""
