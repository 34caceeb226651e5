"""`export`, `plan` and `apply`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import ValidationError

from gatekeeper.cli.options import ConfigFile, Json
from gatekeeper.model.errors import InputError

if TYPE_CHECKING:
    from gatekeeper.export.manifest import Plan

Name = Annotated[str, typer.Argument(help="An entry of the config's `exports`.")]
FullRefresh = Annotated[
    bool, typer.Option("--full-refresh", help="Read every row again, and set a new watermark.")
]
NoWait = Annotated[
    bool, typer.Option("--no-wait", help="Exit 1 if the table is held, instead of waiting.")
]


def export(
    name: Name,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with an unfinished run, if there is one.")
    ] = False,
    full_refresh: FullRefresh = False,
    no_wait: NoWait = False,
    config: ConfigFile = None,
    json: Json = False,
) -> None:
    """Export a table, query or topic in chunks, committing only rows of an admitted shape."""
    from gatekeeper.cli.export_display import ExportDisplay
    from gatekeeper.cli.logs import configure_logs
    from gatekeeper.config.loading import load_config
    from gatekeeper.export.definition import Definition
    from gatekeeper.export.run import run_export
    from gatekeeper.gate.gate import Gate

    configure_logs(logging.WARNING)
    settings = load_config(config)
    with (
        ExportDisplay(Definition.of(settings, name), json) as display,
        Gate(settings, name) as gate,
    ):
        manifest = run_export(
            settings,
            name,
            gate,
            resume=resume,
            full_refresh=full_refresh,
            wait=not no_wait,
            on_progress=display.show,
        )
    display.finished(manifest)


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
    from gatekeeper.cli.logs import configure_logs
    from gatekeeper.cli.output import emit_json, styled
    from gatekeeper.config.loading import load_config
    from gatekeeper.export.run import plan_export

    configure_logs(logging.WARNING)
    made = plan_export(load_config(config), name, full_refresh=full_refresh)
    try:
        output.write_text(made.model_dump_json(indent=1) + "\n", encoding="utf-8")
    except OSError as error:
        raise InputError(f"{output}: {error.strerror}") from error
    if json:
        emit_json({"export": name, "chunks": made.chunks, "file": output})
    else:
        typer.echo(styled(f"{name}: a plan of {made.chunks} chunks is in {output}"))


def apply(
    file: Annotated[Path, typer.Argument(help="What `plan` wrote.")],
    no_wait: NoWait = False,
    config: ConfigFile = None,
    json: Json = False,
) -> None:
    """Run a plan, checking for drift first. An unfinished run of it is resumed."""
    from gatekeeper.cli.export_display import ExportDisplay
    from gatekeeper.cli.logs import configure_logs
    from gatekeeper.config.loading import load_config
    from gatekeeper.export.definition import Definition
    from gatekeeper.export.run import apply_plan
    from gatekeeper.gate.gate import Gate

    configure_logs(logging.WARNING)
    settings, made = load_config(config), _read_plan(file)
    with (
        ExportDisplay(Definition.of(settings, made.export), json) as display,
        Gate(settings, made.export) as gate,
    ):
        manifest = apply_plan(settings, made, gate, wait=not no_wait, on_progress=display.show)
    display.finished(manifest)


def _read_plan(file: Path) -> "Plan":
    from gatekeeper.export.manifest import Plan

    try:
        return Plan.model_validate_json(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from error
    except UnicodeError:
        raise InputError(f"{file} is not UTF-8 text") from None
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join([*map(str, first["loc"][:1]), first["msg"]])
        raise InputError(f"{file} is not a plan ({cause})") from None
