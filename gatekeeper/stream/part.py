"""One long-running part of the worker: the scanner, the decider, the HTTP server."""

import threading
from typing import Protocol


class Part(Protocol):
    name: str

    def run(self, stop: threading.Event) -> None:
        """Blocks, on a thread of its own, until `stop` is set. Raising ends the whole worker."""

    def unready(self) -> str | None:
        """Why it is not doing its job right now, such as a broker that does not answer."""

    def stuck(self) -> str | None:
        """Why only a restart would help. An outage elsewhere is no such reason."""
