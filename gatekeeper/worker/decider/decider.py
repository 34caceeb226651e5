"""The decider: a thread for each partition that Faust assigns to this worker."""

import asyncio
import threading
import time
from datetime import datetime
from functools import partial

from gatekeeper.config.rulebook import rulebook
from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.kafka.terms import TermsLog
from gatekeeper.kafka.topics import ensure_topics
from gatekeeper.model.errors import Unavailable
from gatekeeper.model.tables import TableId
from gatekeeper.registry.protocol import Registry
from gatekeeper.registry.subjects import Subjects
from gatekeeper.worker.decider.agent import build_app
from gatekeeper.worker.decider.credentials import faust_credentials
from gatekeeper.worker.decider.journal import Input
from gatekeeper.worker.decider.proposer import Proposer, is_heard
from gatekeeper.worker.decider.reconciling import Reconciler
from gatekeeper.worker.decider.shards import OtherShards
from gatekeeper.worker.decider.tenure import Shared, Tenure

STUCK_AFTER = 600.0
"""Seconds that a partition may go without finishing a step. Loading a large state is one step."""


class Decider:
    name = "decider"

    def __init__(
        self, config: Config, registry: Registry, saved_at: datetime | None = None
    ) -> None:
        """Blocks while it sets up the topics, and raises if they would lose state.

        The config's terms come into force, unless `saved_at` shows that they are outdated.
        """
        self._config, rules = config, rulebook(config)
        register = Subjects(registry, config.namespace).register
        faust_credentials(config.kafka)  # Refuses settings that would reach one client alone.
        partitions = ensure_topics(config)
        self._tenures: dict[int, Tenure] = {}
        self._joined = False
        terms = TermsLog(config, self._wake)
        shards = OtherShards(config, partitions)
        self._shared = Shared(config, partitions, terms, shards, register, Reconciler(config))
        self.proposer = Proposer(terms, partial(is_heard, config, partitions))
        try:
            self.proposer.propose(rules, saved_at)
        except BaseException:
            terms.close()
            raise

    @property
    def partitions(self) -> set[int]:
        return set(self._tenures)

    def run(self, stop: threading.Event) -> None:
        try:
            asyncio.run(self._run(stop))
        finally:
            tenures = self._tenures.values()
            self._assign(set())
            self._joined = False  # With no partition left to be unready, it would look ready.
            for tenure in tenures:
                tenure.join(clients.TIMEOUT)
            self._shared.terms.close()
            self._shared.shards.close()

    def unready(self) -> str | None:
        if not self._joined:
            return "joining its consumer group"
        problems = (f"partition {n}: {o.problem}" for n, o in self._tenures.items() if o.problem)
        return next(problems, None)

    def troubled(self) -> dict[TableId, str]:
        return {t: why for tenure in self._tenures.values() for t, why in tenure.troubled.items()}

    def stuck(self) -> str | None:
        late = time.monotonic() - STUCK_AFTER
        stuck = (n for n, tenure in self._tenures.items() if tenure.active_at < late)
        return next((f"partition {n} has not moved for {STUCK_AFTER:g} s" for n in stuck), None)

    async def _run(self, stop: threading.Event) -> None:
        app = build_app(self._config, self._deliver, self._assign)
        starting = asyncio.create_task(app.start())
        try:
            while not stop.is_set():
                await asyncio.sleep(0.1)
                for tenure in self._tenures.values():
                    if tenure.failure:
                        raise tenure.failure
                crash = app.crash_reason or (starting.done() and starting.exception())
                if crash:
                    raise Unavailable(f"the decider lost Kafka: {crash!r}") from crash
        finally:
            starting.cancel()
            await asyncio.wait([asyncio.create_task(app.stop())], timeout=clients.TIMEOUT / 2)

    def _wake(self) -> None:
        for tenure in self._tenures.values():
            tenure.inbox.wake()

    def _deliver(self, partition: int, record: Input) -> None:
        if tenure := self._tenures.get(partition):
            tenure.inbox.offer(record)

    def _assign(self, partitions: set[int] | None) -> None:
        """A tenure outlives a rebalance that leaves it its partition, and so keeps its state.

        That is safe: had another worker owned the partition meanwhile, its next commit is fenced.
        """
        self._joined = partitions is not None
        for number, tenure in self._tenures.items():
            tenure.assigned = partitions is not None and number in partitions
            if partitions is not None and not tenure.assigned:
                tenure.release()
        if partitions is not None:
            self._tenures = {n: self._tenures.get(n) or self._start(n) for n in partitions}

    def _start(self, partition: int) -> Tenure:
        tenure = Tenure(self._shared, partition)
        tenure.start()
        return tenure
