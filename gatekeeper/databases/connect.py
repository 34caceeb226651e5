"""Opens a database by its URL, loading only that database's driver."""

from importlib import import_module

from pydantic import SecretStr

from gatekeeper.databases.session import Session
from gatekeeper.databases.sql import SqlSession
from gatekeeper.model.errors import InputError

# A new database is a folder and a row here: the folder's name, which is also that of its extra, and
# the class in its session.py.
_SESSIONS = {
    "postgresql": ("postgres", "PostgresSession"),
    "postgres": ("postgres", "PostgresSession"),
    "mysql": ("mysql", "MysqlSession"),
    "mariadb": ("mysql", "MysqlSession"),
    "sqlite": ("sqlite", "SqliteSession"),
    "mongodb": ("mongodb", "MongoSession"),
    "mongodb+srv": ("mongodb", "MongoSession"),
}


def connect(url: SecretStr | str) -> Session:
    text = url.get_secret_value() if isinstance(url, SecretStr) else url
    scheme, _, rest = text.partition("://")
    if scheme.lower() not in _SESSIONS:
        raise InputError(f"a database URL starts with {', '.join(f'{s}://' for s in _SESSIONS)}")
    extra, name = _SESSIONS[scheme.lower()]
    try:
        module = import_module(f"{__package__}.{extra}.session")
    except ModuleNotFoundError as error:
        raise InputError(
            f"{scheme}:// needs {error.name}; install schema-gatekeeper with its [{extra}] extra"
        ) from error
    session: Session = getattr(module, name)(f"{scheme.lower()}://{rest}")
    return session


def connect_sql(url: SecretStr | str) -> SqlSession:
    session = connect(url)
    if not isinstance(session, SqlSession):
        session.close()
        raise InputError("this needs a SQL database, and MongoDB can only be exported from")
    return session
