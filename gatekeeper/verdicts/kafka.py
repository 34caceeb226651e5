"""The store on Kafka."""

import threading
import time
import uuid
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from confluent_kafka import OFFSET_BEGINNING, KafkaError, Message, Producer, TopicPartition

from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.kafka.capacity import is_too_large
from gatekeeper.kafka.embedded import is_embedded
from gatekeeper.kafka.polling import Partition, key_text
from gatekeeper.kafka.renewal import OnDelivery, RenewableProducer
from gatekeeper.kafka.settings import layered
from gatekeeper.kafka.signatures import signed
from gatekeeper.kafka.tail import Follower, Tail
from gatekeeper.kafka.topics import RECENT_BEATS, Topics, ensure_topics
from gatekeeper.model.admission import Unjudged
from gatekeeper.model.errors import InputError, OutcomeUnknown, Refused, Unavailable
from gatekeeper.model.events import Command, Event, Observation, Reply
from gatekeeper.model.identity import TableIndex, TableName
from gatekeeper.model.positions import Position
from gatekeeper.model.tables import TableId
from gatekeeper.model.verdicts import Heartbeat, HistoryEntry, Verdict
from gatekeeper.verdicts.freshness import Freshness
from gatekeeper.verdicts.history import entries, history
from gatekeeper.verdicts.pending.queue import Sent
from gatekeeper.verdicts.pending.watch import CommandWatch
from gatekeeper.verdicts.relays.status import RelayStatus
from gatekeeper.verdicts.relays.watch import RelayWatch
from gatekeeper.verdicts.store import FORGOTTEN, Listeners
from gatekeeper.verdicts.unjudged.watch import DdlWatch

MAX_PARSED = 4096
"""Verdicts kept parsed. The rest stay as bytes, which take a tenth of the memory."""


class KafkaVerdicts:
    def __init__(self, config: Config) -> None:
        self._config, self._topics = config, Topics(config)
        cluster = clients.require_broker(config)
        if topic := cluster.topics.get(self._topics.verdicts):
            self._partitions = range(len(topic.partitions))
        elif is_embedded(cluster):
            self._partitions = range(ensure_topics(config))
        else:
            raise Unavailable(
                f"the topic {self._topics.verdicts} does not exist, or may not be read; "
                "gatekeeper serve creates it"
            )
        # A script of several megabytes fits the topic compressed, and every decider reads gzip.
        codec = "none" if layered(config.kafka).get("compression.type") == "none" else "gzip"
        self._producer = RenewableProducer(
            config, message_timeout_ms=int(clients.TIMEOUT * 1000), compression_type=codec
        )
        self._lock = threading.RLock()
        self._records: dict[TableId, tuple[int, bytes]] = {}
        self._parsed: dict[TableId, Verdict] = {}
        self._index: TableIndex | None = TableIndex()
        """None once a table is erased, or it would go on claiming its namesakes' rows."""
        self._generation = 0
        self._beats: dict[int, datetime] = {}
        self._listeners = Listeners()
        self._following = threading.Lock()
        self._followers: dict[str, Follower] = {}
        starts = [
            TopicPartition(self._topics.verdicts, n, OFFSET_BEGINNING) for n in self._partitions
        ]
        self._ddl: DdlWatch | None = None
        self._relays: RelayWatch | None = None
        self._commands = CommandWatch(config, self._partitions)
        self._freshness: Freshness | None = None
        self._read_at = time.monotonic()
        follower = Follower(config, starts, self._take_verdict, self._settle)
        self._followers[self._topics.verdicts] = follower

    def guard(self) -> None:
        shown = self._followers[self._topics.verdicts].has_reached
        partitions = [Partition(self._topics.verdicts, number) for number in self._partitions]
        self._freshness = Freshness(self._config, partitions, shown, self._read_at, self._rewind)
        self._ddl = DdlWatch(self._config, shown)

    def look(self, source: str, since: float) -> str:
        if not self._ddl or (self._freshness and self._freshness.lost):
            return ""
        return self._ddl.look(source, since)

    def staleness(self) -> float:
        return self._freshness.staleness() if self._freshness else time.monotonic() - self._read_at

    def verdict(self, table: TableId) -> Verdict | None:
        verdict = self._latest(table)
        return None if verdict and verdict.forgotten else verdict

    def _latest(self, table: TableId) -> Verdict | None:
        with self._lock:
            if table in self._records and table not in self._parsed:
                if len(self._parsed) >= MAX_PARSED:
                    del self._parsed[next(iter(self._parsed))]
                self._parsed[table] = Verdict.read(table, self._records[table][1])
            return self._parsed.get(table)

    def owners(self, name: TableName, at: Position | None) -> list[TableId]:
        with self._lock:
            if self._index is None:
                self._index = TableIndex()
                for table in self._records:
                    self._file(table, self._index)
            return self._index.owners(name, at)

    def _file(self, table: TableId, index: TableIndex) -> None:
        parted = b'"partitions":' in self._records[table][1] and self.verdict(table)
        index.add(table, parted.partitions if parted else {})

    def unjudged(self, source: str) -> Sequence[Unjudged]:
        return self._ddl.backlog.unjudged(source) if self._ddl else ()

    def generation(self) -> int:
        return self._generation + (self._ddl.backlog.generation if self._ddl else 0)

    def tables(self) -> list[TableId]:
        with self._lock:
            return [t for t, (_, record) in self._records.items() if FORGOTTEN not in record]

    def history(self, table: TableId) -> list[HistoryEntry]:
        with self._lock:
            latest, source = self._latest(table), f"{table.partition('.')[0]}."
            # A table that was erased has no verdict to say where it is. Its source's others do.
            kin = [table] if latest else [t for t in self._records if t.startswith(source)]
            numbers = {self._records[each][0] for each in kin} or self._partitions
        partitions = [Partition(self._topics.history, number) for number in numbers]
        with Tail(self._config) as tail:
            if latest:
                return history(tail, partitions[0], latest)
            return [e for p in partitions for _, e in entries(tail, p, table, *tail.bounds(*p))]

    def subscribe(self, listener: Callable[[Verdict], None]) -> Callable[[], None]:
        return self._listeners.add(listener)

    def follow_history(self, listener: Callable[[HistoryEntry], None]) -> None:
        def take(message: Message) -> None:
            listener(HistoryEntry.read(TableId(key_text(message)), message.value() or b""))

        topic = self._topics.history
        with Tail(self._config) as tail:
            ends = tail.recent(topic, self._partitions, 0)
        self._followers[f"{topic} for {id(listener)}"] = Follower(self._config, ends, take)

    def send(self, observation: Observation) -> None:
        self._produce([observation], lambda *_: None)

    def request(self, observation: Observation, timeout: float = 30) -> Reply:
        (reply,) = self.request_all([observation], timeout)
        if reply.refusal:
            raise Refused(reply.refusal)
        return reply

    def request_all(self, observations: Sequence[Observation], timeout: float = 30) -> list[Reply]:
        if not observations:
            return []
        asked = {uuid.uuid4().hex: observation for observation in observations}
        replies: dict[str, Reply] = {}
        unshown: list[Reply] = []
        deadline, topic = time.monotonic() + timeout, self._topics.replies
        with Tail(self._config) as tail:
            ends = [tail.bounds(topic, n)[1] for n in self._partitions]
            partitions = self._store([each.but(request=name) for name, each in asked.items()])
            backlog = tail.read([TopicPartition(topic, n, ends[n]) for n in partitions])
            while len(replies) < len(asked) or unshown:
                if time.monotonic() > deadline:
                    raise _unanswered(timeout, partly=0 < len(replies) < len(asked))
                if (message := next(backlog, None)) is None:
                    message = tail.poll(0.01)
                if message is not None and (name := key_text(message)) in asked:
                    replies[name] = Reply.model_validate_json(message.value() or b"")
                    unshown.append(replies[name])
                    deadline = time.monotonic() + timeout
                while unshown and self._shows(unshown[0]):
                    del unshown[0]
        return [replies[name] for name in asked]

    def silence(self) -> float | None:
        topic = self._topics.heartbeats
        with self._following:
            if topic not in self._followers:
                with Tail(self._config) as tail:
                    starts = tail.recent(topic, self._partitions, RECENT_BEATS)
                self._followers[topic] = Follower(self._config, starts, self._take_heartbeat)
        if len(self._beats) < len(self._partitions):
            return None
        return max(0, (datetime.now(UTC) - min(self._beats.values())).total_seconds())

    def pending(self) -> list[Sent]:
        return self._commands.news()

    def relays(self) -> list[RelayStatus]:
        if not self._config.relays:
            return []
        with self._following:
            self._relays = watch = self._relays or RelayWatch(self._config)
        return watch.statuses()

    def close(self) -> None:
        self._commands.close()
        if self._relays:
            self._relays.close()
        if ddl := self._ddl:
            self._ddl = None
            ddl.close()
        if self._freshness:
            self._freshness.close()
        while self._followers:
            self._followers.popitem()[1].close()
        self._producer.close(patience=1)

    def _produce(self, observations: Sequence[Observation], on_delivery: OnDelivery) -> Producer:
        records = [(each.source, self._record(each)) for each in observations]
        return self._producer.send(self._topics.observations, records, on_delivery)

    def _record(self, observation: Observation) -> str:
        """A gate's report, which asks for no reply, never goes under the worker's key."""
        signing = self._config.signing
        secret = signing.token or (signing.key if observation.request else None)
        if secret:
            observation = observation.but(events=tuple(map(self._pinned, observation.events)))
        return signed(observation.model_dump_json(), secret, self._topics.observations)

    def _pinned(self, event: Event) -> Event:
        """Or whoever may read the topic could send a copy of a signed command at the next hold."""
        if not isinstance(event, Command) or event.revision is not None:
            return event
        seen = self._latest(event.table)
        return event.but(revision=seen.revision if seen else 0)

    def _store(self, observations: Sequence[Observation]) -> set[int]:
        """Blocks until the broker has them all, and returns their partitions."""
        reports: list[tuple[KafkaError | None, Message]] = []
        producer = self._produce(observations, lambda *report: reports.append(report))
        while len(reports) < len(observations):
            producer.poll(0.05)
        failures = [error for error, _ in reports if error]
        if len(failures) == len(reports) and all(map(is_too_large, failures)):
            raise _too_large(self._topics.observations)
        if error := next(iter(failures), None):
            raise OutcomeUnknown(f"cannot write to {self._topics.observations}: {error.str()}")
        return {message.partition() or 0 for _, message in reports}

    def _shows(self, reply: Reply) -> bool:
        shown = ((self._latest(table), revision) for table, revision in reply.tables.items())
        return all(verdict and verdict.revision >= revision for verdict, revision in shown)

    def _rewind(self, topic: str) -> None:
        if follower := self._followers.get(topic):
            follower.rewind()
        if ddl := self._ddl:
            ddl.rewind(topic)

    def _settle(self) -> None:
        if ddl := self._ddl:
            ddl.backlog.settle()
        if freshness := self._freshness:
            freshness.settle()

    def _take_verdict(self, message: Message) -> None:
        table, value = TableId(key_text(message)), message.value()
        with self._lock:
            self._generation += 1
            self._parsed.pop(table, None)
            if value is None:
                self._records.pop(table, None)
                self._index = None
            else:
                self._records[table] = message.partition() or 0, value
                if self._index:
                    self._file(table, self._index)
        if self._listeners and (verdict := self._latest(table)):
            self._listeners.tell(verdict)

    def _take_heartbeat(self, message: Message) -> None:
        beat = Heartbeat.model_validate_json(message.value() or b"")
        self._beats = self._beats | {beat.partition: beat.at}


def _too_large(topic: str) -> InputError:
    return InputError(
        f"the request is too large for {topic}, and nothing of it was stored; "
        "send it in parts, or raise that topic's max.message.bytes"
    )


def _unanswered(timeout: float, *, partly: bool) -> OutcomeUnknown:
    if partly:
        return OutcomeUnknown(
            f"only some tables were decided, and no decider answered for the rest in {timeout:g} s;"
            " their part of the request is stored, and takes effect once one runs"
        )
    return OutcomeUnknown(
        f"no decider answered within {timeout:g} s; "
        "the request is stored, and takes effect once one runs"
    )
