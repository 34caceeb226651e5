"""The command line's entry point."""

import atexit
import gc
import sys

from gatekeeper.model.errors import GatekeeperError


def main() -> None:
    # Looking for cycles among the modules, as they load and again at exit, is a fifth of a `check`.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    from gatekeeper.cli.app import app

    try:
        app()
    except GatekeeperError as error:
        sys.stderr.write(f"error: {error}\n")
        raise SystemExit(error.exit_status) from None
