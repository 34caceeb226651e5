"""Judges what rows carry against what they carried before, whatever the declarations say.

    BOOL        rows carry a boolean
    TINYINT(1)  the same column to MySQL, and rows carry an int8

An era's shape is its declaration, where one is known, so no comparison of shapes finds that. A
second route may explain such a change, by a finding of its own on the column. It never hides one.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from gatekeeper.cdc.debezium.encoding import carries, may_be_left_out
from gatekeeper.decision.agreement import are_named_enums, respelled
from gatekeeper.decision.state import Era, TableState
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.findings import Finding, Rule
from gatekeeper.model.routes import Route
from gatekeeper.model.rules import Trait, rules_with
from gatekeeper.model.terms import Consumer, Terms
from gatekeeper.model.types import Plain, Type
from gatekeeper.policy.contracts import conform
from gatekeeper.policy.judge import judge

_RETYPING = rules_with(Trait.OF_A_TYPE) | {Rule.COLUMN_DROPPED}
_LEFT_OUT = Plain("null")
"""How rows carry a column whose type the connector does not know."""
_HINT = "The connector encodes the column differently now. Put it back, or move its readers."


class Recoding(NamedTuple):
    """A column that an era's rows carry in another type than readers last got."""

    known_as: str
    """Its name in the baseline, which findings go by."""
    was: Type
    now: Type
    told: frozenset[str]
    """The rules under which the column has been let through since readers last got it."""


def recodings(state: TableState, index: int) -> dict[str, Recoding]:
    """By the columns' names in that era."""
    eras = [era for era in state.eras[: index + 1] if era.shape]
    if len(eras) < 2 or not state.eras[index].shape:
        return {}
    if not any(e.encodings or e.renames or any(r.knows.encoded for r in e.views) for e in eras):
        return {}  # Only those give a column several forms or names.
    stages = [_Stage(era, state.shapes[era.shape or ""], _sent(state, era)) for era in eras]
    suspects = _suspects(stages)
    found = (
        (name, _recoding(stages, name)) for name in stages[-1].shape.by_name if name in suspects
    )
    return {name: recoding for name, recoding in found if recoding}


def unexplained(
    state: TableState, index: int, terms: Terms, told: Sequence[Finding]
) -> Iterator[Finding]:
    """The findings on the era's recodings, unless `told` has as much on the same column."""
    for recoding in recodings(state, index).values():
        name = recoding.known_as
        if retypings(own := [finding for finding in told if finding.concerns(name)]):
            continue
        known = recoding.told | {finding.rule for finding in own}
        old, new = (
            ColumnSet(columns=() if sent == _LEFT_OUT else (Column(name=name, type=sent),))
            for sent in (recoding.was, recoding.now)
        )
        for finding in judge(old, new, terms):
            if finding.rule not in known and (finding.breaking or known.isdisjoint(_RETYPING)):
                hint = _HINT if finding.breaking else finding.hint
                yield finding.but(message=f"{finding.message} (as rows carry it)", hint=hint)


def unmet_in_rows(state: TableState, era: Era, consumer: Consumer) -> set[str]:
    """The columns that met the contract as rows carried them, and do not as rows now do."""
    found = recodings(state, state.eras.index(era)) if era in state.eras else {}
    if not (found and (contract := consumer.contract)):
        return set()

    def unmet(sent: dict[str, Type]) -> set[str]:
        columns = (
            column.but(type=sent[name], native=None) if name in sent else column
            for name, column in state.shapes[era.shape or ""].by_name.items()
        )
        broken = conform(ColumnSet(columns=tuple(columns)), contract, consumer.match)
        return {name for name in sent if any(f.breaking and f.concerns(name) for f in broken)}

    was, now = {n: r.was for n, r in found.items()}, {n: r.now for n, r in found.items()}
    return unmet(now) - unmet(was)


def retypings(findings: Iterable[Finding]) -> list[Finding]:
    """Those that ask an operator about a column's type, and so explain any recoding of it."""
    return [finding for finding in findings if finding.breaking and finding.rule in _RETYPING]


def carried_alike(state: TableState, index: int, later: int, name: str) -> bool:
    """Whether a later era carries the column as this one does, if this one recoded it."""
    ours, theirs = (recodings(state, at).get(name) for at in (index, later))
    if ours is None:
        return True
    if theirs:
        return ours.now == theirs.now
    return bool(retypings(f for f in state.eras[later].findings if f.concerns(ours.known_as)))


class _Stage(NamedTuple):
    era: Era
    shape: ColumnSet
    sent: dict[str, Column]


@dataclass(frozen=True)
class _Form:
    """What is known of one column's encoding in one era."""

    column: Column
    sent: Type | None = None
    """By rows: the era's own, or earlier ones if the declaration has not changed since."""
    foretold: Type | None = None
    """By the declaration's spelling. A custom converter may prove it wrong."""
    by_connector: bool = False
    """Submitted DDL may spell a column in one way, and the connector's snapshot in another."""

    def following(self, stage: _Stage, name: str) -> "_Form":
        column, row = stage.shape.by_name[name], stage.sent.get(name)
        foretold = stage.era.encodings.get(name)
        by_connector = Route.TABLE_CHANGES in stage.era.views if foretold else self.by_connector
        form = _Form(column, row.type if row else None, foretold, by_connector)
        if not self._lasts_into(form):
            return form
        return replace(form, sent=form.sent or self.sent, foretold=foretold or self.foretold)

    def foretells(self, later: "_Form") -> bool:
        """Whether the two declarations are encoded differently, in a way that their types hide."""
        forms = self, later
        if not any(form.foretold not in (None, form.column.type) for form in forms):
            return False
        if self.foretold and later.foretold:
            return self.foretold != later.foretold and self.by_connector == later.by_connector
        return self.column.type != later.column.type and all(f.column.native for f in forms)

    def _lasts_into(self, later: "_Form") -> bool:
        was, now = self.column, later.column
        if was.native is None or now.native is None:  # One of the two is known by rows alone.
            return carries(now, was) if now.native else was.type == now.type or not later.sent
        return (was.type, was.native) == (now.type, now.native) and not self.foretells(later)


def _recoding(stages: Sequence[_Stage], name: str) -> Recoding | None:
    given: _Form | None = None
    form: _Form | None = None
    told: frozenset[str] = frozenset()
    for stage, name_then in _lineage(stages, name):
        form = (form or _Form(stage.shape.by_name[name_then])).following(stage, name_then)
        if name_then in stage.era.cleared:
            given, told = form, frozenset()
        elif stage.era.stood and stage is not stages[-1]:
            own = [f for f in stage.era.findings if given and f.concerns(given.column.name)]
            if given is None or form.sent or retypings(own):
                given, told = form, frozenset()
            else:  # Readers have had no row of this form, and so know the one before.
                given, told = replace(form, sent=given.sent), told | {f.rule for f in own}
    if given is None or form is None:
        return None
    was, now = given.sent, form.sent
    if given.foretells(form):
        was = was or given.foretold or given.column.type
        now = now or form.foretold or form.column.type
    if was is None or now is None or was in (now, _LEFT_OUT):
        return None
    # Rows list an enum's members late, and a statement has told of them long before.
    late = all(are_named_enums(form.column, Column(name=name, type=t)) for t in (was, now))
    return None if late else Recoding(given.column.name, was, now, told)


def _lineage(stages: Sequence[_Stage], name: str) -> list[tuple[_Stage, str]]:
    """The eras that had the column, each with its name then, since readers last went without it."""
    found = []
    for stage in reversed(stages):
        if name in stage.shape.by_name:
            found.append((stage, name))
        elif stage.era.stood:
            break
        name = next((old for old, new in stage.era.renames.items() if new == name), name)
    return found[::-1]


def _suspects(stages: Sequence[_Stage]) -> set[str]:
    """The few columns worth following through the eras: those that had several forms or names."""
    spelled = {name for stage in stages for name in stage.era.encodings}
    sent = {(name, column.type) for stage in stages for name, column in stage.sent.items()}
    foretold = {
        (name, (stage.shape.by_name[name].type, stage.era.encodings.get(name)))
        for stage in stages
        for name in spelled & stage.shape.by_name.keys()
    }
    counts = (Counter(name for name, _ in forms) for forms in (sent, foretold))
    renamed = {name for stage in stages for name in stage.era.renames.values()}
    return renamed | {name for of in counts for name, count in of.items() if count > 1}


def _sent(state: TableState, era: Era) -> dict[str, Column]:
    views = (view for route, view in era.views.items() if route.knows.encoded)
    if (view := next(views, None)) is None:
        return {}
    shape = state.shapes[era.shape or ""]
    rows = respelled(state.shapes[view], shape).by_name
    absent = (c for c in shape.columns if c.name not in rows and c.logged and may_be_left_out(c))
    return rows | {c.name: c.but(type=_LEFT_OUT) for c in absent if c.name not in state.unsent}
