"""Where in a source's history something was seen, and the one comparison of such places."""

from gatekeeper.model.base import Value

SUBMITTED = "submitted"
"""The log of DDL that people send us. The decider numbers it, in the order of arrival."""


class Position(Value):
    text: str
    """For people, such as `binlog.000001:6805`."""
    log: str
    """What `order` counts in: `binlog`, `lsn`, a Kafka `topic/partition`, a probe's `clock`."""
    order: tuple[int, ...]
    server: str | None = None
    """The server that wrote the log, where its numbering does not survive a failover."""
    gtid: tuple[str, int] | None = None
    """A transaction's origin and number, which do survive one."""
    at_ms: int | None = None
    """When it happened, by the source's clock where the record gives that."""

    def compare(self, other: "Position") -> int | None:
        """Negative if this is earlier, zero if the same, positive if later; None if unrelated."""
        if self.gtid and other.gtid and self.gtid[0] == other.gtid[0] and self.gtid != other.gtid:
            return self.gtid[1] - other.gtid[1]
        if self.log != other.log or (self.server and other.server and self.server != other.server):
            return None
        return (self.order > other.order) - (self.order < other.order)
