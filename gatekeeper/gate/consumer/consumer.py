"""A Kafka consumer that delivers only rows in admitted shapes."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple, Self

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    OFFSET_INVALID,
    OFFSET_STORED,
    Consumer,
    KafkaError,
    Message,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient

from gatekeeper.cdc.record import Row
from gatekeeper.gate.consumer.lookahead import Lookahead
from gatekeeper.gate.consumer.offsets import Advance, StoredOffsets
from gatekeeper.gate.consumer.retention import Hold, RetentionWatch
from gatekeeper.gate.consumer.screen import OnUnreadable, Outlet, Screen
from gatekeeper.gate.gate import Gate
from gatekeeper.kafka.arrivals import Arrivals
from gatekeeper.kafka.clients import TIMEOUT
from gatekeeper.kafka.oauth import with_tokens
from gatekeeper.kafka.polling import Partition, next_batch, offset, runs, subscribe
from gatekeeper.kafka.renewal import Stranded, StrandingWatch
from gatekeeper.kafka.settings import for_admin, for_consumer, layered

_TICK = 0.05
"""Seconds between looks at a held partition."""

_AHEAD = 1000
"""How many records `poll` fetches at once."""

_FETCH_EVERY = 0.1
"""Seconds after which a call fetches despite a backlog, or the group would miss this member."""

_Rebalance = Callable[["GatedConsumer", list[TopicPartition]], None]
_log = logging.getLogger("gatekeeper.gate")


class _Backlog(NamedTuple):
    """What was fetched of a partition and is not delivered yet."""

    messages: list[Message]
    arrived_at: float = 0.0
    end: Message | None = None
    """The client's report that the partition ends after these."""
    hold: Hold | None = None
    look_again_at: float = 0.0


class GatedConsumer:
    """Stands in for `confluent_kafka.Consumer`; what is not defined here is that client's own.

    A partition stops at its first record that may not be delivered, and goes on from exactly
    there. Keep polling meanwhile. A call that raises has delivered nothing and lost nothing.
    Not thread-safe.
    """

    _outlet: Outlet | None = None

    def __init__(
        self, gate: Gate, settings: Mapping[str, Any], *, unreadable: OnUnreadable = "hold"
    ) -> None:
        """`settings` are librdkafka's, over those of the gate's config, and include `group.id`."""
        defaults = {"auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 10}
        settings = with_tokens(for_consumer(layered(defaults, gate.config.kafka, settings)))
        stores = str(settings.get("enable.auto.offset.store")).lower() not in ("false", "0")
        # The client stores an offset as it fetches, which would let a held record be committed.
        self._connect = partial(Consumer, {**settings, "enable.auto.offset.store": False})
        self._client = self._connect()
        quiet = {"log_level": 3, "allow.auto.create.topics": False}
        self._stranding = StrandingWatch(partial(AdminClient, for_admin(settings | quiet)))
        self._a_topic: str | None = None
        """One of its own, to ask Kafka about."""
        self._subscribe_again: Callable[[], None] | None = None
        latest = settings["auto.offset.reset"] in ("latest", "largest", "end")
        self._reset = OFFSET_END if latest else OFFSET_BEGINNING
        self._screen = Screen(gate, unreadable, self._outlet)
        self._lookahead = Lookahead(gate, self._screen)
        self._offsets = StoredOffsets(self._client, automatic=stores)
        self._retention = RetentionWatch(settings)
        self._arrivals = Arrivals()
        self._backlogs: dict[Partition, _Backlog] = {}
        self._errors: list[Message] = []
        self._reached: dict[Partition, int] = {}
        """The offset that is next, of a partition with no backlog."""
        self._fetch_by = 0.0
        self._astray = False
        """A fetch raised, so the client may be past records that never got here."""
        self._stopped: set[Partition] = set()
        """Paused from a hold until the backlog is gone."""
        self._paused_by_caller: set[Partition] = set()
        self._revoked: set[Partition] = set()

    def consume(self, num_messages: int = 1, timeout: float = -1) -> list[Message]:
        """Returns as soon as any record is admitted, without waiting to have `num_messages`."""
        return self._deliver(num_messages, num_messages, timeout)

    def poll(self, timeout: float | None = None) -> Message | None:
        if time.monotonic() < self._fetch_by and (message := self._next_cleared()) is not None:
            return message
        found = self._deliver(1, _AHEAD, -1 if timeout is None else timeout)
        return found[0] if found else None

    def row(self, message: Message) -> Row | None:
        """A delivered record's table, shape and values. None for what is not a row."""
        content = self._screen.read(message).content
        return content if isinstance(content, Row) else None

    def holds(self) -> list[Hold]:
        return [backlog.hold for _, backlog in sorted(self._backlogs.items()) if backlog.hold]

    def subscribe(
        self,
        topics: list[str],
        on_assign: _Rebalance | None = None,
        on_revoke: _Rebalance | None = None,
        on_lost: _Rebalance | None = None,
    ) -> None:
        def assigned(_: Consumer, partitions: list[TopicPartition]) -> None:
            self._gain(partitions)
            if on_assign:
                on_assign(self, partitions)

        def taken(callback: _Rebalance | None) -> Callable[[Consumer, list[TopicPartition]], None]:
            def handle(_: Consumer, partitions: list[TopicPartition]) -> None:
                try:
                    if callback:
                        callback(self, partitions)
                finally:
                    self._revoked |= set(map(Partition.of, partitions))
                    self._forget(map(Partition.of, partitions))

            return handle

        subscribe(
            self._client,
            topics,
            on_assign=assigned,
            on_revoke=taken(on_revoke),
            on_lost=taken(on_lost or on_revoke),
        )
        self._a_topic = next((name for name in topics if not name.startswith("^")), None)
        self._subscribe_again = partial(self.subscribe, list(topics), on_assign, on_revoke, on_lost)
        self._fetch_by = 0.0

    def unsubscribe(self) -> None:
        self._client.unsubscribe()
        self._subscribe_again = None
        self._fetch_by = 0.0  # That fetch revokes the partitions, and so drops their backlogs.

    def assign(self, partitions: list[TopicPartition]) -> None:
        self._forget({*self._backlogs, *self._reached})
        self._revoked.clear()
        self._client.assign(partitions)
        self._gain(partitions)

    def unassign(self) -> None:
        self._forget({*self._backlogs, *self._reached})
        self._client.unassign()

    def incremental_assign(self, partitions: list[TopicPartition]) -> None:
        self._client.incremental_assign(partitions)
        self._gain(partitions)

    def incremental_unassign(self, partitions: list[TopicPartition]) -> None:
        self._forget(map(Partition.of, partitions))
        self._client.incremental_unassign(partitions)

    def seek(self, partition: TopicPartition) -> None:
        self._client.seek(partition)
        sought = Partition.of(partition)
        self._backlogs.pop(sought, None)
        self._reached[sought] = partition.offset
        self._offsets.sought(sought)
        self._restart()

    def store_offsets(
        self, message: Message | None = None, offsets: list[TopicPartition] | None = None
    ) -> None:
        """As the client's. Skipped records that follow what is stored are stored with it."""
        given: dict[str, Any] = {"message": message, "offsets": offsets}
        self._client.store_offsets(**{name: v for name, v in given.items() if v is not None})
        if message is not None:
            self._offsets.written([(Partition.of_message(message), offset(message) + 1)])
        else:
            self._offsets.written((Partition.of(place), place.offset) for place in offsets or ())

    def position(self, partitions: list[TopicPartition]) -> list[TopicPartition]:
        """The next offsets to be delivered."""
        self._rewind()
        positions = self._client.position(partitions)
        for position in positions:
            if (backlog := self._backlogs.get(Partition.of(position))) and backlog.messages:
                position.offset = offset(backlog.messages[0])
        return positions

    def pause(self, partitions: list[TopicPartition]) -> None:
        self._client.pause(partitions)
        self._paused_by_caller |= set(map(Partition.of, partitions))

    def resume(self, partitions: list[TopicPartition]) -> None:
        """Undoes `pause`. It does not lift a hold."""
        self._paused_by_caller -= set(map(Partition.of, partitions))
        self._client.resume([p for p in partitions if Partition.of(p) not in self._stopped])

    def close(self) -> None:
        self._fetch_by = 0.0
        self._stranding.close()
        with closing(self._retention), closing(self._screen):
            self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._client, name)

    def _deliver(self, most: int, batch: int, timeout: float) -> list[Message]:
        now = time.monotonic()
        deadline = now + timeout if timeout >= 0 else math.inf
        if now >= self._fetch_by:
            self._fetch(most, 0)  # No more than goes out, so that the backlogs do not grow.
        admitted = self._release(most)
        while not admitted:
            self._fetch(batch, max(min(deadline - time.monotonic(), _TICK), 0))
            admitted = self._release(most)
            if time.monotonic() >= deadline:
                break
        return admitted

    def _next_cleared(self) -> Message | None:
        """The plain case of `_release(1)`. Holds, skips, ends and errors are left to that."""
        for partition, backlog in self._backlogs.items():
            if backlog.hold or partition in self._paused_by_caller:
                continue
            run = backlog.messages
            if self._errors or not self._lookahead.take(partition, run, backlog.arrived_at):
                return None
            message = run[0]
            self._offsets.deliver(partition, offset(message))
            del run[0]
            return message
        return None

    def _fetch(self, most: int, patience: float) -> None:
        """Puts what has arrived behind the backlogs."""
        self._keep_connected()
        self._rewind()
        self._restart()
        try:
            records, errors = next_batch(self._client, most, patience)
            for partition, run in runs(records):
                if partition in self._paused_by_caller:
                    self._client.pause([partition.plain()])  # A new client has not been told.
                if partition not in self._revoked:
                    arrived_at = self._arrivals.of(self._client, partition, run)
                    if earlier := self._backlogs.get(partition):
                        run = earlier.messages + run
                    hold = earlier.hold if earlier else None
                    self._backlogs[partition] = _Backlog(run, arrived_at, hold=hold)
            for event in errors:
                self._queue(event)
        except BaseException:
            # The client itself drops its batch if a signal's handler or a callback raises.
            self._astray = True
            raise
        self._fetch_by = time.monotonic() + _FETCH_EVERY

    def _keep_connected(self) -> None:
        try:
            if self._a_topic:
                self._stranding.check(self._a_topic, self._client)
        except Stranded:
            self._replace_client()

    def _replace_client(self) -> None:
        """A member leaves its group and joins again. Any other goes on from where it is."""
        starts = [Partition.of(p).at(self._reach_of(p)) for p in self._client.assignment()]
        new = self._connect()
        try:
            self._client.close()
        finally:
            self._client, self._astray = new, False
            self._offsets.move_to(new)
            if self._subscribe_again:
                self._stopped.clear()
                self._forget({*self._backlogs, *self._reached})
                self._subscribe_again()
            else:
                new.assign(starts)
                new.pause([partition.plain() for partition in self._stopped])

    def _queue(self, event: Message) -> None:
        if (error := event.error()) is None or error.code() != KafkaError._PARTITION_EOF:
            self._errors.append(event)
        elif (partition := Partition.of_message(event)) not in self._revoked:
            backlog = self._backlogs.get(partition, _Backlog([]))
            if not backlog.messages or offset(backlog.messages[-1]) < offset(event):
                self._backlogs[partition] = backlog._replace(end=event)

    def _rewind(self) -> None:
        if not self._astray:
            return
        assigned = self._client.assignment()
        for start, read in zip(assigned, self._client.position(assigned), strict=True):
            if read.offset >= 0:
                self._client.seek(Partition.of(start).at(self._first_unfetched(start)))
        self._astray = False

    def _reach_of(self, assigned: TopicPartition) -> int:
        partition = Partition.of(assigned)
        if (backlog := self._backlogs.get(partition)) and backlog.messages:
            return offset(backlog.messages[-1]) + 1
        return self._reached.get(partition, assigned.offset)

    def _first_unfetched(self, assigned: TopicPartition) -> int:
        partition, place = Partition.of(assigned), self._reach_of(assigned)
        if place in (OFFSET_INVALID, OFFSET_STORED):  # The client cannot seek to either.
            (committed,) = self._client.committed([partition.plain()], TIMEOUT)
            return committed.offset if committed.offset >= 0 else self._reset
        return place

    def _release(self, most: int) -> list[Message]:
        """What is admitted by now. No record leaves its backlog until all of them are screened."""
        if not (self._backlogs or self._errors):
            return []
        now = time.monotonic()
        admitted: list[Message] = []
        advances: dict[Partition, Advance] = {}
        backlogs = self._backlogs.copy()
        errors = self._errors[:most]
        most -= len(errors)
        for partition, backlog in self._backlogs.items():
            if len(admitted) >= most:
                break
            if partition in self._paused_by_caller or now < backlog.look_again_at:
                continue
            if run := backlog.messages:
                room = most - len(admitted)
                passed, done, hold = self._screen.screen(partition, run, backlog.arrived_at, room)
                # A batch that passes whole is never copied, so no list is changed in place here.
                admitted = admitted + passed if admitted else passed
                delivered = offset(passed[-1]) + 1 if passed else None
                advances[partition] = Advance(offset(run[0]), delivered, _next_offset(run, done))
                backlog = self._noted(partition, backlog, run[done:], hold)
            # The client reports the end of a stopped partition again, once it goes on.
            end = None if partition in self._stopped else backlog.end
            del backlogs[partition]
            if backlog.messages or (end is not None and len(admitted) >= most):
                backlogs[partition] = backlog  # At the back, so that a busy one starves no other.
            elif end is not None:
                admitted = [*admitted, end]
        admitted = admitted + errors if errors else admitted
        before = self._backlogs, self._errors
        try:
            self._backlogs, self._errors = backlogs, self._errors[len(errors) :]
            self._reached.update((partition, a.reached) for partition, a in advances.items())
            self._offsets.advance(advances)
        except BaseException:
            self._backlogs, self._errors = before
            self._offsets.take_back(advances)
            raise
        return admitted

    def _noted(
        self, partition: Partition, backlog: _Backlog, rest: list[Message], hold: Hold | None
    ) -> _Backlog:
        if hold and hold != backlog.hold:
            self._stopped.add(partition)
            self._client.pause([partition.plain()])
            place = hold.topic, hold.partition, hold.offset
            _log.info("%s[%d] is held at offset %d: %s", *place, hold.reason)
        elif hold:
            self._retention.check(hold)
        look_again_at = time.monotonic() + _TICK if hold else 0.0
        return _Backlog(rest, backlog.arrived_at, backlog.end, hold, look_again_at)

    def _gain(self, partitions: list[TopicPartition]) -> None:
        self._revoked -= set(map(Partition.of, partitions))
        self._a_topic = partitions[0].topic if partitions else self._a_topic

    def _forget(self, partitions: Iterable[Partition]) -> None:
        for partition in partitions:
            self._backlogs.pop(partition, None)
            self._reached.pop(partition, None)
            self._offsets.forget(partition)
        self._restart()

    def _restart(self) -> None:
        """Those whose backlog is gone. The client would keep them paused, even over a rebalance."""
        if emptied := self._stopped.difference(self._backlogs):
            self._client.resume([p.plain() for p in emptied - self._paused_by_caller])
            self._stopped -= emptied


def _next_offset(run: list[Message], done: int) -> int:
    return offset(run[done]) if done < len(run) else offset(run[-1]) + 1
