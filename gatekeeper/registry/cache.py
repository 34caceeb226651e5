"""The schemas of the ids in use, checked against the registry for as long as records name them.

An id is not for ever: a registry that lost its disk counts from 1 again. A record in a new shape
then carries an id under which records pass unread.
"""

import math
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from gatekeeper.cdc.framing import SchemaRef
from gatekeeper.cdc.prefilter import KnownSchemas
from gatekeeper.logs import get_logger
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.registry.fetcher import SchemaFetcher
from gatekeeper.registry.ids import Ambiguous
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
        self._entries: dict[SchemaRef, _Entry] = {}
        self._wanted_at: dict[SchemaRef, float] = {}
        self._in_use: dict[SchemaRef, float] = {}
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

    def __call__(self, ref: SchemaRef) -> str:
        """The Avro text. `Unavailable` means ask again; `InputError`, that it cannot be had."""
        if not self._registry.has_contexts:
            # Then a topic's first record needs no answer if another topic has shown its id.
            ref = SchemaRef(ref.id)
        entry = self._entries.get(ref) or self._first(ref)
        if self._is_due(entry):
            self._check(ref, entry)
        if self._known is not None:
            until = self._good_until.get(self._known, math.inf)
            self._good_until[self._known] = min(until, entry.checked_at + self._interval())
        return entry.text

    def close(self) -> None:
        self._fetch.close()
        self._pool.shutdown(cancel_futures=True)

    def _first(self, ref: SchemaRef) -> _Entry:
        wanted_at = self._wanted_at.pop(ref, time.monotonic())
        arrived_at = self._arrived_at if math.isfinite(self._arrived_at) else None
        try:
            entry = _Entry(self._fetch(ref, arrived_at), wanted_at)
        except Unavailable:
            self._wanted_at[ref] = wanted_at
            raise
        if len(self._entries) >= _SCHEMAS_KEPT:
            del self._entries[next(iter(self._entries))]
        self._entries[ref] = entry
        return entry

    def _interval(self) -> float:
        return max(CHECK_EVERY, len(self._in_use) / CHECKS_A_SECOND)

    def _is_due(self, entry: _Entry) -> bool:
        return self._arrived_at > entry.checked_at + self._interval()

    def _check(self, ref: SchemaRef, entry: _Entry) -> None:
        # An answer that nobody waited for may be older than these records.
        self._collect(ref, entry)
        now = time.monotonic()
        if not entry.check and self._is_due(entry) and now >= self._failed_at + RETRY_AFTER:
            self._ask(ref, entry, now)
        if entry.check and now >= self._failed_at + DOWN_FOR:
            late_at = entry.asked_at + PATIENCE
            self._await(entry.check, late_at)
            if entry.check.done():
                self._collect(ref, entry)
            elif time.monotonic() < late_at:
                raise Unavailable(f"schema {ref} is being checked against the registry")
            else:
                self._failed_at = time.monotonic()

    def _ask(self, ref: SchemaRef, entry: _Entry, now: float) -> None:
        entry.asked_at, entry.check = now, self._pool.submit(self._registry.schema, ref)
        self._in_use.pop(ref, None)
        self._in_use[ref] = now
        idle_since = now - max(1.0, 2 * self._interval())
        while self._in_use[oldest := next(iter(self._in_use))] < idle_since:
            del self._in_use[oldest]

    def _await(self, check: Future[str], until: float) -> None:
        now = time.monotonic()
        if now >= self._second + 1:
            self._second, self._blocked = now, 0.0
        wait([check], max(min(until - now, PATIENCE - self._blocked), 0))
        self._blocked += time.monotonic() - now

    def _collect(self, ref: SchemaRef, entry: _Entry) -> None:
        if not (entry.check and entry.check.done()):
            return
        try:
            text = entry.check.result()
        except (InputError, Ambiguous):
            self._distrust(ref)
            del self._entries[ref]
            raise
        except Unavailable as error:
            if not (isinstance(error, Rejected) and error.status == 404):
                self._failed_at, entry.check = max(self._failed_at, entry.asked_at), None
                return
            text = entry.text  # No other schema has the id, so its records are still of this one.
        if text != entry.text:
            self._distrust(ref)
        entry.text, entry.checked_at, entry.check = text, entry.asked_at, None

    def _distrust(self, ref: SchemaRef) -> None:
        """Other ids will have moved too. Their texts stay only for while the registry has none."""
        _log.warning("the registry gave a known id to another schema", schema_id=ref.id)
        for known in list(self._good_until):
            known.forget_ids()
        for entry in self._entries.values():
            entry.checked_at = -math.inf
