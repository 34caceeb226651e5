"""Works out what `check` is to compare with what."""

import re
from collections.abc import Sequence
from pathlib import Path

from gatekeeper.check.approving import Drafter, concluded
from gatekeeper.check.placing import completions
from gatekeeper.check.rehearsal import Input
from gatekeeper.check.report import CheckReport, PlacedFinding
from gatekeeper.check.scope import Scope, SqlText
from gatekeeper.cli.inputs import expanded, is_schema, schema_name
from gatekeeper.cli.migrations import is_flyways, is_undo, listing, location
from gatekeeper.config.sections import Config
from gatekeeper.contracts.sources import (
    blaming,
    line_of,
    load_model,
    names_a_model,
    read_avro,
    read_text,
)
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.errors import InputError
from gatekeeper.model.findings import Finding
from gatekeeper.model.tables import TableId
from gatekeeper.model.verdicts import Verdict
from gatekeeper.policy.rulebook import Rulebook


def old_and_new(files: list[str], *, live: bool, changed: bool) -> tuple[list[str], list[str]]:
    """The last argument is new; where the only one is a directory, its last migration is."""
    if live:
        return [], [name for name in expanded(files) if not (changed and is_undo(Path(name)))]
    if changed:
        return _around([Path(name) for name in files])
    if len(files) > 1:
        return expanded(files[:-1]), expanded(files[-1:])
    names = expanded(files)
    # Flyway's repeatable scripts run last, and must not turn the newest migration into history.
    last = max((n for n, name in enumerate(names) if Path(name).name[:3] != "R__"), default=0)
    return names[:last], names[last:]


def _around(changed: list[Path]) -> tuple[list[str], list[str]]:
    """A change to one migration changes what every later one does, so those are new too."""
    if missing := [path for path in changed if not path.is_file()]:
        raise InputError(f"{missing[0]}: no such file")
    changed = [path for path in changed if not is_undo(path)]
    # A callback such as `afterMigrate.sql` belongs with the migration beside it.
    flyways = {path.parent: location(path) for path in changed if is_flyways(path)}
    roots = {flyways.get(path.parent) or location(path) for path in changed}
    if len(roots) > 1:
        places = " and ".join(sorted(map(str, roots)))
        raise InputError(f"--changed takes one directory's files, and these are in {places}")
    files = [path for root in roots for path in listing(root)]
    if flyways:
        # Other folders of the location may hold seeds and dumps, which Flyway does not run.
        beside = {path.parent for path in changed}
        files = [path for path in files if is_flyways(path) or beside.intersection(path.parents)]
    if strays := set(changed) - set(files):
        raise InputError(f"{min(strays)}: not a .sql or .avsc migration")
    first = min(map(files.index, changed), default=0)
    return [*map(str, files[:first])], [*map(str, files[first:])]


def with_unchanged(new: Sequence[Input], changed: Sequence[str]) -> list[Input]:
    paths = set(map(Path, changed))
    return [
        each._replace(unchanged=Path(each.name) not in paths) if isinstance(each, SqlText) else each
        for each in new
    ]


def live_verdicts(config: Config) -> list[Verdict]:
    from gatekeeper.verdicts.connect import read_verdicts

    if not (verdicts := read_verdicts(config)):
        raise InputError("--live has nothing to judge against: the gatekeeper knows no table")
    return verdicts


def check_schemas(
    rulebook: Rulebook,
    names: Sequence[str],
    references: Sequence[Path],
    table: str | None,
    live: Sequence[Verdict],
) -> CheckReport:
    """`.avsc` files and classes, as versions of one table."""
    from gatekeeper.check.avro import judge_versions

    if others := [name for name in names if not is_schema(name)]:
        raise InputError(f"{others[0]}: cannot be judged with Avro schemas; use gatekeeper conform")
    if live:
        raise InputError("--live takes SQL or records; hold a schema to a table with conform")
    last = names[-1]
    versions = [
        load_model(name)
        if names_a_model(name)
        else read_avro(Path(name), references, new=name == last)
        for name in names
    ]
    newest = versions[-1]
    named = last.rpartition(":")[2] if isinstance(newest, ColumnSet) else schema_name(last, newest)
    text = None if names_a_model(last) else read_text(Path(last))

    def locate(finding: Finding) -> PlacedFinding:
        line = line_of(text, re.findall(r"\w+", finding.column or "")) if text else None
        return PlacedFinding(**dict(finding), file=last, line=line)

    drafter, book = Drafter([last], rulebook.defaults.today), Scope().narrowed(rulebook)
    judged = {}
    for id_ in completions(TableId(table or named), rulebook):
        whole = table or id_ != named or id_ in rulebook.consumers or id_.count(".") > 1
        with blaming(last):
            result = judge_versions(id_, versions, book.terms(id_), drafter, locate)
        judged[id_ if whole else f"*.{id_}"] = result
    return concluded(judged, drafter, (), rulebook)
