"""Asks the gate about the source's shape, and waits while the answer is no."""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa

from gatekeeper.config.rulebook import rulebook
from gatekeeper.export.baseline import as_baseline, recorded_shape
from gatekeeper.export.casts import TEXT_AND_BINARY, written_schema
from gatekeeper.export.definition import Definition
from gatekeeper.export.evolution.changes import Changes, changes_since, rewrites_of
from gatekeeper.export.manifest import Manifest, Provenance
from gatekeeper.export.options import Options
from gatekeeper.export.progress import OnProgress, Resumed, Waiting, Warned
from gatekeeper.export.source import Source
from gatekeeper.gate.gate import Answer, Gate
from gatekeeper.model.backfills import marked, vouched_for
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.contents import Inside
from gatekeeper.model.errors import Held, InputError
from gatekeeper.model.findings import Finding
from gatekeeper.model.identity import TableName
from gatekeeper.model.terms import OnDrift, Terms
from gatekeeper.model.verdicts import Action, Verdict
from gatekeeper.policy.judge import judge

_PROBE_SECONDS = 1.0
_POLL_SECONDS = 0.02
_JUDGING_SECONDS = 10.0
"""How long the worker is given to judge a new shape, by a run that was told not to wait."""


class Probe(NamedTuple):
    provenance: Provenance
    schema: pa.Schema
    """Of the columns that the export reads."""
    read_at: int
    documents: tuple[str, ...]
    """The columns in which this kind of database keeps documents."""

    @property
    def shape(self) -> ColumnSet:
        return self.provenance.shape


@dataclass
class Clearance:
    export: Definition
    source: Source
    gate: Gate
    earlier: Manifest | None
    options: Options
    on_progress: OnProgress
    waited: bool = False
    _reason: str | None = None
    _closed_at: float | None = None
    _warned: tuple[Finding, ...] = ()

    @property
    def verdict(self) -> Verdict | None:
        return self.gate.verdict(self.export.table)

    @property
    def paused(self) -> bool:
        verdict = self.verdict
        return verdict is not None and verdict.action_for(self.export.name) is Action.PAUSE

    @property
    def patience(self) -> float:
        """Seconds that a new shape may stay unjudged before that counts as a closed gate."""
        return _PROBE_SECONDS if self.options.wait else _JUDGING_SECONDS

    @cached_property
    def terms(self) -> Terms:
        return rulebook(self.gate.config).terms(self.export.table)

    @property
    def on_drift(self) -> OnDrift:
        consumer = self.terms.consumers.get(self.export.name)
        return (consumer.on_drift if consumer else None) or self.terms.on_drift

    @property
    def contents_verdict(self) -> Verdict | None:
        """The one that has the outlines of its documents. A partition's are its parent's."""
        if (verdict := self.verdict) is None:
            return None
        owner, *others = self.gate.store.owners(TableName(verdict.source, verdict.table), None)
        return verdict if others or owner == verdict.table else self.gate.verdict(owner)

    def documents(self, probe: Probe) -> list[str]:
        """The columns whose every value must pass a `DocumentGate`."""
        return [field.name for field in self.inside(probe) if field.type in TEXT_AND_BINARY]

    def inside(self, probe: Probe) -> list[pa.Field]:
        """The columns that are meant to be judged, as they are written."""
        verdict = self.contents_verdict
        named = ((verdict and verdict.inside) or Inside()).among(
            probe.schema.names, probe.documents
        )
        written = written_schema(self.export.settings, probe.schema) if named else probe.schema
        return [written.field(name) for name in named]

    def allows(self, probe: Probe) -> bool:
        """Whether rows that were read in its shape may be committed now."""
        return self._answer(probe, None).open

    def admitted(self) -> Probe:
        """Blocks until the source's present shape may be written, with no transaction open.

        It probes again and again, because with local state nothing else would show a revert.
        """
        started = time.monotonic()
        while True:
            probe, answer = self._check()
            if probe and answer and answer.verdict:
                self.opened()
                self._judge_unseen(probe, answer.verdict)
                self.warn_of_drift()
                known = {"judged_at": answer.verdict.at, "rewrites": rewrites_of(answer.verdict)}
                return probe._replace(provenance=probe.provenance.but(**known))
            verdict = self.verdict
            if not answer.judging or time.monotonic() - started >= self.patience:
                self.closed(answer.reason)
            deadline = time.monotonic() + _PROBE_SECONDS
            while self.verdict == verdict and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)

    def closed(self, reason: str, *, at_document: bool = False) -> None:
        """Says why the export waits. Raises `Held` if it was told not to, or for no longer."""
        if reason != self._reason:
            self._reason, self.waited = reason, True
            self.on_progress(Waiting(reason, self.verdict, at_document))
        self._closed_at = self._closed_at or time.monotonic()
        timeout = self.options.timeout if self.options.wait else 0
        if timeout is not None and time.monotonic() - self._closed_at >= timeout:
            raise Held(f"{reason}\nTo go on later: {self.export.command('export', '--resume')}")

    def opened(self) -> None:
        if self._reason is not None:
            self._reason = self._closed_at = None
            self.on_progress(Resumed())

    def warn_of_drift(self) -> None:
        """Under `on_drift: warn`: of what would have held the export, once for each verdict."""
        verdict, then = self.verdict, self.earlier and self.earlier.provenance
        if verdict and (verdict.paused or not then or then.judged_at != verdict.at):
            self._warn(verdict.findings)

    def changes_since(self, then: Provenance, probe: Probe) -> Changes:
        return changes_since(then, probe.provenance, self.verdict)

    def probe(self) -> Probe:
        return self.source.reconnecting(self._probe)

    def _probe(self) -> Probe:
        with self.source.locked() as (session, _, found):
            provenance = Provenance(
                shape=found.shape,
                dialect=session.dialect,
                storage=found.storage,
                row_security=found.row_security,
                text_order=found.text_order,
            )
            schema = session.schema(self.export.columns(found.shape), self.export.as_text)
            return Probe(provenance, schema, time.time_ns(), session.documents)

    def _check(self) -> tuple[Probe | None, Answer]:
        try:
            probe = self.probe()
        except InputError as error:
            if not self.paused:
                raise
            # The table is held because it is gone, and it may come back.
            return None, Answer(False, f"{self.export.table} is paused: {error}", self.verdict)
        dialect = probe.provenance.dialect
        if self.verdict is None and (recorded := self._recorded(probe)):
            # The state is new, as in a new pod. The present shape must not become its baseline.
            self.gate.store.send(as_baseline(self.export, recorded, dialect))
        answer = self.gate.check(
            self.export.table, probe.shape, dialect=dialect, read_at=probe.read_at
        )
        return probe, answer or self._answer(probe, probe.read_at)

    def _answer(self, probe: Probe, read_at: int | None) -> Answer:
        """A pause for what some documents hold is left to those, if they are all inspected."""
        verdict, inspected = self.contents_verdict, {(c, "") for c in self.documents(probe)}
        covered = verdict is not None and all(
            contents.key in inspected or contents.column not in probe.schema.names
            for contents in verdict.contents
            if verdict.name_for(self.export.name) in contents.refused
        )
        return self.gate.answer(self.export.table, probe.shape, read_at, inspected=covered)

    def _recorded(self, probe: Probe) -> ColumnSet | None:
        return recorded_shape(self.earlier, probe.shape, probe.schema) if self.earlier else None

    def _judge_unseen(self, probe: Probe, verdict: Verdict) -> None:
        """The state may have taken its baseline from another export, after this one last ran."""
        then = self.earlier and self.earlier.rows and self.earlier.provenance
        if not then or then.shape.fingerprint in verdict.admitted or self.options.full_refresh:
            return
        old, new = (s.but(columns=self.export.columns(s)) for s in (then.shape, probe.shape))
        new = marked(new, vouched_for(new, probe.provenance.dialect))
        findings = tuple(f for f in judge(old, new, self.terms) if f.breaking)
        if findings and self.on_drift is OnDrift.FAIL:
            raise Held(
                f"{self.export.table} has changed since {self.export.place} was written, and the "
                f"state has no record of that: {'; '.join(f.message for f in findings)}\n"
                "To go on, run it once with `on_drift: warn`; or, to replace the rows: "
                + self.export.command("export", "--full-refresh")
            )
        self._warn(findings)

    def _warn(self, findings: tuple[Finding, ...]) -> None:
        news = [f for f in findings if f.breaking and f not in self._warned]
        if news and self.on_drift is OnDrift.WARN:
            self._warned += tuple(news)
            for finding in news:
                self.on_progress(Warned(f"{self.export.table}: {finding.message}"))
