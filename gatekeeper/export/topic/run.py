"""One run of an export from a CDC topic: from the manifest's offsets to the topic's present end.

The offsets are in the manifest, and not with a consumer group, so a part and the offsets that it
covers are committed in one step.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from gatekeeper.cdc.reader import Reader
from gatekeeper.cdc.record import Row
from gatekeeper.config.exports import Write
from gatekeeper.export.clearance import Clearance
from gatekeeper.export.definition import Definition
from gatekeeper.export.growth import Growth
from gatekeeper.export.manifest import Manifest, TopicState
from gatekeeper.export.options import Options
from gatekeeper.export.planning.plan import refuse_duplicates, refuse_edits
from gatekeeper.export.progress import Discarded, OnProgress, Planned, Warned
from gatekeeper.export.sinks.sink import Sink
from gatekeeper.export.topic import offsets, refresh
from gatekeeper.export.topic.decoding import Decoder
from gatekeeper.export.topic.events import Event
from gatekeeper.export.topic.feed import Feed
from gatekeeper.export.topic.history import History
from gatekeeper.export.topic.intake import Intake, MergingIntake
from gatekeeper.export.topic.offsets import Extent, Topic
from gatekeeper.export.topic.recognition import last_rows, tells_otherwise
from gatekeeper.export.topic.rows import Unfit
from gatekeeper.export.topic.writer import Writer
from gatekeeper.gate.consumer.consumer import GatedConsumer
from gatekeeper.model.errors import Held, Unavailable
from gatekeeper.registry.connect import open_registry

_SILENT_SECONDS = 60.0
_CONSUMER = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",
    "isolation.level": "read_committed",
    "queued.max.messages.kbytes": 4 * 1024,
    # A partition that is resumed waits for the fetch that is under way.
    "fetch.wait.max.ms": 20,
}


@dataclass
class TopicRun:
    export: Definition
    sink: Sink
    clearance: Clearance
    options: Options
    on_progress: OnProgress
    _warned: set[str] = field(default_factory=set)

    def run(self) -> Manifest:
        earlier, extent = self.sink.manifest, self._topic.extent()
        self.on_progress(Planned(None, 0, 0))
        self.clearance.warn_of_drift()
        with self._topic.errors():
            if self.options.full_refresh and earlier and earlier.delivered and earlier.arrow_schema:
                manifest = self._refresh(earlier, extent)
            elif self.options.full_refresh:
                manifest = self._follow(self.sink, self._blank(extent), extent).manifest
            else:
                manifest = self._follow(self.sink, self._start(earlier, extent), extent).manifest
        self.sink.sweep()
        return manifest

    @cached_property
    def _topic(self) -> Topic:
        return Topic(self.export, self.clearance.gate.config)

    def _start(self, earlier: Manifest | None, extent: Extent) -> Manifest:
        if earlier:
            refuse_edits(self.export, earlier)
        if not (earlier and earlier.offsets):
            return self._blank(extent)
        offsets.unread(self.export, earlier, extent)
        if self._reads_otherwise(earlier, extent):
            raise offsets.made_again(self.export)
        state = (earlier.topic or TopicState()).but(id=extent.id)
        return earlier.but(topic=state, write=self.export.write)

    def _blank(self, extent: Extent) -> Manifest:
        if self.export.write is Write.MERGE and any(extent.earliest.values()):
            self._warn(
                f"{self._topic.name} has lost its first records, so the merge lacks the rows that "
                "have not changed since. A new snapshot by the connector sends them"
            )
        state = TopicState(id=extent.id, began=extent.earliest)
        return self.export.blank_manifest().but(offsets=extent.earliest, topic=state)

    def _refresh(self, earlier: Manifest, extent: Extent) -> Manifest:
        export, options = self.export, self.options
        refuse_duplicates(export, earlier)
        if export.settings.refresh == "append":
            config = self.clearance.gate.config
            again = offsets.moved(export, config, earlier, "earliest").but(lineage=export.lineage)
            return self._follow(self.sink, self._start(again, extent), extent).manifest
        refresh.require_source(export, options, earlier, extent)
        if not options.allow_shrink and self._reads_otherwise(earlier, extent):
            raise offsets.made_again(export)
        blank = self._blank(extent).but(moves=earlier.moves, longest=earlier.longest)
        with refresh.scratch(export, self.clearance.gate.config.state_dir) as rows:
            # The truncates on the way shrink only the scratch directory.
            rereading = replace(self, options=replace(options, allow_shrink=True))
            try:
                writer = rereading._follow(rows, blank, extent)
            except Held as held:
                raise Held(
                    f"{held}\nNo row was replaced. To try again, add --full-refresh"
                ) from None
            new = writer.manifest
            refresh.require_events(export, options, earlier, new)
            self.on_progress(Discarded(len(earlier.parts), "this is a full refresh"))
            if new.arrow_schema is None:  # With no row to show the columns, they stay as they are.
                writer.manifest = earlier
            return refresh.deliver(rows, new, writer.loader.standing(Write.REPLACE), self.sink)

    def _follow(self, sink: Sink, manifest: Manifest, extent: Extent) -> Writer:
        def check_topic() -> None:
            if extent.id and self._topic.id() != extent.id:
                raise offsets.made_again(self.export)

        with self._decoder() as decoder:
            tell = Growth(self.clearance), self.on_progress, self._warn
            writer = Writer(self.export, sink, decoder, self.options, *tell, check_topic, manifest)
            try:
                self._read(writer, extent, None)
            except Unfit as error:
                # Values are converted by the thousand, so the rows before it are read again.
                self._read(writer, extent, error.event)
                raise
            self.clearance.warn_of_drift()
            if self.export.write is Write.MERGE and writer.manifest.rows:
                writer.loader.warn_if_behind()
                writer.loader.warn_of_former_partitions((manifest.topic or TopicState()).latest)
        return writer

    def _read(self, writer: Writer, extent: Extent, until: Event | None) -> None:
        spans = offsets.unread(self.export, writer.manifest, extent)
        writer.manifest = writer.manifest.but(offsets={n: s.start for n, s in spans.items()})
        intake = (MergingIntake if self.export.write is Write.MERGE else Intake)(writer)
        with self._feed(spans) as feed:
            for events in self._rounds(feed, intake, writer.decoder):
                for event in intake.ready(events):
                    if until and event.is_with(until):
                        return intake.commit()
                    intake.take(event)
                if intake.parted:
                    break
        return intake.finish({number: span.stop for number, span in spans.items()})

    def _rounds(self, feed: Feed, intake: Intake, decoder: Decoder) -> Iterator[Iterator[Event]]:
        """Each gives the events that are ready. Between them it waits, for as long as it may."""
        clearance, moved_at = self.clearance, time.monotonic()
        while not feed.done:
            if feed.fetch():
                moved_at = time.monotonic()
                clearance.opened()
            if (verdict := clearance.verdict) is not decoder.history.verdict:
                decoder.follow(History(verdict, clearance.gate.store))
            still = time.monotonic() - moved_at
            began = time.monotonic()
            yield feed.events()
            moved_at += time.monotonic() - began  # A long commit is no silence of the topic's.
            if feed.stuck:
                intake.commit()
                # A record whose schema is still being fetched names no table, and may lie before
                # the pause, and a document that is being judged may pass in spite of it. To stop
                # at either would leave admitted rows behind in every run.
                refused = clearance.paused and all(h.table and not h.judging for h in feed.holds)
                if refused or still >= clearance.patience:
                    hold = feed.holds[0]
                    where = f"{hold.topic}[{hold.partition}] is held at offset {hold.offset}"
                    clearance.closed(f"{where}: {hold.reason}")
            if feed.holds:
                moved_at = max(moved_at, time.monotonic() - clearance.patience)
            elif still >= _SILENT_SECONDS:
                raise Unavailable(f"{self._topic.name} gave no record for {_SILENT_SECONDS:.0f} s")

    def _reads_otherwise(self, earlier: Manifest, extent: Extent) -> bool:
        """The first release kept no id, so its last rows are looked for at their offsets."""
        if earlier.topic or not earlier.offsets:
            return False
        rows = last_rows(self.sink, extent)
        spans = {number: range(offset, offset + 1) for number, offset in rows}
        with self._feed(spans, everyones=True) as feed:
            deadline = time.monotonic() + _SILENT_SECONDS
            while not (feed.done or feed.stuck) and time.monotonic() < deadline:
                feed.fetch()
                for event in feed.events():
                    written = rows[event.origin.partition, event.origin.offset]
                    if tells_otherwise(event, written):
                        return True
        return False

    @contextmanager
    def _feed(self, spans: dict[int, range], *, everyones: bool = False) -> Iterator[Feed]:
        gate = self.clearance.gate
        group = {"group.id": f"{gate.config.namespace}.export.{self.export.name}"}
        with GatedConsumer(gate, _CONSUMER | group) as consumer:
            yield Feed(consumer, self._topic.name, spans, lambda r: everyones or self._is_ours(r))

    @contextmanager
    def _decoder(self) -> Iterator[Decoder]:
        gate = self.clearance.gate
        with open_registry(gate.config) as registry:
            config = gate.config
            reader = Reader(config.sources, cache(registry.schema), config.registry.apicurio_id)
            yield Decoder(self.export, reader, History(self.clearance.verdict, gate.store))

    def _is_ours(self, row: Row) -> bool:
        if row.table == self.export.table:
            return True
        owners = self.clearance.gate.store.owners(row.claim().table, row.position)
        return self.export.table in owners

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self.on_progress(Warned(f"{self.export.table}: {message.rstrip()}"))
