"""Contracts against a real, local Spark."""

import datetime as dt
import sys
from decimal import Decimal

import pytest

from gatekeeper.contracts.contract import Contract
from tests.contracts.values import TEXTS
from tests.policy.shapes import TYPES, shape

pytestmark = [
    pytest.mark.stack,
    # PySpark leaves its own sockets to the garbage collector.
    pytest.mark.filterwarnings("ignore::ResourceWarning"),
    pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),
]

ORDER = shape(
    id="int64",
    total="decimal(10,2)",
    at="timestamp(6)",
    lines="list<record<sku:string(9),sizes:map<string,int32>>>",
    **{"a.note": "string?"},
)
ROW = (1, Decimal("12.34"), dt.datetime(2024, 5, 1), [("a", {"s": 1})], None)


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)  # Or its workers run the one on PATH.
        session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    with session:
        yield session


def paths(contract, frame):
    return [finding.column for finding in contract.check(frame).findings]


def test_a_frame_of_the_derived_schema_passes_for_every_type(spark):
    contract = Contract(shape(**{f"c{i}": text for i, text in enumerate(TYPES)}), "ordered")
    assert paths(contract, spark.createDataFrame([], contract.spark()).limit(0)) == []


def test_the_actual_frame_is_checked_by_its_schema_and_its_nulls(spark):
    contract = Contract(ORDER)
    frame = spark.createDataFrame([ROW], contract.spark())
    assert contract.require(frame).first().total == ROW[1]
    assert paths(Contract(ORDER, "ordered"), frame.drop("id").withColumn("id", frame.total)) != []
    assert paths(contract, frame.drop("at").withColumn("id", frame.total)) == ["id", "at"]

    loose = contract.spark().toNullable()
    assert paths(contract, spark.createDataFrame([ROW], loose)) == []
    nulls = (None, *ROW[1:3], [(None, {"s": None})], None)
    found = paths(contract, spark.createDataFrame([ROW, nulls], loose))
    assert found == ["id", "lines[].sku", "lines[].sizes[]"]


def test_values_are_tested_where_spark_lacks_the_type(spark):
    noon = dt.datetime(2024, 5, 1, 12)
    cases = {
        **TEXTS,
        "uint64": ([Decimal(2**64 - 1)], [Decimal(2**64)]),
        "timestamp(3)": ([noon.replace(microsecond=1000)], [noon.replace(microsecond=100)]),
    }
    columns = [
        (type_, value, value in bad) for type_, (good, bad) in cases.items() for value in good + bad
    ]
    contract = Contract(shape(**{f"c{i}": type_ for i, (type_, _, _) in enumerate(columns)}))
    frame = spark.createDataFrame([[value for _, value, _ in columns]], contract.spark())
    assert paths(contract, frame) == [f"c{i}" for i, (_, _, bad) in enumerate(columns) if bad]
