"""With `portable: true` four engines find every value. Without it, the warning is Spark's own."""

from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gatekeeper.export.casts import written_schema
from gatekeeper.export.evolution.evolution import aligned
from gatekeeper.export.sinks.files.formats import element_type
from tests.export.sinks.destination import Destination, load_of, stage
from tests.export.sinks.samples import SAMPLES, sample
from tests.stack.test_spark import pytestmark as spark_marks
from tests.stack.test_spark import spark  # noqa: F401 - A fixture.


def export(home, names, **settings):
    """The warnings."""
    place, batch, told = (
        Destination(home, {"to": str(home), **settings}, dict, dict),
        sample(names),
        [],
    )
    load = load_of("replace", written_schema(place.export().settings, batch.schema))
    with place.writing() as sink:
        sink.warn = told.append
        parts = [stage(sink, load, *aligned([batch], load.schema))]
        sink.commit(load, parts, place.manifest())
    return told


def _duckdb(request, home):
    return duckdb.connect().read_parquet(f"{home}/*.parquet").to_arrow_table().to_pydict()


def _polars(request, home):
    return pl.read_parquet(f"{home}/*.parquet").to_dict(as_series=False)


def _pandas(request, home):
    """With its defaults, under which NaN is a null, and lists are NumPy's."""
    frame, exact = pd.read_parquet(home), pd.read_parquet(home, dtype_backend="pyarrow")
    for name, (of, _) in SAMPLES.items():
        if pa.types.is_list(of) or name == "unreal":
            frame[name] = exact[name]
    return pa.Table.from_pandas(frame).to_pydict()


def _spark(request, home):
    return request.getfixturevalue("spark").read.parquet(str(home)).toArrow().to_pydict()


def _span(text):
    hours, minutes, seconds = text.removeprefix("-").split(":")
    length = timedelta(hours=int(hours), minutes=int(minutes), seconds=float(seconds))
    return -length if text.startswith("-") else length


_MEANING = {UUID: UUID, time: time.fromisoformat, timedelta: _span, Decimal: Decimal, int: int}


def meaning(found, written):
    """What was found, as a value of the kind that was written."""
    if isinstance(written, list):
        return [meaning(*pair) for pair in zip(found, written, strict=True)]
    if isinstance(found, datetime) and found.tzinfo:
        return found.astimezone(UTC)
    return _MEANING[type(written)](found) if type(written) in _MEANING else found


@pytest.mark.parametrize(
    "engine", [_duckdb, _polars, _pandas, pytest.param(_spark, marks=spark_marks)]
)
def test_every_type_opens_with_equal_values(request, tmp_path, engine):
    assert export(tmp_path, SAMPLES, portable=True) == []
    found, written = engine(request, tmp_path), sample(SAMPLES).to_pydict()
    assert str(found.pop("unreal")) == str(written.pop("unreal"))  # NaN equals nothing.
    assert {name: meaning(found[name], written[name]) for name in found} == written


def _refuses(spark_session, folder):
    from pyspark.errors import PySparkException

    try:
        spark_session.read.parquet(str(folder)).schema  # noqa: B018 - It reads the footer.
    except PySparkException:
        return True
    return False


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=spark_marks) for n in ("uid", "clock", "vast")]
)
def test_spark_refuses_each_type_that_is_warned_of(request, tmp_path, name):
    assert len(export(tmp_path, [name])) == 1
    assert _refuses(request.getfixturevalue("spark"), tmp_path)


@pytest.mark.parametrize("engine", [pytest.param(_spark, marks=spark_marks)])
def test_spark_opens_all_the_others(request, tmp_path, engine):
    closed = {SAMPLES[name][0].id for name in ("clock", "vast")}
    kinds = {name: element_type(of) for name, (of, _) in SAMPLES.items()}
    names = [name for name, of in kinds.items() if of != pa.uuid() and of.id not in closed]
    assert export(tmp_path, names) == []
    assert list(engine(request, tmp_path)) == pq.read_table(tmp_path).column_names
