"""`gatekeeper conform`."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gatekeeper.cli.options import ConfigFile, Json, SqlDialect
from gatekeeper.model.errors import InputError
from gatekeeper.model.tables import Dialect, is_named
from gatekeeper.model.terms import Match

if TYPE_CHECKING:
    from gatekeeper.cli.inputs import Lost
    from gatekeeper.config.sections import Config
    from gatekeeper.model.columns import ColumnSet


def conform(
    producer: Annotated[str, typer.Argument(help=".avsc, .sql, .json, module:Class or Parquet.")],
    contract: Annotated[str, typer.Argument(help="The same but Parquet, or a consumer.")],
    match: Annotated[
        Match | None,
        typer.Option(case_sensitive=False, help="By default the consumer's, else readable."),
    ] = None,
    table: Annotated[
        str | None, typer.Option(help="Which table, where a file has several.")
    ] = None,
    dialect: SqlDialect = None,
    as_json: Json = False,
    config_file: ConfigFile = None,
) -> None:
    """Does a producer's shape satisfy a contract?"""
    from gatekeeper.cli.output import emit_json, show_findings, styled
    from gatekeeper.config.loading import load_config
    from gatekeeper.config.rulebook import table_contract
    from gatekeeper.contracts.contract import Contract
    from gatekeeper.contracts.sources import load_shape
    from gatekeeper.policy import contracts

    config = load_config(config_file)
    tables: Sequence[str] = [table] if table else []
    if consumer := config.consumers.get(contract):
        own = next((each for each in consumer.tables if table and _may_name(each, table)), None)
        wanted = table_contract(config, contract, own or consumer.tables[0])
        match = match or consumer.match
        tables = tables or consumer.tables
        if wanted is None:
            raise InputError(f"the consumer {contract} declares no contract")
    elif Path(contract).suffix.lower() == ".avsc":
        wanted = load_shape(contract)
    elif config.consumers and not set(contract) & set(".:") and not Path(contract).exists():
        (nearest,) = get_close_matches(contract, config.consumers, n=1, cutoff=0)
        raise InputError(f"{contract}: no such file or consumer; the nearest consumer is {nearest}")
    else:
        wanted = _only(contract, _shapes(contract, tables, dialect, config))
    match = match or Match.READABLE
    if _is_parquet(producer):
        findings = Contract(wanted, match).check(producer).findings
    else:
        shapes = _shapes(producer, tables, dialect, config)
        if consumer and not table and len(shapes) > 1 and not consumer.only_table:
            findings = tuple(
                finding.but(message=f"{id_}: {finding.message}")
                for id_, shape in shapes.items()
                for finding in contracts.conform(_followed(producer, shape), wanted, match)
            )
        else:
            findings = contracts.conform(_only(producer, shapes), wanted, match)
    if as_json:
        emit_json({"ok": not findings, "findings": findings})
    else:
        answer = "does not conform" if findings else "conforms"
        colour = "red" if findings else "green"
        typer.echo(styled(f"{producer} {answer} to {contract} ({match})", colour, bold=True))
        show_findings(findings)
    raise typer.Exit(1 if findings else 0)


def _is_parquet(name: str) -> bool:
    """A directory with SQL in it is one of migrations."""
    path = Path(name)
    if path.is_dir():
        return any(path.rglob("*.parquet")) and not any(path.rglob("*.sql"))
    return path.suffix.lower() == ".parquet"


def _shapes(
    name: str, entries: Sequence[str], dialect: Dialect | None, config: "Config"
) -> "dict[str, ColumnSet | Lost]":
    """The file's tables that these ids and patterns name, or all if there is none."""
    from gatekeeper.check.scope import Scope
    from gatekeeper.cli.inputs import is_schema, read_tables

    tables = read_tables([name], config, dialect, Scope())
    chosen: dict[str, ColumnSet | Lost] = {
        id_: shape
        for id_, shape in tables.items()
        if not entries or is_schema(name) or any(_may_name(entry, id_) for entry in entries)
    }
    if entries and not chosen:
        held = ", ".join(tables) or "no table"
        raise InputError(f"{name}: {' or '.join(entries[:3])} is not there; it holds {held}")
    return chosen


def _may_name(entry: str, table: str) -> bool:
    """Either may lack its first parts."""
    parts = min(entry.count("."), table.count(".")) + 1
    ours, theirs = (".".join(each.split(".")[-parts:]) for each in (entry, table))
    return is_named(table, [entry]) or is_named(theirs, [ours]) or _spans(ours, theirs)


def _spans(entry: str, table: str) -> bool:
    """The `*` of `shard_*.orders` covers a schema too, so it may name `public.orders`."""
    place, _, name = entry.rpartition(".")
    return (
        place.endswith("*") and table.startswith(("public.", "dbo.")) and table.endswith(f".{name}")
    )


def _only(name: str, shapes: "dict[str, ColumnSet | Lost]") -> "ColumnSet":
    if len(shapes) != 1:
        found = ", ".join(shapes) or "no table"
        raise InputError(f"{name}: expected one table and found {found}; choose with --table")
    return _followed(name, *shapes.values())


def _followed(name: str, shape: "ColumnSet | Lost") -> "ColumnSet":
    from gatekeeper.cli.inputs import Lost

    if isinstance(shape, Lost):
        raise InputError(f"{name}: {shape.cause}")
    return shape
