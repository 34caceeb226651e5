"""Opens a database for writing by its URL, loading only that database's driver."""

from importlib import import_module

from gatekeeper.databases.writer import Writer
from gatekeeper.model.errors import InputError

# The folder, which is also the name of its extra, and the class in its writer.py.
_WRITERS = {
    **dict.fromkeys(("postgresql", "postgres"), ("postgres", "PostgresWriter")),
    **dict.fromkeys(("mysql", "mariadb"), ("mysql", "MysqlWriter")),
}


def family(url: str) -> str | None:
    """The same for databases that spell their types alike. None for one that is not written."""
    found = _WRITERS.get(url.partition("://")[0].lower())
    return found[0] if found else None


def connect_writer(url: str) -> Writer:
    scheme, separator, rest = url.partition("://")
    if not (separator and family(url)):
        raise InputError(f"a target's URL starts with {', '.join(f'{s}://' for s in _WRITERS)}")
    # The driver would take a piece of the password for the host, and name it in its errors.
    if set(rest.rpartition("@")[0]) & set("/?#@[]"):
        raise InputError("the target's URL is ambiguous; percent-encode its password and options")
    extra, name = _WRITERS[scheme.lower()]
    try:
        module = import_module(f"{__package__}.{extra}.writer")
    except ModuleNotFoundError as error:
        raise InputError(
            f"{scheme}:// needs {error.name}; install schema-gatekeeper with its [{extra}] extra"
        ) from error
    writer: Writer = getattr(module, name)(f"{scheme.lower()}://{rest}")
    return writer
