"""Carries registrations to the registry and its answers back, so that no decision waits for it."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor, Future
from typing import TypeAlias

from gatekeeper.decision.registration import Outage, Registration, RegistryAnswer, Result
from gatekeeper.model.tables import TableId
from gatekeeper.worker import metrics

MAX_BATCH = 100

Register: TypeAlias = Callable[[Sequence[Registration]], list[Result]]


class Registrar:
    """For one partition's thread. `executor` has one thread, on which `wake` is called."""

    def __init__(self, register: Register, executor: Executor, wake: Callable[[], None]) -> None:
        self._register, self._executor, self._wake = register, executor, wake
        self.asked: set[TableId] = set()
        """The tables whose answer is still to be taken. Each has one question out at a time."""
        self._unsent: deque[Registration] = deque()
        self._batches: deque[Future[list[RegistryAnswer]]] = deque()

    def ask(self, registrations: Iterable[Registration]) -> None:
        for registration in registrations:
            if registration.table not in self.asked:
                self.asked.add(registration.table)
                self._unsent.append(registration)
        while len(self._unsent) > MAX_BATCH * sum(map(_is_queued, self._batches)):
            self._batches.append(batch := self._executor.submit(self._send))
            batch.add_done_callback(lambda _: self._wake())

    def answers(self) -> list[RegistryAnswer]:
        """Those that have come. It never blocks."""
        answers = []
        while self._batches and self._batches[0].done():
            answers += self._batches.popleft().result()
        self.asked -= {answer.asked.table for answer in answers}
        return answers

    def _send(self) -> list[RegistryAnswer]:
        """Takes whatever has gathered by now, so that one timeout answers for all of it."""
        batch = [self._unsent.popleft() for _ in range(min(len(self._unsent), MAX_BATCH))]
        results = self._register(batch) if batch else []
        metrics.REGISTRY_ERRORS.inc(sum(isinstance(result, Outage) for result in results))
        return list(map(RegistryAnswer, batch, results))


def _is_queued(batch: Future[list[RegistryAnswer]]) -> bool:
    return not (batch.running() or batch.done())
