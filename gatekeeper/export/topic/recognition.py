"""Whether a topic is the one that the first release read, which recorded no id of it."""

from collections.abc import Mapping

import pyarrow.compute as pc

from gatekeeper.export.sinks.sink import Sink
from gatekeeper.export.topic.events import Event
from gatekeeper.export.topic.offsets import Extent
from gatekeeper.export.topic.rows import OFFSET, OP, PARTITION


def last_rows(sink: Sink, extent: Extent) -> dict[tuple[int, int], Mapping[str, object]]:
    """By partition and offset: each partition's last, if the topic still has that offset.

    Only whole numbers and text are given, as they were written just as they were sent.
    """
    last: dict[int, tuple[int, Mapping[str, object]]] = {}
    for batch in sink.read():
        plain = [f.name for f in batch.schema if str(f.type).startswith(("int", "string"))]
        for number in batch[PARTITION].unique().to_pylist():
            own = batch.select(plain).filter(pc.equal(batch[PARTITION], number))
            (row,) = own.slice(len(own) - 1).to_pylist()
            last[number] = row[OFFSET], row
    return {(n, at): row for n, (at, row) in last.items() if at in extent.spans.get(n, ())}


def tells_otherwise(event: Event, written: Mapping[str, object]) -> bool:
    if event.row is None or event.row.op != written[OP]:
        return True
    sent = event.row.each()[-1].values().items()
    return any(
        type(value) is type(written.get(name)) and value is not None and value != written[name]
        for name, value in sent
    )
