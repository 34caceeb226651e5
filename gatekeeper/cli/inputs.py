"""Turns the files and `module:Class` names on a command line into the engine's inputs."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gatekeeper.check.placing import infer_scopes
from gatekeeper.check.rehearsal import Input, Recorded, Rehearsal, recorded_tables
from gatekeeper.check.scope import Scope, SqlText
from gatekeeper.cli.migrations import likely_dialect, listing, read_sql
from gatekeeper.config.sections import Config
from gatekeeper.contracts.sources import blaming, load_model, names_a_model, read_avro
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.errors import InputError
from gatekeeper.model.findings import Rule
from gatekeeper.model.tables import Dialect, TableId
from gatekeeper.model.terms import Level, Terms
from gatekeeper.policy.rulebook import Rulebook
from gatekeeper.schemas.avro.graph import Named, Schema


class Lost(NamedTuple):
    """A table whose shape could not be followed."""

    cause: str


def expanded(names: Sequence[str]) -> list[str]:
    """With each directory replaced by its files."""
    return [
        str(f) for name in names for f in (listing(Path(name)) if Path(name).is_dir() else [name])
    ]


def is_schema(name: str) -> bool:
    """Whether it gives one whole shape, and not events."""
    return names_a_model(name) or name.lower().endswith(".avsc")


def read_events(names: Sequence[str], config: Config) -> list[list[Input]]:
    """What each `.sql`, `.json` or `.jsonl` file holds."""
    for name in names:
        if not name.lower().endswith((".sql", ".json", ".jsonl", ".ndjson")):
            raise InputError(f"{name}: expected .sql, .avsc, .json, .jsonl or module:Class")
    held: dict[str, list[Input]] = {name: [] for name in names}
    if recorded := [name for name in names if not name.lower().endswith(".sql")]:
        from gatekeeper.cli.records import located

        spelled = {str(Path(name)): name for name in recorded}
        for place, observation in located(map(Path, dict.fromkeys(recorded)), config):
            file, _, line = place.rpartition(":")
            held[spelled[file]].append(Recorded(file, int(line), observation))
    return [held[name] if name in recorded else [read_sql(Path(name))] for name in names]


def dialect_of(
    stated: Dialect | None, inputs: Sequence[Input], known: Sequence[str] = ()
) -> Dialect:
    """Where the SQL itself does not tell, a `public` or `dbo` in the known ids may."""
    sql = "\n".join(each.text for each in inputs if isinstance(each, SqlText))
    return (
        stated
        or likely_dialect(sql)
        or likely_dialect(" ".join([*known, *recorded_tables(inputs)]))
        or Dialect.MYSQL
    )


def schema_name(name: str, schema: Schema) -> TableId:
    """Debezium calls its records `<table>.Envelope` and `<table>.Value`."""
    if not isinstance(schema, Named):
        return TableId(Path(name).stem)
    return TableId(schema.full_name.removesuffix(".Envelope").removesuffix(".Value"))


def read_tables(
    names: Sequence[str], config: Config, dialect: Dialect | None, scope: Scope
) -> dict[TableId, ColumnSet | Lost]:
    """Every table that is left after reading the files in order."""
    names = expanded(names)
    events = [
        each
        for file in read_events([n for n in names if not is_schema(n)], config)
        for each in file
    ]
    tables = dict(_folded(events, dialect_of(dialect, events), scope, config))
    for name in filter(is_schema, names):
        if names_a_model(name):
            tables[TableId(name.replace(":", "."))] = load_model(name)
        else:
            from gatekeeper.check.avro import row_shape

            schema = read_avro(Path(name))
            with blaming(name):
                tables[schema_name(name, schema)] = row_shape(schema)
    return tables


def _folded(
    events: Sequence[Input], dialect: Dialect, scope: Scope, config: Config
) -> Iterator[tuple[TableId, ColumnSet | Lost]]:
    # A file's tables are all shown; only a stream has the helpers of an online schema change.
    streamed = any(isinstance(each, Recorded) for each in events)
    helpers = config.policy.helper_tables if streamed else ()
    rulebook = Rulebook(
        defaults=Terms(level=Level.NONE), helper_tables=helpers, lower_case=config.lower_case
    )
    scripts = [each for each in events if isinstance(each, SqlText)]
    scope, *_ = infer_scopes(scripts, dialect, rulebook, recorded_tables(events), scope)
    rehearsal = Rehearsal(rulebook, dialect, scope, partitions_apart=True)
    for each in events:
        rehearsal.recall(each)
    rehearsal.ledger.expire()
    for verdict in filter(None, map(rehearsal.ledger.verdict, rehearsal.ledger.tables())):
        if verdict.columns is not None:
            yield verdict.table, ColumnSet(columns=verdict.columns, key=verdict.key)
        elif causes := [f.message for f in verdict.findings if f.rule is Rule.SHAPE_UNKNOWN]:
            yield verdict.table, Lost(causes[0])
