"""A table in PostgreSQL, MySQL or MariaDB."""
