"""Kills an export before each of its file operations in turn, and then resumes it.

Run as a program, so that it can fork with everything imported and no thread running. Each round
works in `<home>/<n>`, a copy of `<home>/start`.
"""

import itertools
import os
import shutil
import signal
import sys
import traceback
from pathlib import Path

from gatekeeper.config.loading import load_config
from gatekeeper.export.run import run_export
from gatekeeper.gate.gate import Gate


def export(folder, *, resume, kill_at=0):
    """The exit status of a child that runs the export."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    operations = itertools.count(1)

    def kill(event, arguments):
        moves = event in ("os.rename", "os.remove") and Path(arguments[0]).exists()
        changes = moves or (event == "open" and arguments[1] == "w")
        if changes and next(operations) == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        os.chdir(folder)
        sys.addaudithook(kill)
        with Gate(CONFIG, "orders") as gate:
            run_export(CONFIG, "orders", gate, resume=resume, wait=False)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    home = Path(sys.argv[1])
    CONFIG = load_config(home / "start" / "gatekeeper.yaml")
    # A first run in this process imports and builds what each child would otherwise have to.
    os.chdir(shutil.copytree(home / "start", home / "whole"))
    with Gate(CONFIG, "orders") as warm:
        run_export(CONFIG, "orders", warm)
    for point in itertools.count(1):
        copy = shutil.copytree(home / "start", home / str(point))
        if (status := export(copy, resume=False, kill_at=point)) != -signal.SIGKILL:
            sys.exit(status)
        shutil.copytree(copy / "out", copy / "killed")
        if status := export(copy, resume=True):
            sys.exit(status)
