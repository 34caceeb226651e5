"""The worker's Prometheus metrics: the config's, the decider's, then the scanner's."""

from prometheus_client import Counter, Gauge, Histogram

CONFIG_UNUSED = Gauge(
    "gatekeeper_config_unused",
    "1 while this replica's file is refused, or behind the terms in force.",
)
CONFIG_AWAITS_RESTART = Gauge(
    "gatekeeper_config_awaits_restart", "1 while the file has settings that need a restart."
)

VERDICTS = Counter("gatekeeper_verdicts", "Revisions published.", ["action"])
VERDICT_LATENCY = Histogram(
    "gatekeeper_verdict_latency_seconds",
    "From an observation's being sent to the commit of its verdicts.",
    buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60),
)
DECIDER_LAG = Gauge(
    "gatekeeper_decider_lag_records", "Observations that wait to be decided.", ["partition"]
)
TROUBLED_TABLES = Gauge(
    "gatekeeper_decider_troubled_tables",
    "Tables that are held because their verdict is too large, or cannot be decided.",
    ["partition"],
)
DEAD_OBSERVATIONS = Counter(
    "gatekeeper_decider_dead_letters", "Observations that the decider could not use."
)
REGISTRY_ERRORS = Counter(
    "gatekeeper_registry_errors", "Baselines that could not be registered for lack of an answer."
)

RECORDS = Counter("gatekeeper_scanner_records", "Records read from the watched topics.")
FORWARDED = Counter("gatekeeper_scanner_events", "Events forwarded to the decider.")
DEAD_LETTERS = Counter("gatekeeper_dead_letters", "Records that the scanner could not read.")
GAPS = Counter("gatekeeper_scanner_gaps", "Times that DDL was deleted before it was read.")
# Not by topic: a topic names its table, and a scrape needs no token.
LAG = Gauge("gatekeeper_scanner_lag_records", "Records that wait to be scanned.")
WAITING = Gauge(
    "gatekeeper_scanner_waiting_partitions", "Partitions paused for a schema from the registry."
)
