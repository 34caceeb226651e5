"""A worker's hold on one partition: fence, read, then decide until it is lost or given up."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from confluent_kafka import KafkaException

from gatekeeper.config.sections import Config
from gatekeeper.kafka.terms import TermsLog
from gatekeeper.logs import get_logger
from gatekeeper.model.errors import Unavailable
from gatekeeper.model.tables import TableId
from gatekeeper.worker import metrics
from gatekeeper.worker.decider.authority import Authority
from gatekeeper.worker.decider.inbox import Inbox
from gatekeeper.worker.decider.journal import Journal
from gatekeeper.worker.decider.partition import PartitionDecider
from gatekeeper.worker.decider.reconciling import Reconciler
from gatekeeper.worker.decider.registrar import Register, Registrar
from gatekeeper.worker.decider.resubmissions import Resubmissions
from gatekeeper.worker.decider.room import Room, TooLarge
from gatekeeper.worker.decider.shards import OtherShards

REOPEN_DELAY = 3.0
"""Lets a worker that was replaced hear so from its group before it fences the new one."""

log = get_logger(__name__)


class Shared(NamedTuple):
    """What the tenures of one worker have in common."""

    config: Config
    partitions: int
    terms: TermsLog
    shards: OtherShards
    register: Register
    reconciler: Reconciler


class Tenure(threading.Thread):
    """Each partition has its own thread, so a burst in one delays no other."""

    def __init__(self, shared: Shared, partition: int) -> None:
        super().__init__(name=f"decider-{partition}", daemon=True)
        self._shared, self._partition = shared, partition
        self._released = threading.Event()
        self._room: Room | None = None
        self.inbox = Inbox()
        self.assigned = True
        """False during a rebalance, when the partition may be on its way to another worker."""
        self.problem: str | None = "reading its state"
        self.troubled: dict[TableId, str] = {}
        """As of the last commit. It is replaced whole, so any thread may read it."""
        self.failure: BaseException | None = None
        self.active_at = time.monotonic()

    def release(self) -> None:
        self._released.set()
        self.inbox.wake()

    def run(self) -> None:
        try:
            while not self._released.is_set():
                self.active_at = time.monotonic()
                if self.assigned:
                    self._own()
                self._released.wait(REOPEN_DELAY if self.assigned else 0.1)
        except BaseException as failure:
            self.failure = failure
        finally:
            metrics.DECIDER_LAG.labels(self._partition).set(0)
            metrics.TROUBLED_TABLES.labels(self._partition).set(0)

    def _own(self) -> None:
        shared, executor = self._shared, ThreadPoolExecutor(1, f"registrar-{self._partition}")
        try:
            self._room = self._room or Room.asked(shared.config)
            with Journal(shared.config, self._partition, shared.partitions, self._room) as journal:
                self._serve(journal, Registrar(shared.register, executor, self.inbox.wake))
        except (KafkaException, Unavailable) as error:
            # Fenced, or unsure whether a commit went through. Only the state topic can tell.
            self.problem = error.args[0].str() if isinstance(error, KafkaException) else str(error)
            log.warning("reopening a partition", partition=self._partition, cause=self.problem)
            if self._room and isinstance(error, TooLarge):
                self._room = self._room.after(error, Room.asked(shared.config))
        finally:
            executor.shutdown(cancel_futures=True)

    def _serve(self, journal: Journal, registrar: Registrar) -> None:
        config, _, terms, shards, _, reconciler = self._shared
        terms.catch_up()  # The last owner may have judged by terms that are yet to reach us.
        reconciler.reconcile(journal, registrar, terms.current)
        sift = Resubmissions(journal.records).sift
        decider = PartitionDecider(
            journal,
            self.inbox,
            registrar,
            terms,
            config.worker,
            introduce=lambda observation: shards.introduce(sift(observation)),
            authority=Authority(config),
        )
        offset = journal.progress.next_offset
        log.info("owning a partition", partition=self._partition, offset=offset)
        while not self._released.is_set():
            self.active_at = time.monotonic()
            decider.turn()
            self.problem, self.troubled = None, decider.troubled()
            metrics.TROUBLED_TABLES.labels(self._partition).set(len(self.troubled))
