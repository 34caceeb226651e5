"""`gatekeeper check`."""

from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gatekeeper.cli.options import ConfigFile, Database, Json, Source, SqlDialect
from gatekeeper.model.errors import InputError
from gatekeeper.model.terms import Level


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    GITHUB = "github"


def check(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="OLD... NEW", help=".sql, .avsc, .json, a directory or module:Class."
        ),
    ],
    dialect: SqlDialect = None,
    level: Annotated[
        Level | None,
        typer.Option(case_sensitive=False, metavar="L", help="Overrides the config's Avro level."),
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Judge all the files on the gatekeeper's baselines.")
    ] = False,
    changed: Annotated[
        bool,
        typer.Option("--changed", help="Judge these migrations on the earlier ones beside them."),
    ] = False,
    source: Source = None,
    database: Database = None,
    schema: Annotated[
        str | None, typer.Option(help="The PostgreSQL schema that it runs in, or a pattern.")
    ] = None,
    table: Annotated[str | None, typer.Option(help="The table of .avsc files or classes.")] = None,
    references: Annotated[
        list[Path] | None,
        typer.Option("--reference", metavar="FILE", help="An .avsc that defines a name they use."),
    ] = None,
    output: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="github adds annotations.")
    ] = Format.TEXT,
    as_json: Json = False,
    config_file: ConfigFile = None,
) -> None:
    """Judge the last file against the ones before it. SQL is folded on top, as a migration."""
    from gatekeeper.check import rehearsal as engine
    from gatekeeper.cli.check import display, notes
    from gatekeeper.cli.check import inputs as check_inputs
    from gatekeeper.cli.inputs import dialect_of, is_schema, read_events
    from gatekeeper.cli.output import emit_json
    from gatekeeper.config.loading import load_config
    from gatekeeper.config.rulebook import rulebook
    from gatekeeper.policy.rulebook import Override

    config = load_config(config_file)
    book = rulebook(config).as_of(datetime.now(UTC))
    book = book.but(overrides=(*book.overrides, Override(pattern="*", level=level)))
    output = Format.JSON if as_json else output
    try:
        old, new = check_inputs.old_and_new(files, live=live, changed=changed)
        verdicts = check_inputs.live_verdicts(config) if live else []
        empty: list[tuple[str, str]] = []
        if any(map(is_schema, (*old, *new))):
            versions = [*old, *new]
            report = check_inputs.check_schemas(book, versions, references or [], table, verdicts)
        else:
            held = read_events([*old, *new], config)
            before = [each for file in held[: len(old)] for each in file]
            after = [each for file in held[len(old) :] for each in file]
            after = check_inputs.with_unchanged(after, files) if changed and not live else after
            known = [*book.consumers, *book.families, *(verdict.table for verdict in verdicts)]
            dialect = dialect_of(dialect, [*before, *after], known)
            empty += notes.empty_files([*old, *new], held, dialect)
            report = engine.check(
                book,
                before,
                after,
                dialect,
                live=verdicts,
                source=source,
                database=database,
                schema=schema,
            )
            tables = [each.table for each in report.tables] + [each.table for each in verdicts]
            for warning in notes.skipped(before, after, dialect, tables):
                display.warn(*warning, github=output is Format.GITHUB)
    except InputError as error:
        if output is Format.GITHUB:
            display.annotate_error(error)
        raise
    remarks = [f"{file}: {why}" for file, why in empty]
    remarks += [*notes.held_on_the_way(report), *notes.in_another_case(report, book)]
    remarks += notes.texts_without_default(report, dialect)
    guessed = not (live or table or (source and database))
    if guessed:
        remarks += notes.unplaced(report, book)
    remarks += notes.approvals_elsewhere(report, book)
    if idle := notes.idle_relays(report, book):
        way = "; if they should, give --source and --database, or --table" if guessed else ""
        remarks.append(f"the topics of relay {', '.join(idle)} match none of these tables{way}")
    for note in remarks:
        typer.echo(f"note: {note}", err=True)
    if output is Format.JSON:
        emit_json(report.but(notes=remarks))
    elif output is Format.GITHUB:
        for file, why in empty:
            display.warn(file, 1, why, github=True)
        display.annotate(report)
    else:
        display.show(report, dialect)
    raise typer.Exit(0 if report.ok else 1)
