"""Runs an export in a process that is killed at a chosen step of its work on the destination."""

import itertools
import multiprocessing
import os
import signal
import sys
import threading
from contextlib import suppress

from gatekeeper.config.sections import Config
from gatekeeper.export.run import run_export
from gatekeeper.gate.gate import Gate
from gatekeeper.model.errors import Held

# Its children start with everything imported, and with none of the test's threads or sockets.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [__name__, "gatekeeper.export.sinks.iceberg.sink", "gatekeeper.export.sinks.sql.sink"]
)


def killed(settings, name, step):
    """Whether the run came as far as that step, which is a call of a function of a sink."""
    child = _FORKS.Process(target=_run, args=(settings, name, step))
    child.start()
    child.join()
    assert child.exitcode in (0, -signal.SIGKILL)
    return child.exitcode != 0


def _run(settings, name, step):
    steps = itertools.count(1)

    def count(frame, *_):
        if "/export/sinks/" in frame.f_code.co_filename and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    config = Config.model_validate(settings)
    with Gate(config, name) as gate, suppress(Held):
        threading.settrace(count)
        sys.settrace(count)
        run_export(config, name, gate, wait=False)
