"""The worker on Kafka: scanner, decider and the verdict log."""
