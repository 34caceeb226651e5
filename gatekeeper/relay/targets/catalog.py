"""Reads a table's schema from an Iceberg catalog, and creates nothing there."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

from gatekeeper.databases.iceberg.catalog import CatalogAccess
from gatekeeper.model.errors import InputError
from gatekeeper.relay.targets.iceberg import IcebergTable
from gatekeeper.relay.targets.table import TargetTable


class Catalog:
    def __init__(self, settings: Mapping[str, str | bool]) -> None:
        self._settings = settings
        self._access()  # It refuses properties that are not pyiceberg's.

    @contextmanager
    def table(self, path: Sequence[str]) -> Iterator[TargetTable]:
        # Iceberg's sink lowers the names that it takes from records.
        tried = dict.fromkeys([tuple(path), tuple(part.lower() for part in path)])
        with self._connected() as access:
            tables = ((each, access.table(each)) for each in tried)
            schemas = ((each, of.schema().model_dump(mode="json")) for each, of in tables if of)
            found = next(schemas, (path, None))
        yield IcebergTable(*found)

    def ping(self) -> None:
        with self._connected() as access:
            access.ping()

    def _access(self) -> CatalogAccess:
        return CatalogAccess(self._settings, "target.catalog")

    @contextmanager
    def _connected(self) -> Iterator[CatalogAccess]:
        with closing(self._access()) as access:
            if access.file and not access.file.is_file():
                raise InputError(f"there is no SQLite file {access.file}")
            yield access
