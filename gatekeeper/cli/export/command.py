"""`export`, `plan` and `apply`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gatekeeper.cli.export.ending import reported
from gatekeeper.cli.export.options import (
    AllowGrowth,
    AllowShrink,
    FullRefresh,
    Name,
    NoWait,
    OneTable,
    SetAside,
    Timeout,
    start,
)
from gatekeeper.cli.options import ConfigFile, Json
from gatekeeper.cli.output import styled
from gatekeeper.model.errors import InputError

if TYPE_CHECKING:
    from gatekeeper.config.sections import Config
    from gatekeeper.export.definition import Definition
    from gatekeeper.export.manifest import Manifest, Plan
    from gatekeeper.export.options import Options


def export(
    name: Name,
    table: OneTable = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with an unfinished run, if there is one.")
    ] = False,
    full_refresh: FullRefresh = False,
    no_wait: NoWait = False,
    timeout: Timeout = None,
    allow_shrink: AllowShrink = False,
    allow_growth: AllowGrowth = False,
    set_aside: SetAside = None,
    config: ConfigFile = None,
    json: Json = False,
) -> None:
    """Export a table, database, query or topic, committing only rows of an admitted shape."""
    with reported(json, export=name) as report:
        settings = start(config)
        from gatekeeper.export.options import Options
        from gatekeeper.export.run import run
        from gatekeeper.operations.exports.tables import named

        definition = named(settings, name, table)
        options = Options(
            resume=resume,
            full_refresh=full_refresh,
            wait=not no_wait,
            timeout=timeout,
            allow_shrink=allow_shrink,
            allow_growth=allow_growth,
            set_aside=frozenset(set_aside or ()),
        )
        if definition.settings.by_pattern:
            _run_all(settings, definition, table, options, report, json=json)
        else:
            work = partial(run, definition, options=options)
            _run_one(settings, definition, work, report, json=json, waits=options.wait)


def plan(
    name: Name,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Where to write the plan.")
    ],
    full_refresh: FullRefresh = False,
    config: ConfigFile = None,
    json: Json = False,
) -> None:
    """Cut an export into chunks, for `apply` to run later."""
    with reported(json, export=name) as report:
        settings = start(config)
        from gatekeeper.export.run import plan_export

        _of_one_table(settings, name)
        made = plan_export(settings, name, full_refresh=full_refresh)
        try:
            output.write_text(made.model_dump_json(indent=1) + "\n", encoding="utf-8")
        except OSError as error:
            raise InputError(f"{output}: {error.strerror}") from error
        report |= {"chunks": made.chunks, "file": output}
        if not json:
            typer.echo(styled(f"{name}: a plan of {made.chunks} chunks is in {output}"))


def apply(
    file: Annotated[Path, typer.Argument(help="What `plan` wrote.")],
    no_wait: NoWait = False,
    timeout: Timeout = None,
    allow_shrink: AllowShrink = False,
    allow_growth: AllowGrowth = False,
    set_aside: SetAside = None,
    config: ConfigFile = None,
    json: Json = False,
) -> None:
    """Run a plan, checking for drift first. An unfinished run of it is resumed."""
    with reported(json) as report:
        settings, made = start(config), _read_plan(file)
        from gatekeeper.export.run import apply_plan

        report["export"] = made.export
        work = partial(
            apply_plan,
            settings,
            made,
            wait=not no_wait,
            timeout=timeout,
            allow_shrink=allow_shrink,
            allow_growth=allow_growth,
            set_aside=frozenset(set_aside or ()),
        )
        definition = _of_one_table(settings, made.export)
        _run_one(settings, definition, work, report, json=json, waits=not no_wait)


def _run_one(
    config: "Config",
    definition: "Definition",
    work: "Callable[..., Manifest]",
    report: dict[str, object],
    *,
    json: bool,
    waits: bool,
) -> None:
    from gatekeeper.cli.export.display import Display
    from gatekeeper.cli.export.summary import show_run, totals
    from gatekeeper.gate.gate import Gate

    with Display(definition, report, waits=waits) as display, Gate(config, definition.name) as gate:
        manifest = work(gate, on_progress=partial(display.show, definition))
    report |= totals(display.rows, manifest)
    if not json:
        show_run(definition, display.rows, display.seconds, manifest, display.found)


def _run_all(
    config: "Config",
    pattern: "Definition",
    only: str | None,
    options: "Options",
    report: dict[str, object],
    *,
    json: bool,
) -> None:
    from gatekeeper.cli.export.display import Display
    from gatekeeper.cli.export.summary import of_tables, show_tables
    from gatekeeper.gate.gate import Gate
    from gatekeeper.operations.exports.tables import database_of
    from gatekeeper.operations.exports.whole import WholeRun

    display, whole = Display(pattern, report, waits=options.wait), None
    try:
        with (
            display,
            database_of(config, pattern, only) as database,
            Gate(config, pattern.name) as gate,
        ):
            whole = WholeRun(database, gate, options, display.show)
            display.count(whole.outcomes, len(database.family.members))
            if not only:
                whole.report_gone()
            whole.run()
    finally:  # A run that is stopped still tells of the tables that had ended.
        if whole and whole.outcomes:
            outcomes = [whole.outcomes[table] for table in sorted(whole.outcomes)]
            report |= of_tables(outcomes)
            if not json:
                show_tables(pattern, outcomes, display.seconds)


def _of_one_table(config: "Config", name: str) -> "Definition":
    from gatekeeper.export.definition import Definition

    definition = Definition.of(config, name)
    if definition.settings.by_pattern:
        raise InputError(
            f"a plan is of one table, and {name} reads a pattern. "
            f"Run: {definition.command('export')}"
        )
    return definition


def _read_plan(file: Path) -> "Plan":
    from pydantic import ValidationError

    from gatekeeper.contracts.sources import read_text
    from gatekeeper.export.manifest import Plan

    try:
        return Plan.model_validate_json(read_text(file))
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join([*map(str, first["loc"][:1]), first["msg"]])
        raise InputError(f"{file} is not a plan ({cause})") from None
