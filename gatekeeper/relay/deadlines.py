"""A time limit for calls into drivers that keep none."""

from collections.abc import Callable
from typing import TypeVar

from gatekeeper.databases.watchdog import in_background
from gatekeeper.model.errors import Unavailable

_T = TypeVar("_T")


def in_time(call: Callable[[], _T], seconds: float, who: str) -> _T:
    """A call that is late goes on, unheard. On a pool's thread it would also hang the exit."""
    try:
        return in_background(call, who).result(seconds)
    except TimeoutError:
        raise Unavailable(f"{who} did not answer in {seconds:g} s") from None
