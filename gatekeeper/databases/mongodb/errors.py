"""PyMongo's errors as ours, sorted by whether to try again."""

from collections.abc import Iterator
from contextlib import contextmanager

from pymongo import errors

from gatekeeper.model.errors import InputError, Unavailable

UNAUTHORIZED = 13
# A host that is unreachable, shuts down or is no longer the primary; a cursor, plan or operation
# that was ended; a lock, a shard's routing or a majority that is not to be had yet.
_PASSING = {6, 7, 24, 43, 89, 91, 133, 134, 175, 189, 237, 262, 9001, 11600, 11601, 11602, 13388}
# The others' messages may quote the command, and so a document's key.
_CAUSES = {
    UNAUTHORIZED: "this user may not read that; grant it the role `read` on the database",
    18: "the user or password is wrong, or `authSource` names another database than the user's",
    73: "that is no valid name of a database and collection",
}


@contextmanager
def translated(server: str) -> Iterator[None]:
    try:
        yield
    except errors.ServerSelectionTimeoutError as error:
        cause = str(error).partition(", Timeout: ")[0].partition(" (configured timeouts")[0]
        raise Unavailable(f"{server} cannot be reached: {cause}") from None
    except errors.ConnectionFailure as error:
        raise Unavailable(f"{server}: the connection was lost ({type(error).__name__})") from None
    except errors.OperationFailure as error:
        name = f"error {error.code}, {(error.details or {}).get('codeName', 'unnamed')}"
        if error.code in _PASSING:
            raise Unavailable(f"{server} ended the read ({name})") from None
        cause = _CAUSES.get(error.code or 0, "it refused the read")
        raise InputError(f"{server}: {cause} ({name})") from None
    except errors.PyMongoError as error:
        raise InputError(f"{server}: {error}") from None
