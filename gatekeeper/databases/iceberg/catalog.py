"""Opens an Iceberg catalog from a config's properties, and puts its failures into our words."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from pyiceberg import exceptions as failures
from pyiceberg.catalog import PY_CATALOG_IMPL, Catalog, load_catalog
from pyiceberg.table import Table

from gatekeeper.model.errors import GatekeeperError, InputError, Unavailable

_SCHEMES = {"sql": ("sqlite", "postgresql", "mysql"), "rest": ("http",)}
_REFUSALS = (failures.UnauthorizedError, failures.ForbiddenError, failures.OAuthError)
_MISTAKES = (ValueError, failures.NoSuchPropertyException, failures.BadRequestError)
# By name, as importing SQLAlchemy takes a quarter of a second that a REST catalog need not pay.
_SQL_MISTAKES = {"ArgumentError", "ProgrammingError"}
_TABLES_COLUMNS = ("catalog_name", "table_namespace", "table_name")
_REFUSED_WORDS = ("authentication", "password", "Access denied", "permission denied", "readonly")


class CatalogAccess:
    """One thread at a time may use it. Nothing is created, but through `creating`."""

    def __init__(self, settings: Mapping[str, str | bool], setting: str) -> None:
        """`setting` is where the config has them, for messages."""
        self.properties = {
            key: str(value).lower() if isinstance(value, bool) else value
            for key, value in settings.items()
        }
        self._setting, self._name = setting, self.properties.pop("name", None)
        self._uri, self._open = self.properties.get("uri", ""), dict[str | None, Catalog]()
        inferred = (kind for kind, starts in _SCHEMES.items() if self._uri.startswith(starts))
        kind = self.properties.get("type", "").lower() or next(inferred, "")
        if kind == "jdbc" or self._uri.startswith("jdbc:"):
            raise InputError(
                f"{setting} takes pyiceberg's properties: for a JDBC catalog, give `type: sql`"
                " and a `uri` such as postgresql+psycopg://user:password@host/database"
            )
        self.is_sql = kind == "sql"
        if self.is_sql:
            self.properties |= {"type": "sql", "init_catalog_tables": "false"}
            self.properties.pop("schema_version", None)  # It would alter the catalog's tables.
        elif kind == "rest" and PY_CATALOG_IMPL not in self.properties:
            self.properties.pop("type", None)
            self.properties[PY_CATALOG_IMPL] = f"{__package__}.rest.ImpatientCatalog"

    @property
    def file(self) -> Path | None:
        """That of a SQLite catalog."""
        if not (self.is_sql and self._uri.startswith("sqlite")):
            return None
        from sqlalchemy import make_url

        with self.errors():
            return Path(make_url(self._uri).database or "")

    def table(self, path: Sequence[str]) -> Table | None:
        """As it is now."""
        with self.errors():
            name = self._name
            if self.is_sql:
                if not (names := self._names(path)):
                    return None
                name = self._choose(names, ".".join(path))
            with suppress(failures.NoSuchTableError, failures.NoSuchNamespaceError):
                return self._catalog(name).load_table(tuple(path))
        return None

    def ping(self) -> None:
        with self.errors():
            if not self.is_sql:
                self._catalog(self._name).list_namespaces()
            elif (names := self._names()) and self._name:
                self._choose(names, "its tables")

    @contextmanager
    def creating(self) -> Iterator[Catalog]:
        """A SQL catalog's own tables are made if they are missing, and so is SQLite's file."""
        with self.errors():
            if self.file:
                self.file.parent.mkdir(parents=True, exist_ok=True)
            properties = self.properties | {"init_catalog_tables": "true"}
            with closing(load_catalog(self._name, **properties)) as catalog:
                yield catalog

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()

    @contextmanager
    def errors(self) -> Iterator[None]:
        """The libraries' own messages quote URIs and properties, and so credentials."""
        try:
            yield
        except GatekeeperError:
            raise
        except Exception as error:
            raise self._translated(error) from None

    def _translated(self, error: Exception) -> GatekeeperError:
        kind, cause = type(error).__name__, str(getattr(error, "orig", ""))
        if isinstance(error, ImportError | failures.NotInstalledError):
            extra = "pyiceberg's extra for its type and its storage"
            missing = getattr(error, "name", None) or extra
            return InputError(f"the Iceberg catalog needs {missing}; install it")
        if isinstance(error, _REFUSALS) or any(word in cause for word in _REFUSED_WORDS):
            return InputError(f"the Iceberg catalog refused the credentials ({kind})")
        storage = str(error) if isinstance(error, OSError) else ""
        if isinstance(error, PermissionError) or "ACCESS_DENIED" in storage:
            return InputError(f"the Iceberg catalog's storage refused the credentials ({kind})")
        if isinstance(error, FileNotFoundError):
            return InputError("a file that the Iceberg table's metadata names is gone")
        if (
            isinstance(error, (*_MISTAKES, NotADirectoryError, FileExistsError))
            or _SQL_MISTAKES & {each.__name__ for each in type(error).__mro__}
            or any(words in cause for words in ("does not exist", "not a database"))
            or "NO_SUCH_BUCKET" in storage
        ):
            return InputError(
                f"{self._setting} is wrong ({kind}); check its `type`, `uri` and `warehouse`"
            )
        return Unavailable(f"the Iceberg catalog or its storage did not answer ({kind})")

    def _catalog(self, name: str | None) -> Catalog:
        if name not in self._open:
            self._open[name] = load_catalog(name, **self.properties)
        return self._open[name]

    def _names(self, path: Sequence[str] = ()) -> list[str]:
        """One database keeps many catalogs. Under the wrong name, a table would seem missing."""
        import sqlalchemy as sa

        if self.file and not self.file.is_file():
            return []
        tables = sa.table("iceberg_tables", *map(sa.column, _TABLES_COLUMNS))
        name, namespace, table = tables.columns
        query = sa.select(name)
        if path:
            query = query.where(namespace == ".".join(path[:-1]), table == path[-1])
        with sa.create_engine(self._uri, poolclass=sa.NullPool).connect() as connection:
            if not sa.inspect(connection).has_table(tables.name):
                return []
            return sorted(connection.scalars(query.distinct()))

    def _choose(self, names: list[str], what: str) -> str:
        """Connect's sink calls its catalog `iceberg`, and pyiceberg calls one `default`."""
        if self._name in names or (self._name is None and len(names) == 1):
            return self._name or names[0]
        choices = " or ".join(map(repr, names))
        raise InputError(f"to find {what}, set {self._setting}.name to {choices}")
