"""What `validate` finds where `inside`, the contracts and the tables do not fit each other."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase

from gatekeeper.config.rulebook import table_contract
from gatekeeper.config.sections import Config
from gatekeeper.model.columns import Column
from gatekeeper.model.errors import InputError
from gatekeeper.model.findings import Finding, Rule, Severity
from gatekeeper.model.tables import TableId
from gatekeeper.model.types import Choice, Decimal, Float, Int, Plain, Sized, Temporal, Type
from gatekeeper.operations.approvals import some
from gatekeeper.operations.checks import Check, passed


def check_named(
    pattern: str, names: Sequence[str], tables: Mapping[TableId, Sequence[Column]]
) -> Check:
    """A name need only be in some of a pattern's tables. With none known, nothing can be told."""
    matched = {table: columns for table, columns in tables.items() if fnmatchcase(table, pattern)}
    if not matched:
        return passed("no known table matches it yet")
    if problems := [problem for name in names for problem in _problems(name, matched)]:
        raise InputError("; ".join(problems))
    return passed(some(names))


def stray_paths(config: Config, consumer: str) -> Iterator[Finding]:
    """Only notices, since a column's own name may have a dot in it."""
    for entry in config.consumers[consumer].tables:
        contract = table_contract(config, consumer, entry)
        for name in contract.by_name if contract else ():
            if "." in name or name.endswith("[]"):
                yield Finding(
                    rule=Rule.CONTENTS_UNJUDGED,
                    severity=Severity.NOTICE,
                    column=name,
                    consumer=consumer,
                    message=f"{name} is read as the name of a column of {entry}",
                    hint="If it is a path, name its column under the table's `inside`.",
                )


def _problems(name: str, tables: Mapping[TableId, Sequence[Column]]) -> Iterator[str]:
    found = {
        table: column
        for table, columns in tables.items()
        for column in columns
        if column.name.casefold() == name.casefold()
    }
    if not found:
        others = {column.name for columns in tables.values() for column in columns}
        nearest = "".join(f" (the nearest is {n})" for n in get_close_matches(name, others, n=1))
        yield f"{name} is no column of {some([*tables])}{nearest}"
    elif unfit := [table for table, column in found.items() if not _may_hold_json(column.type)]:
        yield f"{name} is {found[unfit[0]].type} in {some(unfit)}, which holds no documents"


def _may_hold_json(of: Type | None) -> bool:
    match of:
        case Plain(name):
            return name == "json"
        case Sized(kind):
            return kind != "bits"
    return not isinstance(of, Int | Float | Decimal | Temporal | Choice)
