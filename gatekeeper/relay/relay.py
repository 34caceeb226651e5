"""One running copy of a relay, as a service."""

import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

from confluent_kafka import KafkaException

from gatekeeper.config.sections import Config
from gatekeeper.gate.gate import Gate
from gatekeeper.kafka import clients
from gatekeeper.kafka.polling import Partition
from gatekeeper.kafka.topics import Topics
from gatekeeper.logs import get_logger
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.model.relays import UnreadyTarget
from gatekeeper.model.sources import is_among
from gatekeeper.registry.protocol import Registry
from gatekeeper.relay.member import Member, Stop
from gatekeeper.relay.outlet import RelayOutlet
from gatekeeper.relay.places import Places, group_of, resume_flag
from gatekeeper.relay.transactions import Transactions

SURVEY_EVERY = 1.0
PAUSE_AFTER_FAILURE = 1.0
REFUSED_FOR = 60.0
"""Seconds before an output that refused a record is tried again, which costs a rebalance."""

STUCK_AFTER = 300.0

_log = get_logger(__name__)


class Survey(NamedTuple):
    """Where a copy stands, for another thread to report."""

    committed: Mapping[Partition, int] = {}
    stops: tuple[Stop, ...] = ()
    targets: tuple[UnreadyTarget, ...] = ()


class Relay:
    name = "relay"

    def __init__(
        self,
        config: Config,
        relay: str,
        registry: Registry,
        resume_at: Mapping[Partition, int] | None = None,
    ) -> None:
        """Raises `InputError` if it would copy a topic to where it must not, or resume in none."""
        self._config, self._registry, self._resume_at = config, registry, resume_at or {}
        self.relay, self.copy_id = relay, uuid.uuid4().hex[:12]
        self._settings = config.relays[relay]
        self.survey = Survey()
        self.copied = self.translated = self.aborts = 0
        self._trouble: str | None = "it is starting"
        self._alive_at = time.monotonic()
        self._refusals: dict[Partition, str] = {}
        self._refused_at = 0.0
        self._ids_spent = 0
        self._last: Transactions | None = None
        topics = clients.require_broker(config).topics
        existing = topics.keys() - Topics(config).not_data
        self._found = sorted(topic for topic in existing if is_among(topic, self._settings.topics))
        for topic in self._found:
            if why := config.misrouting(relay, topic):
                raise InputError(why)
        for (topic, number), at in self._resume_at.items():
            if topic not in self._found or number not in topics[topic].partitions:
                flag = resume_flag(Partition(topic, number), at)
                raise InputError(f"{flag}: the relay {relay} copies no such partition")
        if not self._found:
            _log.warning("none of its topics exists yet", relay=relay)

    def run(self, stop: threading.Event) -> None:
        # A gate opens only once a worker has run, and the two may be started together.
        while not stop.is_set():
            with (
                self._outlasting_failure(stop),
                Gate(self._config, self.relay) as gate,
                closing(RelayOutlet(self._settings, gate, self._registry)) as outlet,
            ):
                while not stop.is_set():
                    with self._outlasting_failure(stop):
                        self._serve(gate, outlet, stop)

    def unready(self) -> str | None:
        """A hold is no reason: the relay is then doing its job."""
        return self._trouble

    def stuck(self) -> str | None:
        idle = time.monotonic() - self._alive_at
        return f"it has not come round for {idle:.0f} s" if idle > STUCK_AFTER else None

    @contextmanager
    def _outlasting_failure(self, stop: threading.Event) -> Iterator[None]:
        try:
            yield
        except (KafkaException, Unavailable) as error:
            kafka = isinstance(error, KafkaException)
            self._trouble = error.args[0].str() if kafka else str(error)
            self._alive_at, self.survey = time.monotonic(), Survey()
            self.aborts += 1
            _log.warning("starting again", relay=self.relay, cause=self._trouble)
            stop.wait(PAUSE_AFTER_FAILURE)

    def _serve(self, gate: Gate, outlet: RelayOutlet, stop: threading.Event) -> None:
        """Its clients are its own: one that was asking as the last broker stopped may never
        connect again."""
        if self._last and self._last.has_copied:
            self._retire_id()
        transactions = self._last = self._transactions()
        with ExitStack() as ending:
            ending.callback(self._note_refusals, transactions)
            ending.callback(transactions.close)
            transactions.open()
            places = ending.enter_context(
                closing(Places(self._config, self.relay, self._resume_at))
            )
            member = Member(gate, self.relay, outlet, places, transactions, self._refusals)
            ending.callback(member.close)
            ending.callback(transactions.abort)  # First, so that the next owner need not wait.
            while not stop.is_set():
                member.work()
                if time.monotonic() >= self._alive_at + SURVEY_EVERY:
                    self._take_stock(member, outlet)
            member.settle()

    def _transactions(self) -> Transactions:
        # An id for each copy: the group's generation fences them, and not the id.
        own_id = f"{group_of(self._config, self.relay)}.{self.copy_id}.{self._ids_spent}"
        return Transactions(self._config, own_id, self._count)

    def _retire_id(self) -> None:
        """Ends its last transaction, and never writes under it again.

        Say rows 5 and 6 are aborted, and the broker skips that marker. They are copied again, and
        under the same id the marker of that commit would publish the aborted ones too.
        """
        with closing(self._transactions()) as last:
            last.open()
        self._ids_spent += 1

    def _take_stock(self, member: Member, outlet: RelayOutlet) -> None:
        if time.monotonic() >= self._refused_at + REFUSED_FOR:
            self._refusals.clear()
        member.tidy()
        stops, targets = tuple(member.stops()), tuple(outlet.readiness.unready())
        self.survey = Survey(member.committed.copy(), stops, targets)
        # A client joins its group only once one of its topics exists.
        self._trouble = None if member.joined or not self._found else "it has not joined its group"
        self._alive_at = time.monotonic()

    def _count(self, copied: int, translated: int) -> None:
        self.copied += copied
        self.translated += translated

    def _note_refusals(self, transactions: Transactions) -> None:
        if transactions.refused:
            self._refusals.update(transactions.refused)
            self._refused_at = time.monotonic()
