"""Judges a table's new shape against its old one, by the rules and by the level."""

from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType

from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.findings import Finding, Rule, Severity
from gatekeeper.model.helpers import is_helper_column
from gatekeeper.model.terms import Level, Terms
from gatekeeper.policy.diff import diff
from gatekeeper.policy.facets import comparable_types
from gatekeeper.policy.levels import Violation, between, distinct
from gatekeeper.schemas.avro.columns import to_avro
from gatekeeper.schemas.avro.graph import Schema, build_schema
from gatekeeper.schemas.avro.names import source_path

_NO_RENAMES: Mapping[str, str] = MappingProxyType({})


def judge(
    old: ColumnSet,
    new: ColumnSet,
    terms: Terms,
    *,
    renames: Mapping[str, str] = _NO_RENAMES,
    earlier: Sequence[ColumnSet] = (),
) -> tuple[Finding, ...]:
    """Every finding: the rules' in column order, then the level's.

    `earlier` holds the baselines before `old`, oldest first, for the transitive levels.
    """
    findings = list(by_rules(old, new, terms, renames))
    if (severity := terms.severity(Rule.LEVEL)) is not Severity.OFF:
        broken = shape_violations(terms.level, new, [_lasting(s, new) for s in (*earlier, old)])
        findings += [violation.finding(terms.level, severity) for violation in broken]
    return tuple(findings)


def by_rules(
    old: ColumnSet, new: ColumnSet, terms: Terms, renames: Mapping[str, str]
) -> Iterator[Finding]:
    for rule, path, message, hint, to in diff(_lasting(old, new), new, renames):
        if (severity := terms.severity(rule)) is not Severity.OFF:
            message, hint = f"{path}: {message}" if path else message, hint or rule.hint
            yield Finding(
                rule=rule, severity=severity, column=path, message=message, hint=hint, to=to
            )


def _lasting(old: ColumnSet, new: ColumnSet) -> ColumnSet:
    """Without the helper columns that have done their work. Nobody reads those."""
    kept = [c for c in old.columns if not is_helper_column(c.name) or c.name in new.by_name]
    return old if len(kept) == len(old.columns) else old.but(columns=kept)


def shape_violations(level: Level, new: ColumnSet, earlier: Sequence[ColumnSet]) -> list[Violation]:
    """The level's answer on the shapes' Avro schemas. `earlier` is oldest first."""
    found: list[Violation] = []
    for age, old in enumerate(reversed(earlier if level.transitive else earlier[-1:]), 1):
        before, after = _differing(old, new)
        # A first default serves the one step that adds its column. It may be gone by now, so it
        # helps neither a transitive level nor the readers of a column that is dropped.
        before = _as_shown(before)
        after = _as_shown(after) if level.transitive else after
        if before or after:
            found += between(level, _schema(after), _schema(before), age)
    return [each._replace(path=source_path(each.path)) for each in distinct(found)]


def _differing(old: ColumnSet, new: ColumnSet) -> tuple[list[Column], list[Column]]:
    """The columns that could fail to resolve, each completed with what the other side knows."""
    before = [column for column in old.columns if column.name not in new.by_name]
    after = []
    for column in new.columns:
        was = old.by_name.get(column.name)
        if was is None:
            after.append(column)
        elif was is not column and (was.type != column.type or was.nullable != column.nullable):
            types = comparable_types(was, column) or (column.type, column.type)
            known = was.nullable is not None and column.nullable is not None
            before.append(Column(name=was.name, type=types[0], nullable=known and was.nullable))
            after.append(Column(name=was.name, type=types[1], nullable=known and column.nullable))
    return before, after


def _as_shown(columns: list[Column]) -> list[Column]:
    return [column.but(backfilled=False) if column.backfilled else column for column in columns]


def _schema(columns: list[Column]) -> Schema:
    return build_schema(to_avro(ColumnSet(columns=tuple(columns)), "row"))
