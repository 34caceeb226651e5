"""Runs the worker's parts together: when one fails, all stop."""

import threading
import time
from collections.abc import Sequence
from typing import Self

from gatekeeper.model.errors import Unavailable
from gatekeeper.stream.part import Part

STOP_TIMEOUT = 20.0
"""Seconds that the parts get to finish, inside Kubernetes' default grace period."""


class Worker:
    """Entering starts the parts. Leaving stops them, and raises the first failure among them."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = parts
        self.stop = threading.Event()
        self._failures: list[BaseException] = []
        self._threads = [
            threading.Thread(target=self._run, args=(part,), name=part.name, daemon=True)
            for part in parts
        ]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop.set()
        deadline = time.monotonic() + STOP_TIMEOUT
        for thread in self._threads:
            thread.join(deadline - time.monotonic())
        if self._failures:
            raise self._failures[0]

    def wait_until_ready(self, timeout: float = 60) -> None:
        deadline = time.monotonic() + timeout
        while reasons := [f"{p.name}: {why}" for p in self.parts if (why := p.unready())]:
            if self.stop.wait(0.05) or time.monotonic() > deadline:
                raise Unavailable(f"the worker is not ready ({'; '.join(reasons)})")

    def _run(self, part: Part) -> None:
        try:
            part.run(self.stop)
        except BaseException as failure:
            self._failures.append(failure)
        finally:
            self.stop.set()
