"""What one connection can learn of another, and do to it. A user may always see their own."""

from collections.abc import Sequence
from typing import Any

from gatekeeper.databases.session import DESERTED_SECONDS
from gatekeeper.databases.sql import SqlSession

UNTIL_DESERTED = f"SET net_write_timeout = {DESERTED_SECONDS}, wait_timeout = {DESERTED_SECONDS}"
"""For when we cannot reach the server to release a lock."""

_PROCESSES = "SELECT id, host FROM information_schema.processlist"
OWN_PROCESS = f"{_PROCESSES} WHERE id = CONNECTION_ID()"
"""After a restart the id is another's, so the client's address and port go with it."""

_WAITING_FOR_CLIENT = "('Sending to client', 'Writing to net')"


def served(session: SqlSession, tag: str) -> bool:
    """Whether the statement with this comment runs or waits for a lock, not for its client."""
    return bool(
        session.rows(
            f"{_PROCESSES} WHERE LOCATE({session.literal(tag)}, info) = 1"
            f" AND COALESCE(state, '') NOT IN {_WAITING_FOR_CLIENT}"
        )
    )


def release(session: SqlSession, tag: str, process: Sequence[tuple[Any, ...]]) -> None:
    """`process` is what `OWN_PROCESS` gave, and finds a connection that is between statements."""
    running = session.rows(f"{_PROCESSES} WHERE LOCATE({session.literal(tag)}, info) = 1")
    idle = [found for found in session.rows(_PROCESSES) if found in process and ":" in found[1]]
    for number, _ in {*running, *idle}:
        session.rows(f"KILL {int(number)}")
