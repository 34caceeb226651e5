"""Directories, for the contract suite."""

import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import avro.datafile
import avro.errors
import avro.io
import duckdb

from tests.export.sinks.destination import Destination
from tests.stack.handle import unique
from tests.stack.seaweed import BUCKET

_DUCKDB = duckdb.connect()


def _parquet(files):
    return _DUCKDB.read_parquet(files).to_arrow_table().to_pydict()


def _csv(files):
    dialect = {"sep": ",", "quotechar": '"', "escapechar": '"', "header": True}
    found = _DUCKDB.read_csv(files, all_varchar=True, allow_quoted_nulls=False, **dialect)
    return found.to_arrow_table().to_pydict()


def _avro(files):
    """By Apache's own library. The sink writes with fastavro."""
    columns = {}
    for name in files:
        with Path(name).open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore", avro.errors.IgnoredLogicalType)
            reader = avro.datafile.DataFileReader(file, avro.io.DatumReader())
            rows = list(reader)
            for field in reader.datum_reader.writers_schema.fields:
                columns.setdefault(field.name, []).extend(row[field.name] for row in rows)
    return columns


_READERS = {"parquet": _parquet, "csv": _csv, "avro": _avro}


def _on_disk(format_, request, home):
    def files():
        return sorted((home / "out").glob(f"*.{format_}"))

    yield Destination(
        home,
        {"to": str(home / "out"), "format": format_},
        columns=lambda: _READERS[format_](list(map(str, files()))) if files() else {},
        lose=lambda: files()[0].unlink(),
    )


parquet, csv, avro_ = (partial(_on_disk, format_) for format_ in _READERS)


class Folder:
    """A new one in a bucket, as boto3 sees it. Its name has what a glob takes for its own."""

    def __init__(self, seaweed):
        self._client, self._bucket, self._prefix = seaweed.client(), BUCKET, f"{unique()}[1]/"
        self.settings = {"to": f"s3://{self._bucket}/{self._prefix}", "storage": seaweed.storage}

    def names(self):
        found = self._client.list_objects_v2(Bucket=self._bucket, Prefix=self._prefix)
        return [each["Key"].removeprefix(self._prefix) for each in found.get("Contents", ())]

    def parts(self):
        return [name for name in self.names() if name.startswith("part-")]

    def get(self, name):
        return self._client.get_object(Bucket=self._bucket, Key=self._prefix + name)["Body"].read()

    def put(self, name, content):
        self._client.put_object(Bucket=self._bucket, Key=self._prefix + name, Body=content)

    def remove(self, name):
        self._client.delete_object(Bucket=self._bucket, Key=self._prefix + name)

    def columns(self):
        with TemporaryDirectory() as copies:
            for name in (parts := self.parts()):
                Path(copies, name).write_bytes(self.get(name))
            return _parquet([f"{copies}/{name}" for name in parts]) if parts else {}


def s3(request, home):
    folder = Folder(request.getfixturevalue("seaweed"))
    yield Destination(
        home, folder.settings, folder.columns, lambda: folder.remove(folder.parts()[0])
    )
