"""The store with no broker: the same ledger, over a SQLite file that processes share."""

import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from gatekeeper.config.rulebook import rulebook
from gatekeeper.config.sections import Config
from gatekeeper.decision.ledger.ledger import Ledger
from gatekeeper.decision.ledger.records import StateRecords
from gatekeeper.decision.ledger.tables import Outcome
from gatekeeper.model.admission import Unjudged
from gatekeeper.model.errors import InputError, Refused
from gatekeeper.model.events import Observation, Reply
from gatekeeper.model.identity import TableIndex, TableName
from gatekeeper.model.positions import Position
from gatekeeper.model.tables import TableId
from gatekeeper.model.verdicts import HistoryEntry, Verdict
from gatekeeper.policy.amendments import edits, told
from gatekeeper.policy.rulebook import Rulebook
from gatekeeper.verdicts.pending.queue import Sent
from gatekeeper.verdicts.relays.status import RelayStatus
from gatekeeper.verdicts.store import FORGOTTEN, Listeners

FORMAT_VERSION = 1

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, text TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS verdicts (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, text TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS history (
    name TEXT, revision INTEGER, text TEXT NOT NULL, PRIMARY KEY (name, revision)
);
CREATE TABLE IF NOT EXISTS judged_by (rulebook TEXT NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
"""

_parse = lru_cache(maxsize=256)(Verdict.read)

_in_sqlite = threading.RLock()
"""SQLite notes its file locks for the whole process. A child that was forked while a thread had one
would inherit that note, and could never write. So a fork waits until no thread is in SQLite."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_in_sqlite.acquire,
        after_in_parent=_in_sqlite.release,
        after_in_child=_in_sqlite.release,
    )


def stored_verdicts(config: Config) -> list[Verdict] | None:
    """As they were last written, or None if there is no state yet. Raises InputError.

    To open the store would judge them on this config, and spend its approvals.
    """
    path = config.state_dir / "state.db"
    uri = f"{path.absolute().as_uri()}?mode=ro"
    try:
        if not path.exists():
            return None
        with _in_sqlite, closing(sqlite3.connect(uri, timeout=60, uri=True)) as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            _require_known_format(path, version)
            rows = db.execute("SELECT name, text FROM verdicts").fetchall() if version else []
    except (OSError, sqlite3.Error) as error:
        raise InputError(f"{path}: {error}") from error
    return [verdict for row in rows if not (verdict := Verdict.read(*row)).forgotten]


def _require_known_format(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: written by a later release (format {version})")


class _Loaded(NamedTuple):
    """The file's records, kept from one transaction to the next."""

    data_version: str
    """SQLite changes it when another connection commits."""
    records: StateRecords
    ledger: Ledger


class LocalVerdicts:
    """Whoever sends an observation decides it, inside one write transaction."""

    def __init__(self, config: Config) -> None:
        self._path = config.state_dir / "state.db"
        self._lock = _in_sqlite
        self._relays = tuple(config.relays)
        self._listeners = Listeners()
        self._index, self._indexed = TableIndex(), 0
        self._loaded: _Loaded | None = None
        self._closed = threading.Event()
        self._watcher: threading.Thread | None = None
        with self._file():
            config.state_dir.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(
                self._path, timeout=60, isolation_level=None, check_same_thread=False
            )
        try:
            self._prepare(rulebook(config))
        except BaseException:
            self._db.close()
            raise

    def verdict(self, table: TableId) -> Verdict | None:
        texts = self._column("SELECT text FROM verdicts WHERE name = ?", table)
        verdict = _parse(table, texts[0]) if texts else None
        return None if verdict and verdict.forgotten else verdict

    def owners(self, name: TableName, at: Position | None) -> list[TableId]:
        with self._lock:
            for sequence, verdict in self._since(self._indexed):
                self._index.add(verdict.table, verdict.partitions)
                self._indexed = sequence
            return self._index.owners(name, at)

    def unjudged(self, source: str) -> Sequence[Unjudged]:
        return ()

    def guard(self) -> None:
        """Every read is of the file, and a statement is judged as it is sent."""

    def look(self, source: str, since: float) -> str:
        return ""

    def staleness(self) -> float:
        return 0

    def generation(self) -> int:
        return int(*self._column("SELECT coalesce(max(sequence), 0) FROM verdicts"))

    def tables(self) -> list[TableId]:
        query = "SELECT name FROM verdicts WHERE NOT instr(text, ?)"
        return [TableId(name) for name in self._column(query, FORGOTTEN.decode())]

    def history(self, table: TableId) -> list[HistoryEntry]:
        texts = self._column("SELECT text FROM history WHERE name = ? ORDER BY revision", table)
        return [HistoryEntry.read(table, text) for text in texts]

    def subscribe(self, listener: Callable[[Verdict], None]) -> Callable[[], None]:
        with self._lock:
            unsubscribe = self._listeners.add(listener)
            if self._watcher is None:
                seen = self.generation()
                self._watcher = threading.Thread(target=self._watch, args=(seen,), daemon=True)
                self._watcher.start()
        return unsubscribe

    def follow_history(self, listener: Callable[[HistoryEntry], None]) -> None:
        def look_up(verdict: Verdict) -> None:
            query = "SELECT text FROM history WHERE name = ? AND revision = ?"
            for text in self._column(query, verdict.table, str(verdict.revision)):
                listener(HistoryEntry.read(verdict.table, text))

        self.subscribe(look_up)

    def send(self, observation: Observation) -> None:
        self._decide([observation])

    def request(self, observation: Observation, timeout: float = 30) -> Reply:
        (reply,) = self.request_all([observation])
        if reply.refusal:
            raise Refused(reply.refusal)
        return reply

    def request_all(self, observations: Sequence[Observation], timeout: float = 30) -> list[Reply]:
        return self._decide([each.but(request=each.request or "") for each in observations]).replies

    def silence(self) -> float | None:
        return 0

    def pending(self) -> list[Sent]:
        return []

    def relays(self) -> list[RelayStatus]:
        """A relay needs Kafka, so none runs on local state."""
        return [RelayStatus.of(name, ()) for name in self._relays]

    def judge_by(self, rules: Rulebook) -> None:
        """Judges every table again, if these are not the terms that it was last judged by."""
        stored = self._column("SELECT rulebook FROM judged_by")
        if stored != [rules.model_dump_json()]:
            made = [e for old in stored for e in edits(Rulebook.model_validate_json(old), rules)]
            with self._ledger(rules) as ledger:
                now = datetime.now(UTC)
                self._publish(ledger.rejudge(ledger.tables(), now, partial(told, made)))

    def close(self) -> None:
        self._closed.set()
        if self._watcher:
            self._watcher.join()
        self._db.close()

    def _prepare(self, rules: Rulebook) -> None:
        (version,) = self._column("PRAGMA user_version")
        _require_known_format(self._path, int(version))
        if not version:
            with self._file():
                self._db.executescript(_SCHEMA)
        self.judge_by(rules)

    def _decide(self, observations: Sequence[Observation]) -> Outcome:
        outcome = Outcome(now := datetime.now(UTC))
        with self._ledger() as ledger:
            for observation in observations:
                outcome.extend(ledger.decide(observation, now))
            self._publish(outcome)
            # No worker is here to wait for the other half of a swap.
            self._publish(ledger.expire(now=now))
        return outcome

    @contextmanager
    def _ledger(self, rules: Rulebook | None = None) -> Iterator[Ledger]:
        """On the rules that were opened last, so that a long-running process undoes no edit."""
        with self._file():
            # If this transaction fails, what it did in memory goes with it.
            loaded, self._loaded = self._loaded, None
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                if rules:
                    self._db.execute("DELETE FROM judged_by")
                    self._db.execute("INSERT INTO judged_by VALUES (?)", (rules.model_dump_json(),))
                (data_version,) = self._column("PRAGMA data_version")
                if rules or not loaded or loaded.data_version != data_version:
                    loaded = self._load(data_version)
                yield loaded.ledger
                self._save(loaded.records)
            self._loaded = loaded

    def _load(self, data_version: str) -> _Loaded:
        (rules,) = self._column("SELECT rulebook FROM judged_by")
        records = StateRecords()
        for key, text in self._db.execute("SELECT key, text FROM records"):
            records.load(key, text)
        return _Loaded(data_version, records, Ledger(Rulebook.model_validate_json(rules), records))

    def _save(self, records: StateRecords) -> None:
        for key, text in records.drain().items():
            if text is None:
                self._db.execute("DELETE FROM records WHERE key = ?", (key,))
            else:
                self._db.execute("REPLACE INTO records VALUES (?, ?)", (key, text))

    def _publish(self, outcome: Outcome) -> None:
        self._db.executemany(
            "REPLACE INTO verdicts (name, text) VALUES (?, ?)",
            [(verdict.table, verdict.model_dump_json()) for verdict in outcome.verdicts],
        )
        self._db.executemany(
            "INSERT INTO history VALUES (?, ?, ?)",
            [(entry.table, entry.revision, entry.model_dump_json()) for entry in outcome.history],
        )

    def _watch(self, seen: int) -> None:
        while not self._closed.wait(0.05):
            for sequence, verdict in self._since(seen):
                seen = sequence
                self._listeners.tell(verdict)

    def _since(self, sequence: int) -> list[tuple[int, Verdict]]:
        query = "SELECT sequence, name, text FROM verdicts WHERE sequence > ? ORDER BY sequence"
        with self._file():
            rows = self._db.execute(query, (sequence,)).fetchall()
        return [(number, _parse(table, text)) for number, table, text in rows]

    def _column(self, query: str, *parameters: str) -> list[str]:
        with self._file():
            return [value for (value,) in self._db.execute(query, parameters)]

    @contextmanager
    def _file(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"{self._path}: {error}") from error
