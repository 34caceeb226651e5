"""Looks inside the documents that a run reads, and stops it at the first that is refused."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TypeAlias

import pyarrow as pa

from gatekeeper.export.baseline import as_sightings
from gatekeeper.export.casts import TEXT_AND_BINARY
from gatekeeper.export.clearance import Clearance, Probe
from gatekeeper.export.manifest import Learnt, Manifest
from gatekeeper.export.progress import OnProgress, Warned
from gatekeeper.export.table.absence import Absence
from gatekeeper.export.table.rows import Moved
from gatekeeper.inside.inspector import Inspection, Inspector
from gatekeeper.model.contents import Inside, JudgedContents
from gatekeeper.model.events import ContentsSighting
from gatekeeper.model.identity import TableName
from gatekeeper.model.outlines import Outline
from gatekeeper.model.positions import CLOCK, Position
from gatekeeper.model.terms import OnDrift
from gatekeeper.model.verdicts import Verdict

Reread: TypeAlias = Callable[[], Iterable[object]]
"""Reads some rows again, puts them to `DocumentGate.require`, and writes nothing."""

_JUDGING_SECONDS = 3.0
"""For which a read stays in its transaction, while the worker judges a new field."""
_POLL_SECONDS = 0.02
_LEAST_REST_SECONDS = 1.0
_REST_PER_READ = 4


def rest_after(seconds: float) -> float:
    """Between two looks at whether a row was mended, so that a wait is no load on the source."""
    return max(_LEAST_REST_SECONDS, _REST_PER_READ * seconds)


def warn_of_unjudged(clearance: Clearance, probe: Probe, tell: OnProgress) -> None:
    """Of a column such as `jsonb[]`, which `status` would show as learning for ever."""
    for field in clearance.inside(probe):
        if field.type not in TEXT_AND_BINARY:
            tell(
                Warned(
                    f"{clearance.export.table}: `inside` names {field.name}, which is not written "
                    "as JSON, text or bytes, so its contents are not judged"
                )
            )


class _RefusedDocument(Exception):
    """Its message is empty, as the text is a row's."""

    def __init__(self, column: str, text: str | bytes | None, reread: Reread) -> None:
        super().__init__()
        self.column, self.text, self.reread = column, text, reread


class DocumentGate:
    """For the rows of one admitted shape. Threads may share `require`."""

    def __init__(self, clearance: Clearance, probe: Probe, earlier: Manifest) -> None:
        self._clearance, self._probe = clearance, probe
        self._position = Position(
            text=f"a row that {clearance.export.name} read",
            log=CLOCK,
            order=(probe.read_at,),
            at_ms=probe.read_at // 10**6,
        )
        self._lock = threading.Lock()
        self._usual = dict.fromkeys(clearance.documents(probe), Outline())
        self._stop: _RefusedDocument | None = None
        self._verdict: Verdict | None = None
        self._inspectors: dict[str, Inspector] = {}
        self._absences: dict[str, Absence] = {}
        self._recorded = earlier.outlines if earlier.table == clearance.export.table else {}
        self._passed: Counter[str] = Counter()
        self._restore()
        self._start()

    @property
    def usual(self) -> dict[str, Outline]:
        """By column, all that the documents which have passed may have had in them."""
        return dict(self._usual)

    @property
    def learnt(self) -> dict[str, Learnt]:
        """For the manifest."""
        if (verdict := self._clearance.contents_verdict) is None:
            return {}
        found = {column: self._learnt(verdict, column) for column in self._usual}
        return {column: learnt for column, learnt in found.items() if learnt}

    def still_allows(self, usual: Mapping[str, Outline]) -> bool:
        """Whether documents that passed earlier would pass now: a contract may have been edited."""
        verdict = self._clearance.contents_verdict
        return verdict is None or all(
            column in usual
            and (contents := _contents(verdict, column))
            and self._refused(verdict, contents).isdisjoint(contents.outline.placed(usual[column]))
            for column in self._clearance.documents(self._probe)
        )

    def require(self, batch: pa.RecordBatch, reread: Reread) -> None:
        """Ends the read at a document that may not be written. It must be inside `waiting`."""
        for column in filter(batch.schema.names.__contains__, self._inspectors):
            texts = getattr(batch[column], "storage", batch[column]).to_pylist()
            with self._lock:
                self._follow()
                for text in texts if self._stop is None else ():
                    if self._judged(column, text).obstacle:
                        self._stop = _RefusedDocument(column, text, reread)
                        break
                    self._absences[column].note(text)
                    self._passed[column] += text is not None
                if self._stop:  # Also in the other threads, which would each wait for the worker.
                    raise self._stop

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """If a document stops what is inside, this waits until it would not, and raises `Moved`.

        It raises `Held` as `Clearance.closed` does.
        """
        try:
            yield
        except _RefusedDocument as stop:
            self.report()
            with suppress(Moved):
                self._wait_out(stop)
            self._clearance.opened()
            raise Moved from None

    def report(self, *, whole: bool = False) -> None:
        """How far learning has come. `whole` says that all of the run's rows have passed."""
        with self._lock:
            for column, inspector in self._inspectors.items():
                self._send(inspector.progress())
                absence = self._absences[column]
                gone = absence.gone if whole else []
                if self._verdict and (gone or absence.returned):
                    told = ContentsSighting(
                        table=self._verdict.table, position=self._position, column=column
                    )
                    self._send(told.but(gone=gone, returned=absence.returned))
                    absence.returned = []

    def _restore(self) -> None:
        """Otherwise a gate with an empty state would learn the very kind that it should refuse."""
        if verdict := self._clearance.contents_verdict:
            known = {contents.column for contents in verdict.contents}
            for column in (self._usual.keys() & self._recorded.keys()) - known:
                for sighting in as_sightings(verdict, column, self._recorded[column]):
                    self._clearance.gate.report(verdict.source, sighting)

    def _learnt(self, verdict: Verdict, column: str) -> Learnt | None:
        contents, recorded = _contents(verdict, column), self._recorded.get(column)
        if not contents.outline:
            return recorded
        # A kind that only its contract lets through must not become usual for other exports.
        fails = self._clearance.on_drift is OnDrift.FAIL
        usual = Outline(contents.usual if fails else contents.usual | contents.outline)
        rows = ((recorded and recorded.rows) or 0) + self._passed[column]
        enough = (verdict.inside or Inside()).learning_rows
        return Learnt(usual=usual, rows=rows if contents.learning and rows < enough else None)

    def _start(self) -> None:
        """Afresh, so that rows which are read again do not count twice towards learning."""
        self._stop = self._verdict = None
        self._passed.clear()
        if not (self._usual and (verdict := self._clearance.contents_verdict)):
            return
        table, name = TableName(verdict.source, verdict.table), self._clearance.export.name
        for column in self._usual:
            self._inspectors[column] = Inspector(table, column, gates=True, consumer=name)
            enough = (verdict.inside or Inside()).absent_rows
            self._absences[column] = Absence(_contents(verdict, column), enough)
        self._follow()

    def _follow(self) -> bool:
        """Whether there is a new verdict."""
        if (verdict := self._clearance.contents_verdict) is None or verdict is self._verdict:
            return False
        self._verdict = verdict
        for column, inspector in self._inspectors.items():
            inspector.follow(verdict, verdict.inside or Inside())
            contents = _contents(verdict, column)
            passing = contents.outline - self._refused(verdict, contents)
            self._usual[column] = Outline(contents.outline.placed(self._usual[column]) | passing)
        return True

    def _refused(self, verdict: Verdict, contents: JudgedContents) -> Outline:
        return contents.refused.get(verdict.name_for(self._clearance.export.name), Outline())

    def _inspect(self, column: str, text: str | bytes | None) -> Inspection:
        found = self._inspectors[column].inspect(text, self._position)
        self._send(found.sighting)
        return found

    def _judged(self, column: str, text: str | bytes | None) -> Inspection:
        if not (found := self._inspect(column, text)).judging:
            return found
        deadline = time.monotonic() + _JUDGING_SECONDS
        while found.judging and time.monotonic() < deadline:
            if self._follow():
                found = self._inspect(column, text)
            else:
                time.sleep(_POLL_SECONDS)
        return found

    def _send(self, sighting: ContentsSighting | None) -> None:
        if sighting and self._verdict:
            self._clearance.gate.report(self._verdict.source, sighting)

    def _wait_out(self, stop: _RefusedDocument) -> None:
        """Until the document is admitted, or is no longer in the source."""
        clearance, began = self._clearance, time.monotonic()
        reread_at = began + _LEAST_REST_SECONDS
        while (found := self._inspect(stop.column, stop.text)).obstacle:
            if not found.judging or time.monotonic() - began >= clearance.patience:
                clearance.closed(f"{clearance.export.table} {found.obstacle}", at_document=True)
            if not found.judging and (now := time.monotonic()) >= reread_at:
                if (again := self._reread(stop.reread)) is None:
                    return
                stop, reread_at = again, time.monotonic() + rest_after(time.monotonic() - now)
            time.sleep(_POLL_SECONDS)
            self._follow()

    def _reread(self, reread: Reread) -> _RefusedDocument | None:
        self._start()
        with suppress(_RefusedDocument):
            self._clearance.source.reconnecting(lambda: deque(reread(), maxlen=0))
        return self._stop


def _contents(verdict: Verdict, column: str) -> JudgedContents:
    found = (contents for contents in verdict.contents if contents.key == (column, ""))
    return next(found, JudgedContents(column=column))
