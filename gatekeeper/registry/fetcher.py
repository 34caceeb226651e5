"""Fetches the schemas that records name, so that a slow registry stops only their partitions."""

import math
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from gatekeeper.cdc.framing import SchemaRef, UnknownSchema
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.registry.protocol import Registry
from gatekeeper.registry.rest import Rejected

RETRY_AFTER = 0.5
UNKNOWN_FOR = 3.0
"""Seconds that a replica of the registry may lag. An id that it still denies is garbage."""

_FETCHES_KEPT = 10_000

_PATIENCE = 0.05
"""A registry that answers within this many seconds costs no pause of a partition."""


@dataclass(slots=True)
class _Fetch:
    answer: Future[str]
    started: float
    failure: str = "the registry has not answered yet"
    denied_since: float | None = None
    told: bool = False
    """Its failure was passed on."""

    def is_outdated(self, now: float, arrived_at: float | None) -> bool:
        """An id that was denied before a record arrived may have been given out for that record."""
        failed = self.answer.done() and self.answer.exception()
        too_early = arrived_at is not None and self.started < arrived_at
        return bool(failed) and (too_early or (self.told and now - self.started >= RETRY_AFTER))


class SchemaFetcher:
    """For one thread, which it never blocks for long."""

    def __init__(self, registry: Registry, unknown_for: float = UNKNOWN_FOR) -> None:
        self._registry = registry
        self._unknown_for = unknown_for
        self._pool = ThreadPoolExecutor(4, "schema-fetcher")
        self._fetches: dict[SchemaRef, _Fetch] = {}
        self._down_at = -math.inf

    def __call__(self, ref: SchemaRef, arrived_at: float | None = None) -> str:
        """The Avro text. `Unavailable` means ask again; `InputError`, that it cannot be had.

        A schema is registered before its record arrives, so the wait for it counts from then.
        A backlog with a thousand unknown ids waits once, and not once for each.
        """
        now = time.monotonic()
        fetch = self._fetches.get(ref)
        if fetch is None or fetch.is_outdated(now, arrived_at):
            fetch = self._ask(ref, now)
        if not fetch.answer.done():
            raise Unavailable(f"schema {ref} cannot be fetched: {fetch.failure}")
        fetch.told = True
        try:
            text = fetch.answer.result()
        except Unavailable as error:
            fetch.failure = str(error)
            cause = f"schema {ref} cannot be fetched: {error}"
            if not (isinstance(error, Rejected) and error.status == 404):
                fetch.denied_since, self._down_at = None, now
                raise Unavailable(cause) from error
            since = max(fetch.started if arrived_at is None else arrived_at, self._down_at)
            fetch.denied_since = fetch.denied_since or since
            if fetch.started - fetch.denied_since < self._unknown_for:
                raise UnknownSchema(cause) from error
            raise InputError(f"the registry has no schema {ref}") from error
        del self._fetches[ref]
        return text

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _ask(self, ref: SchemaRef, now: float) -> _Fetch:
        fetch = _Fetch(self._pool.submit(self._registry.schema, ref), now)
        if last := self._fetches.pop(ref, None):
            fetch.failure = last.failure
            # Records that keep naming an unknown id do not each wait for it anew.
            if now - last.started < UNKNOWN_FOR:
                fetch.denied_since = last.denied_since
        if len(self._fetches) >= _FETCHES_KEPT:
            del self._fetches[next(iter(self._fetches))]
        self._fetches[ref] = fetch
        if not last or last.denied_since:
            wait([fetch.answer], _PATIENCE)
        return fetch
