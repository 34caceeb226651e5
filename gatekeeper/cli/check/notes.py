"""Tells of the terms and statements that a check may have been meant to apply, and did not."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from gatekeeper.check.rehearsal import Input
from gatekeeper.check.report import CheckReport
from gatekeeper.check.scope import Scope, SqlText, survey
from gatekeeper.contracts.sources import read_text
from gatekeeper.ddl.dialects import statements
from gatekeeper.model.findings import Rule
from gatekeeper.model.tables import Dialect, TableId, is_named
from gatekeeper.policy.approvals import naming
from gatekeeper.policy.rulebook import Rulebook

_WILDCARDS = frozenset("*?[]")
_FAILED = "Did the command that wrote it fail?"
_ADDED_LONG = ("added as string", "added as bytes")
_NO_RECORD = re.compile(r"[\s\ufeff\[\]]*")
_PREAMBLE = re.compile(
    r"(?i)SET\s+(?!STATEMENT\b)|SELECT\s+pg_catalog\.set_config\b|\\(?:un)?restrict\b"
)


def empty_files(
    names: Sequence[str], held: Sequence[Sequence[Input]], dialect: Dialect
) -> Iterator[tuple[str, str]]:
    """Each with its note. After an empty dump every table is new, and so any change passes."""
    for name, inputs in dict(zip(names, held, strict=True)).items():
        match inputs:
            case [SqlText(text=sql)] if _says_nothing(sql, dialect):
                yield name, f"the file is empty: it holds no statement. {_FAILED}"
            # Records that show no change give no input either.
            case [] if _NO_RECORD.fullmatch(read_text(Path(name))):
                yield name, f"the file is empty: it holds no record. {_FAILED}"


def _says_nothing(sql: str, dialect: Dialect) -> bool:
    """A dump that fails after it has connected leaves its comments and its settings."""
    return all(_PREAMBLE.match(each.text) for each in statements(sql, dialect))


def held_on_the_way(report: CheckReport) -> Iterator[str]:
    if tables := [table for table in report.tables if table.on_the_way]:
        first, others = tables[0].on_the_way[0], len(tables) - 1
        yield (
            f"{tables[0].table}{f' and {others} more' * bool(others)}: a new table is judged as "
            "these files leave it. If they are run as a migration, and not in one PostgreSQL "
            f"transaction, the worker holds it until an accept: {first.rule} at "
            f"{first.file}:{first.line}"
        )


def texts_without_default(report: CheckReport, dialect: Dialect | None) -> Iterator[str]:
    """Whoever wrote `TextField(default="")` has given a default, and cannot use the usual hint."""
    for table in report.tables if dialect in (Dialect.MYSQL, Dialect.MARIADB) else ():
        failed = {each.column for each in table.findings if each.rule is Rule.LEVEL}
        for each in table.findings:
            if each.column in failed and each.message.endswith(_ADDED_LONG):
                yield (
                    f"{table.table}: {each.column} passes with DEFAULT (''). Django leaves an "
                    'empty default out of the SQL, unless the field has db_default=""'
                )


def unplaced(report: CheckReport, rulebook: Rulebook) -> Iterator[str]:
    """A pattern for a whole source or database cannot reach tables whose ids lack those parts."""
    patterns = [pattern for pattern in _patterns(rulebook) if "." in pattern]
    tables = [each.table for each in report.tables]
    placed = (t in rulebook.consumers or is_named(t, patterns) for t in tables)
    if tables and not any(placed) and (missed := [p for p in patterns if p.endswith(".*")]):
        yield (
            f"the terms of {', '.join(missed)} were not applied; "
            "if these tables are there, give --source and --database, or --table"
        )


def idle_relays(report: CheckReport, rulebook: Rulebook) -> list[str]:
    """Those of whom the report says nothing, which must not pass for their running on."""
    listed = {name for table in report.tables for name in table.consumers}
    return [name for name in rulebook.relays if report.tables and name not in listed]


def in_another_case(report: CheckReport, rulebook: Rulebook) -> Iterator[str]:
    """`Orders` and `orders` can be two tables, so one's terms are not taken for the other's."""
    tables = [each.table for each in report.tables]
    by_name = defaultdict(list)
    for table in tables:
        by_name[table.lower().rpartition(".")[2]].append(table)
    for name in dict.fromkeys([*rulebook.consumers, *_patterns(rulebook)]):
        last = name.lower().rpartition(".")[2]
        candidates = by_name[last] if _WILDCARDS.isdisjoint(last) else tables
        alike = [table for table in candidates if _reaches(name.lower(), table.lower())]
        if alike and not any(_reaches(name, table) for table in alike):
            yield f"the terms of {name} were not applied to {alike[0]}: the letter case differs"


def approvals_elsewhere(report: CheckReport, rulebook: Rulebook) -> Iterator[str]:
    """Those that name what blocks a table, for a table of its name that was not checked."""
    tables = [each.table for each in report.tables]
    for approval in rulebook.approvals:
        entries = [entry for entry in approval.tables if not entry.startswith("*.")]
        if any(is_named(table, approval.tables) for table in tables):
            continue
        names = [entry.rpartition(".")[2].lower() for entry in entries]
        for table in (each for each in report.tables if each.paused):
            alike = is_named(table.table.rpartition(".")[2].lower(), names)
            if alike and naming(table.findings, [approval]):
                yield f"the approval of {approval} is for {entries[0]}, and not for {table.table}"
                break


def skipped(
    old: Sequence[Input], new: Sequence[Input], dialect: Dialect, known: Sequence[TableId]
) -> Iterator[tuple[str, int, str]]:
    """The file, line and warning for each new statement that did nothing for want of its table.

    The database may have that table all the same, from a migration that was not given.
    """
    scripts = [each for each in (*old, *new) if isinstance(each, SqlText)]
    files = {each.name for each in new}
    if not any("EXISTS" in each.text.upper() for each in scripts if each.name in files):
        return
    for file, line, table in dict.fromkeys(survey(scripts, dialect, Scope()).skipped):
        name = table.removeprefix("public.")
        if file in files and not any(f".{id_}".endswith(f".{name}") for id_ in known):
            why = f"skipped, since no table {name} is known here. If the database has one, "
            yield file, line, why + "give the migration that creates it, or use --live"


def _patterns(rulebook: Rulebook) -> list[str]:
    return list(dict.fromkeys([*(o.pattern for o in rulebook.overrides), *rulebook.families]))


def _reaches(name: str, table: str) -> bool:
    """The table's id may lack its source and database, where nothing told them."""
    tail = ".".join(name.split(".")[-1 - table.count(".") :])
    return table == name or fnmatchcase(table, tail)
