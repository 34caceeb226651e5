"""Finds the outputs whose readers wait behind a transaction that will never end.

A broker that is shutting down can confirm a transaction's end and skip its markers. Its records
then stay undecided in the output, and nothing tells whether they were committed.
"""

import time
from collections.abc import Collection
from contextlib import closing

from gatekeeper.config.sections import Config
from gatekeeper.kafka.offsets import Offsets
from gatekeeper.kafka.polling import Partition
from gatekeeper.relay.member import Stop

HANGING_AFTER = 60.0
"""Seconds. The broker ends even a dead copy's transaction in a third of that."""


class HangingWatch:
    def __init__(self, config: Config, relay: str) -> None:
        self._output = config.relays[relay].output
        self._written, self._readable = Offsets(config), Offsets(config, committed=True)
        self._open_since: dict[tuple[Partition, int], float] = {}

    def stops(self, sources: Collection[Partition], timeout: float) -> list[Stop]:
        """Raises `Unavailable`, and then counts anew: in an outage no transaction can end."""
        earlier, self._open_since = self._open_since, {}
        outputs = {Partition(self._output(p.topic), p.number): p for p in sources}
        written, now = self._written.ends(outputs, timeout), time.monotonic()
        readable = self._readable.ends(written, timeout)
        undecided = [(output, at) for output, at in readable.items() if at < written[output]]
        self._open_since = {place: earlier.get(place, now) for place in undecided}
        return [
            Stop(outputs[output], None, _reason(output, at))
            for (output, at), since in self._open_since.items()
            if now - since > HANGING_AFTER
        ]

    def close(self) -> None:
        with closing(self._written):
            self._readable.close()


def _reason(output: Partition, at: int) -> str:
    return (
        f"{output.topic} has a transaction at offset {at} that Kafka has left open, and its "
        "readers wait there. Delete that copy, and it is made whole again"
    )
