"""Iceberg tables, for the contract suite. Polars reads them, with its own Parquet reader."""

import os
from contextlib import closing, contextmanager
from functools import cache
from unittest import mock

import polars as pl
from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import NoSuchTableError

from tests.export.sinks.destination import Destination
from tests.stack.handle import unique

_STORAGE = {
    "s3.endpoint": "aws_endpoint_url",
    "s3.region": "aws_region",
    "s3.access-key-id": "aws_access_key_id",
    "s3.secret-access-key": "aws_secret_access_key",
}
_shared_catalog = cache(lambda seaweed: seaweed.catalog())


class Lake:
    """One table, as an analyst or another engine meets it."""

    def __init__(self, catalog, name="lake.orders"):
        self.catalog, self.name = catalog, name
        self.settings = {"format": "iceberg", "catalog": catalog, "to": name}

    @classmethod
    def local(cls, home):
        uri, warehouse = f"sqlite:///{home}/catalog.db", f"file://{home}/warehouse"
        return cls({"type": "sql", "uri": uri, "warehouse": warehouse})

    @classmethod
    def on_s3(cls, seaweed, signed=False):
        """Signing costs each connection a boto3 session, and this server does not ask for it."""
        catalog = _shared_catalog(seaweed) | {"rest.sigv4-enabled": str(signed).lower()}
        return cls(catalog, f"{unique()}.orders")

    @contextmanager
    def opened(self):
        with closing(load_catalog("default", **self.catalog)) as catalog:
            yield catalog

    @contextmanager
    def table(self):
        with self.opened() as catalog:
            yield catalog.load_table(self.name)

    def frame(self, snapshot_id=None):
        options = {to: self.catalog[key] for key, to in _STORAGE.items() if key in self.catalog}
        with self.table() as table, mock.patch.dict(os.environ, POLARS_ICEBERG_PLANNER="pyiceberg"):
            return pl.scan_iceberg(
                table,
                snapshot_id=snapshot_id,
                storage_options=options or None,
                reader_override="native",
            ).collect()

    def columns(self):
        try:
            return self.frame().to_dict(as_series=False)
        except NoSuchTableError:
            return {}

    def files(self):
        with self.table() as table:
            return {task.file.file_path for task in table.scan().plan_files()}

    def snapshot_id(self):
        with self.table() as table:
            return table.metadata.current_snapshot_id

    def lose(self):
        with self.table() as table:
            table.io.delete(min(self.files()))

    def destination(self, home):
        return Destination(home, self.settings, self.columns, self.lose)


def on_sqlite(request, home):
    yield Lake.local(home).destination(home)


def on_rest(request, home):
    yield Lake.on_s3(request.getfixturevalue("seaweed")).destination(home)
