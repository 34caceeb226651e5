"""The command line's entry point."""

import atexit
import gc
import os
import sys

from gatekeeper.model.errors import GatekeeperError

_LOADS_ARROW = ("export", "apply", "verify")
_SERVES = ("serve", "relay")

GC_THRESHOLD = 50_000
"""Well above a batch of records. At Python's 700, a batch is searched for cycles again and again
while it is fetched, which doubles the cost of fetching."""


def main() -> None:
    command = sys.argv[1] if sys.argv[1:] else None
    if command in _LOADS_ARROW:
        # Arrow imports numpy, whose idle threads would spin for a tenth of a second.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Looking for cycles among the modules, as they load and again at exit, is a fifth of a
    # `check`. So this cannot wait for the command to be parsed.
    gc.set_threshold(500_000 if command == "check" else GC_THRESHOLD)
    atexit.register(gc.freeze)
    # To look for plugins, pydantic would read the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    try:
        _run(command)
    except SystemExit as end:
        if command in _SERVES and isinstance(end.code, int):
            # In an outage some Kafka clients outlive the stop, and go on connecting. The C
            # library's exit would free OpenSSL under them, and the process would end in SIGSEGV.
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(end.code)
        raise


def _run(command: str | None) -> None:
    from gatekeeper.cli.commands import application

    try:
        application(command)()
    except GatekeeperError as error:
        sys.stderr.write(f"error: {error}\n")
        raise SystemExit(error.exit_status) from None
