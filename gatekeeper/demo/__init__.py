"""The whole system on an embedded broker, registry and database."""
