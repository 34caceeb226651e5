"""Directories, for the contract suite."""

import warnings
from functools import partial

import avro.datafile
import avro.errors
import avro.io
import duckdb

from tests.export.sinks.destination import Destination


def _parquet(files):
    return duckdb.read_parquet(files).to_arrow_table().to_pydict()


def _csv(files):
    dialect = {"sep": ",", "quotechar": '"', "escapechar": '"', "header": True}
    found = duckdb.read_csv(files, all_varchar=True, allow_quoted_nulls=False, **dialect)
    return found.to_arrow_table().to_pydict()


def _avro(files):
    """By Apache's own library. The sink writes with fastavro."""
    columns = {}
    for name in files:
        with open(name, "rb") as file, warnings.catch_warnings():  # noqa: PTH123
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
