"""The commands, each loaded only if it is to be run or listed."""

from importlib import import_module

import typer

COMMANDS = {
    "demo": "demo.command",
    "serve": "serve",
    "relay": "relay",
    "check": "check.command",
    "columns": "columns",
    "conform": "conform",
    "status": "status",
    "changes": "changes",
    "wait": "scheduling",
    "history": "history",
    "watch": "history",
    "accept": "operate",
    "admit": "operate",
    "pause": "operate",
    "resume": "operate",
    "forget": "operate",
    "replay": "replay",
    "trigger": "replay",
    "validate": "validate",
    "adopt": "adopt",
    "topics": "topics",
    "recover": "topics",
}
"""The module that has the function of each name. That imports what else it needs when it runs."""

SCHEDULED = {
    "export": "export.command",
    "plan": "export.command",
    "apply": "export.command",
    "verify": "export.verify",
    "watermark": "export.watermark",
}


def application(wanted: str | None = None) -> typer.Typer:
    """With that command alone; or with all, to be listed, if there is none of that name."""
    app = typer.Typer(
        help="Judges schema changes in CDC streams, "
        "and pauses the consumers that they would break.",
        epilog="Exit status: 0 fine; 1 drift blocks; 2 bad usage, input or config; "
        "3 an outside service is unavailable.",
        no_args_is_help=True,
        add_completion=False,
        # A rich traceback would print local variables, credentials among them.
        pretty_exceptions_enable=False,
        # Without one, typer would take a lone command's name for its first argument.
        callback=lambda: None,
    )
    homes = COMMANDS | SCHEDULED
    for name in [wanted] if wanted in homes else homes:
        command = getattr(import_module(f"gatekeeper.cli.{homes[name]}"), name)
        if name in SCHEDULED:
            from gatekeeper.cli.export.ending import Scheduled

            app.command(cls=Scheduled)(command)
        else:
            app.command()(command)
    return app
