"""Sorts PostgreSQL's failures by what the caller does next, and keeps values out of them.

The driver's message has the whole statement in it, and the server's may quote a row. So only the
server's first line is ever shown, and only for the kinds of failure that quote nothing.
"""

import re
from urllib.parse import unquote

from gatekeeper.databases.session import Crowded, NoSuchTable
from gatekeeper.model.errors import GatekeeperError, InputError, Unavailable

# Classes of SQLSTATE. Connection, idle for too long, rollback, resources, lock not available,
# operator's doing.
_PASSING = ("08", "25P03", "25P04", "40", "53", "55P03", "57")
# Unsupported, read-only, unknown schema, syntax and access.
_QUOTABLE = ("0A", "25", "3F", "42")
_MISSING = ("3F000", "42P01")
# An error that comes after the first row has no SQLSTATE.
_PASSING_TEXT = re.compile(
    r"(canceling statement|terminating connection) due to [a-z -]+|deadlock detected|out of memory"
)

_ATTEMPTED = re.compile("connection to server|could not translate|timeout")
_DROPPED = re.compile("server closed the connection|terminating connection|could not receive")
_CROWDED = re.compile("too many|slots are reserved|max_client_conn")
_MISTAKEN = re.compile(
    "authentication|password|does not exist|pg_hba|permission denied|not permitted to log in"
)


def of_statement(server: str, message: str, state: str, *, lost: bool) -> GatekeeperError:
    """`lost` says that the connection did not outlive it."""
    said = message.partition("Query was:")[0]
    cause = found[1] if (found := re.search(r"(?:ERROR|FATAL): +(.*)", said)) else ""
    if cause and (state.startswith(_PASSING) or _PASSING_TEXT.fullmatch(cause)):
        return Unavailable(f"{server}: {cause}")
    if lost or state.startswith(_PASSING):
        return Unavailable(f"{server}: the connection was lost")
    if state in _MISSING:
        return NoSuchTable(f"{server}: {cause}")
    if state.startswith(_QUOTABLE):
        return InputError(f"{server}: {cause}")
    if cause.endswith("one-dimensional array"):
        return InputError(
            f"{server}: an array has several dimensions; "
            "export a query that casts it with to_jsonb()"
        )
    if "overflow" in said and not cause:
        return InputError(
            f"{server}: a timestamp is infinite; export its column with `types: {{COLUMN: string}}`"
        )
    return InputError(f"{server}: the statement failed ({state or 'on a row'})")


def of_connecting(server: str, message: str, password: str | None) -> GatekeeperError:
    if not _ATTEMPTED.search(message):
        if _DROPPED.search(message):  # While the driver was reading the server's types.
            return Unavailable(f"{server}: the connection was lost")
        # libpq quotes the part of a URL that it cannot read.
        return InputError("the PostgreSQL URL is malformed, or has an unknown option")
    # Each address that was tried has a line, and the one that answered says the most.
    causes = [line.rpartition("failed: ")[2] for line in message.splitlines()]
    cause = next((c for c in causes if _MISTAKEN.search(c) or "FATAL" in c), causes[0])
    kinds = ((_CROWDED, Crowded), (_MISTAKEN, InputError))
    kind = next((kind for pattern, kind in kinds if pattern.search(cause)), Unavailable)
    if password:
        cause = cause.replace(password, "***").replace(unquote(password), "***")
    return kind(f"{server}: {cause}")
