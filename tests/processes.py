"""The command as a user runs it: in a process of its own, on a config file."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import yaml

from tests.stack.servers import HOST, free_port, wait_until

_HTTP = httpx.Client(limits=httpx.Limits(max_keepalive_connections=0), timeout=60)


def write_config(home, settings):
    path = Path(home) / "gatekeeper.yaml"
    path.write_text(yaml.safe_dump(settings))
    return path


def gatekeeper(home, *arguments, timeout=120):
    """Runs it in `home`, where it finds gatekeeper.yaml."""
    command = [sys.executable, "-m", "gatekeeper", *map(str, arguments)]
    return subprocess.run(command, cwd=home, capture_output=True, text=True, timeout=timeout)


def reported(home, *arguments):
    done = gatekeeper(home, *arguments, "--json")
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout)


class Serving:
    """`gatekeeper serve` on an empty disk. As a context manager, it is ready and then killed."""

    def __init__(self, parent, settings, *arguments, module="gatekeeper"):
        self.home = Path(tempfile.mkdtemp(prefix="worker-", dir=parent))
        address = f"{HOST}:{free_port()}"
        self.url = f"http://{address}"
        write_config(self.home, settings | {"http": settings.get("http", {}) | {"listen": address}})
        self.log = self.home / "worker.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", module, *self._command(address), *arguments],
                cwd=self.home,
                env={**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])},
                stdout=log,
                stderr=log,
            )

    def _command(self, address):
        return ["serve"]

    def metric(self, name):
        lines = _HTTP.get(f"{self.url}/metrics").text.splitlines()
        return next((float(line.split()[-1]) for line in lines if line.startswith(name)), None)

    def ready(self):
        assert self.process.poll() is None, self.log.read_text()[-3000:]
        try:
            return _HTTP.get(f"{self.url}/readyz").is_success
        except httpx.TransportError:
            return False

    def end(self, how=signal.SIGKILL):
        self.process.send_signal(how)
        return self.process.wait(60)

    def __enter__(self):
        try:
            wait_until(self.ready, f"the worker to be ready; see {self.log}")
        except BaseException:
            self.end()
            raise
        return self

    def __exit__(self, failure, *_):
        self.end()
        if failure:
            print(self.log.read_text()[-3000:])


class Relaying(Serving):
    """The same for `gatekeeper relay`, whose first argument is the relay's name."""

    def _command(self, address):
        return ["relay", "--listen", address]
