"""How a command that a scheduler runs ends: with one JSON object, whatever has ended it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer
from typer.core import TyperCommand

from gatekeeper.cli.output import emit_json
from gatekeeper.model.errors import GatekeeperError

_SIGNALLED = 128
"""A shell's exit status for a signal is this plus its number."""


class Terminated(KeyboardInterrupt):
    """SIGTERM. Whatever releases its locks for SIGINT does so for this too."""


class Scheduled(TyperCommand):
    """Bad usage, too, is told as JSON."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        as_json = "--json" in args  # Parsing empties the list.
        try:
            return super().parse_args(ctx, args)
        except typer.TyperException as error:
            if as_json:
                emit_json({"ok": False, "status": 2, "reason": error.format_message()})
            raise


@contextmanager
def reported(as_json: bool, **known: object) -> Iterator[dict[str, object]]:
    """Gives the report to fill in. Its `status`, if one is set, becomes the exit status."""
    report: dict[str, Any] = {"ok": True, "status": 0, **known}
    try:
        with _terminable():
            yield report
    except KeyboardInterrupt as interrupt:
        cause = signal.SIGTERM if isinstance(interrupt, Terminated) else signal.SIGINT
        report |= {"status": _SIGNALLED + cause, "reason": f"stopped by {cause.name}"}
        typer.echo(f"error: {report['reason']}", err=True)
    except GatekeeperError as error:
        report |= {"status": error.exit_status, "reason": str(error)}
        raise
    except Exception as error:
        # Its message may quote a row.
        report |= {"status": 1, "reason": f"an unexpected {type(error).__name__}"}
        raise
    finally:
        if as_json:
            emit_json(report | {"ok": not report["status"]})
    raise typer.Exit(report["status"])


@contextmanager
def _terminable() -> Iterator[None]:
    def terminate(*_: object) -> None:
        # A second one, as from a wrapper that also signals its group, would cut the cleanup short.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise Terminated

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
