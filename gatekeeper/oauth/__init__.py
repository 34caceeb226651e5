"""Bearer tokens, for Kafka and for the registry alike."""
