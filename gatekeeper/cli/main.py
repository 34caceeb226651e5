"""The command line's entry point."""

import atexit
import gc
import os
import sys

from gatekeeper.model.errors import GatekeeperError

_LOADS_ARROW = ("export", "apply", "verify")


def main() -> None:
    command = sys.argv[1] if sys.argv[1:] else None
    if command in _LOADS_ARROW:
        # Arrow imports numpy, whose idle threads would spin for a tenth of a second.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if command in ("check", *_LOADS_ARROW):
        # Looking for cycles among the modules, as they load and again at exit, is a fifth of a
        # `check`. So this cannot wait for the command to be parsed.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    from gatekeeper.cli.app import app

    try:
        app()
    except GatekeeperError as error:
        sys.stderr.write(f"error: {error}\n")
        raise SystemExit(error.exit_status) from None
