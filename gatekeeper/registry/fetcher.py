"""Fetches the schemas that records name, so that a slow registry stops only their partitions."""

import math
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from gatekeeper.cdc.framing import UnknownSchema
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


class SchemaFetcher:
    """For one thread, which it never blocks for long."""

    def __init__(self, registry: Registry, unknown_for: float = UNKNOWN_FOR) -> None:
        self._registry = registry
        self._unknown_for = unknown_for
        self._pool = ThreadPoolExecutor(4, "schema-fetcher")
        self._fetches: dict[str, _Fetch] = {}
        self._down_at = -math.inf

    def __call__(self, schema_id: str, arrived_at: float = math.inf) -> str:
        """The Avro text. `Unavailable` means ask again; `InputError`, that it cannot be had.

        A schema is registered before its record arrives, so the wait for it counts from then.
        A backlog with a thousand unknown ids waits once, and not once for each.
        """
        now = time.monotonic()
        if (fetch := self._fetches.get(schema_id)) is None:
            if len(self._fetches) >= _FETCHES_KEPT:
                del self._fetches[next(iter(self._fetches))]
            fetch = self._fetches[schema_id] = _Fetch(self._ask(schema_id), now)
            wait([fetch.answer], _PATIENCE)
        if fetch.answer.done():
            try:
                text = fetch.answer.result()
            except Unavailable as error:
                if isinstance(error, Rejected) and error.status == 404:
                    since = max(min(now, arrived_at), self._down_at)
                    fetch.denied_since = fetch.denied_since or since
                else:
                    fetch.denied_since, self._down_at = None, now
                fetch.failure = str(error)
                if now - fetch.started >= RETRY_AFTER:
                    fetch.answer, fetch.started = self._ask(schema_id), now
            else:
                del self._fetches[schema_id]
                return text
        if fetch.denied_since and now - fetch.denied_since >= self._unknown_for:
            raise InputError(f"the registry has no schema {schema_id}")
        failure = UnknownSchema if fetch.denied_since else Unavailable
        raise failure(f"schema {schema_id} cannot be fetched: {fetch.failure}")

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _ask(self, schema_id: str) -> Future[str]:
        return self._pool.submit(self._registry.schema, schema_id)
