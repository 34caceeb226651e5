"""What one connection can learn of another, and do to it.

A connection is found by the comment that starts each of its statements. A process id would not do:
behind a pooler, that process may by now be serving somebody else.
"""

from gatekeeper.databases.session import DESERTED_SECONDS
from gatekeeper.databases.sql import SqlSession

UNTIL_DESERTED = f"""
SELECT set_config(name, '{DESERTED_SECONDS}s', true)
FROM unnest(ARRAY['idle_in_transaction_session_timeout', 'tcp_user_timeout']) name
WHERE current_setting(name, true) = '0'
"""
"""For when we cannot reach the server to release a lock. A limit that is set already stays."""

WHILE_CONNECTED = """
SELECT set_config('client_connection_check_interval', '2s', true)
WHERE current_setting('client_connection_check_interval', true) = '0' AND version() ~ 'linux'
"""
"""Ends a query whose client is gone. Not every system can, and those refuse the setting."""

_OURS = """
FROM pg_stat_activity
WHERE backend_type = 'client backend' AND strpos(query, {tag}) IN (1, length('COPY (') + 1)
"""
_POWERS = """
SELECT current_setting('track_activities')::bool, current_setting('is_superuser')::bool
"""


def served(session: SqlSession, tag: str) -> bool | None:
    """Whether it runs or waits for a lock, rather than for its client. None if that is hidden."""
    ((tracked, superuser),) = session.rows(_POWERS)
    if not tracked:
        return None
    working = session.rows(
        f"SELECT pid {_OURS.format(tag=session.literal(tag))}"
        " AND state = 'active' AND wait_event_type IS DISTINCT FROM 'Client'"
    )
    return any(not (superuser and _stopped(session, pid)) for (pid,) in working)


def release(session: SqlSession, tag: str) -> None:
    ours = _OURS.format(tag=session.literal(tag))
    session.rows(f"SELECT pg_terminate_backend(pid) {ours} AND xact_start IS NOT NULL")


def _stopped(session: SqlSession, pid: int) -> bool:
    """A process that was stopped in mid-query stays `active`. Only Linux itself knows better."""
    ((stat,),) = session.rows(f"SELECT pg_read_file('/proc/{pid}/stat', 0, 200, true)")
    return (stat or "").rpartition(") ")[2].startswith(("T", "t"))
