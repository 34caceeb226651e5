"""The schemas of the ids in use, checked against the registry for as long as records name them.

An id is not for ever: a registry that lost its disk counts from 1 again. A record in a new shape
then carries an id under which records pass unread.
"""

import math
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from gatekeeper.cdc.prefilter import KnownSchemas
from gatekeeper.logs import get_logger
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.registry.fetcher import SchemaFetcher
from gatekeeper.registry.protocol import Registry
from gatekeeper.registry.rest import Rejected

CHECK_EVERY = 0.1
CHECKS_A_SECOND = 40
"""Of all ids together. With many in use, each is checked less often."""

PATIENCE = 0.5
"""Seconds that records wait for a check, and that callers are blocked in any one second."""

RETRY_AFTER = 1.0
DOWN_FOR = 2.0
"""Seconds after a check that failed or was late, in which no record waits for another."""

_SCHEMAS_KEPT = 10_000

_log = get_logger(__name__)


@dataclass(slots=True)
class _Entry:
    text: str
    checked_at: float
    """When the last check that was answered began."""
    check: Future[str] | None = None
    asked_at: float = 0.0


class SchemaCache:
    """A `Reader`'s `schemas`, for one thread. Call `begin` before each run of records.

    Records that pass unread cost nothing here. Instead a partition's `KnownSchemas` loses its ids
    when their check runs out, so that the next record of each is read, and reading checks its id.
    """

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._fetch = SchemaFetcher(registry)
        # Not the fetcher's threads, or checks that hang would keep a new id waiting.
        self._pool = ThreadPoolExecutor(4, "schema-checker")
        self._entries: dict[str, _Entry] = {}
        self._wanted_at: dict[str, float] = {}
        self._in_use: dict[str, float] = {}
        """When each id was last asked about, oldest first."""
        self._good_until: WeakKeyDictionary[KnownSchemas, float] = WeakKeyDictionary()
        self._known: KnownSchemas | None = None
        self._arrived_at = self._failed_at = self._second = -math.inf
        self._blocked = 0.0

    def begin(self, known: KnownSchemas | None = None, arrived_at: float = -math.inf) -> None:
        """The records that follow were in Kafka by `arrived_at`. Without it, none is checked."""
        self._known, self._arrived_at = known, arrived_at
        if known is not None and arrived_at > self._good_until.get(known, math.inf):
            known.forget_ids()
            del self._good_until[known]

    def __call__(self, schema_id: str) -> str:
        """The Avro text. `Unavailable` means ask again; `InputError`, that it cannot be had."""
        entry = self._entries.get(schema_id) or self._first(schema_id)
        if self._is_due(entry):
            self._check(schema_id, entry)
        if self._known is not None:
            until = self._good_until.get(self._known, math.inf)
            self._good_until[self._known] = min(until, entry.checked_at + self._interval())
        return entry.text

    def close(self) -> None:
        self._fetch.close()
        self._pool.shutdown(cancel_futures=True)

    def _first(self, schema_id: str) -> _Entry:
        wanted_at = self._wanted_at.pop(schema_id, time.monotonic())
        arrived_at = self._arrived_at if math.isfinite(self._arrived_at) else None
        try:
            entry = _Entry(self._fetch(schema_id, arrived_at), wanted_at)
        except Unavailable:
            self._wanted_at[schema_id] = wanted_at
            raise
        if len(self._entries) >= _SCHEMAS_KEPT:
            del self._entries[next(iter(self._entries))]
        self._entries[schema_id] = entry
        return entry

    def _interval(self) -> float:
        return max(CHECK_EVERY, len(self._in_use) / CHECKS_A_SECOND)

    def _is_due(self, entry: _Entry) -> bool:
        return self._arrived_at > entry.checked_at + self._interval()

    def _check(self, schema_id: str, entry: _Entry) -> None:
        # An answer that nobody waited for may be older than these records.
        self._collect(schema_id, entry)
        now = time.monotonic()
        if not entry.check and self._is_due(entry) and now >= self._failed_at + RETRY_AFTER:
            self._ask(schema_id, entry, now)
        if entry.check and now >= self._failed_at + DOWN_FOR:
            late_at = entry.asked_at + PATIENCE
            self._await(entry.check, late_at)
            if entry.check.done():
                self._collect(schema_id, entry)
            elif time.monotonic() < late_at:
                raise Unavailable(f"schema {schema_id} is being checked against the registry")
            else:
                self._failed_at = time.monotonic()

    def _ask(self, schema_id: str, entry: _Entry, now: float) -> None:
        entry.asked_at, entry.check = now, self._pool.submit(self._registry.schema, schema_id)
        self._in_use.pop(schema_id, None)
        self._in_use[schema_id] = now
        idle_since = now - max(1.0, 2 * self._interval())
        while self._in_use[oldest := next(iter(self._in_use))] < idle_since:
            del self._in_use[oldest]

    def _await(self, check: Future[str], until: float) -> None:
        now = time.monotonic()
        if now >= self._second + 1:
            self._second, self._blocked = now, 0.0
        wait([check], max(min(until - now, PATIENCE - self._blocked), 0))
        self._blocked += time.monotonic() - now

    def _collect(self, schema_id: str, entry: _Entry) -> None:
        if not (entry.check and entry.check.done()):
            return
        try:
            text = entry.check.result()
        except Unavailable as error:
            if not (isinstance(error, Rejected) and error.status == 404):
                self._failed_at, entry.check = max(self._failed_at, entry.asked_at), None
                return
            text = entry.text  # No other schema has the id, so its records are still of this one.
        except InputError:
            self._distrust(schema_id)
            del self._entries[schema_id]
            raise
        if text != entry.text:
            self._distrust(schema_id)
        entry.text, entry.checked_at, entry.check = text, entry.asked_at, None

    def _distrust(self, schema_id: str) -> None:
        """Other ids will have moved too. Their texts stay only for while the registry has none."""
        _log.warning("the registry gave a known id to another schema", schema_id=schema_id)
        for known in list(self._good_until):
            known.forget_ids()
        for entry in self._entries.values():
            entry.checked_at = -math.inf
