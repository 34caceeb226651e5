"""From real databases into a REST catalog on S3. Polars reads what it wrote."""

import subprocess
import sys
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest
import yaml

from gatekeeper.config.sections import Config
from gatekeeper.export.run import run_export
from gatekeeper.gate.gate import Gate
from gatekeeper.model.errors import Held, InputError
from tests.export.shop import accept
from tests.export.sinks.destination import load_of
from tests.export.sinks.iceberg.destinations import Lake
from tests.stack.seaweed import READER

pytestmark = pytest.mark.stack

TABLE = "shop.orders"


def settings(database, lake, home, **export):
    orders = {"url": database.url, "table": TABLE, **lake.settings, **export}
    return {"state_dir": str(home / "state"), "exports": {"orders": orders}}


def export(given, *, accepting=False, **options):
    config = Config.model_validate(given)
    with Gate(config, "orders") as gate:
        if accepting:
            with pytest.raises(Held):
                run_export(config, "orders", gate, wait=False)
            accept(gate, TABLE)
        return run_export(config, "orders", gate, wait=False, **options)


def stored(seaweed, lake):
    bucket, prefix = lake.catalog["prefix"], lake.name.partition(".")[0]
    found = seaweed.client().list_objects_v2(Bucket=bucket, Prefix=prefix)["Contents"]
    return {f"s3://{bucket}/{each['Key']}" for each in found if each["Key"].endswith(".parquet")}


def test_a_merged_table_follows_its_source_through_a_rename_and_a_new_scale(
    stack, seaweed, tmp_path
):
    lake = Lake.on_s3(seaweed, signed=True)
    with stack.database("postgres") as database:
        database.execute(
            "CREATE TABLE orders (id uuid PRIMARY KEY, seen serial, total numeric(10,2), due time)",
            "INSERT INTO orders SELECT md5(n::text)::uuid, n - 50, n * 1.01, '24:00:00' "
            "FROM generate_series(1, 50) n",
        )
        given = settings(database, lake, tmp_path, cursor="seen", write="merge", chunk={"size": 20})
        export(given)
        first = lake.snapshot_id()
        database.execute(
            "ALTER TABLE orders ALTER total TYPE numeric(12,4)",
            "ALTER TABLE orders RENAME due TO closes",
            "UPDATE orders SET total = 56.7891, seen = DEFAULT WHERE total = 1.01",
        )
        export(given, accepting=True)
        source = database.execute("SELECT id, seen, total, closes::text FROM orders")
    found = lake.frame()
    assert found.columns == ["id", "seen", "total", "closes"]
    assert {(UUID(bytes=id_), *rest) for id_, *rest in found.rows()} == set(source)
    assert lake.frame(first)["total"].min() == Decimal("1.01")


def test_mysqls_widest_values_arrive_as_it_prints_them(stack, tmp_path):
    lake = Lake.local(tmp_path)
    with stack.database("mysql") as database:
        database.execute(
            "CREATE TABLE orders (id bigint unsigned PRIMARY KEY, span time, vast decimal(65,30), "
            "doc json)",
            f"INSERT INTO orders VALUES ({2**64 - 1}, '-838:59:59', {'9' * 35}.{'9' * 30}, '[1]')",
        )
        export(settings(database, lake, tmp_path))
        source = database.execute("SELECT id, CONCAT(span), CONCAT(vast), CONCAT(doc) FROM orders")
    assert lake.frame().rows() == source


_DIES_AFTER_TWO_CHUNKS = """
import os, signal, sys
from gatekeeper.config.loading import load_config
from gatekeeper.export.run import run_export
from gatekeeper.gate.gate import Gate
from pathlib import Path

def die(event):
    if getattr(event, "part", None) and event.part.chunk == 1:
        os.kill(os.getpid(), signal.SIGKILL)

config = load_config(Path(sys.argv[1]))
with Gate(config, "orders") as gate:
    run_export(config, "orders", gate, on_progress=die)
"""


def test_a_killed_run_is_resumed_and_leaves_no_file_astray(stack, seaweed, tmp_path):
    lake = Lake.on_s3(seaweed)
    with stack.database("postgres") as database:
        database.execute("CREATE TABLE orders AS SELECT id FROM generate_series(1, 40) id")
        given = settings(database, lake, tmp_path, chunk={"column": "id", "size": 10})
        (file := tmp_path / "gatekeeper.yaml").write_text(yaml.safe_dump(given))
        assert subprocess.call([sys.executable, "-c", _DIES_AFTER_TWO_CHUNKS, file]) == -9
        staged = stored(seaweed, lake)
        assert len(staged) == 2 and lake.frame().is_empty()
        export(given, resume=True)
    assert sorted(lake.frame()["id"]) == list(range(1, 41))
    assert staged < lake.files() == stored(seaweed, lake)


def test_an_account_that_may_not_write_is_found_before_a_run(seaweed, tmp_path):
    lake = Lake.on_s3(seaweed)
    place = lake.destination(tmp_path)
    place.run(load_of("append", pa.schema([("id", pa.int64())])), [(1,)])
    with place.reading() as sink:
        sink.require_writable()
    reader = lake.catalog | {"s3.access-key-id": READER, "s3.secret-access-key": READER}
    with place.reading(catalog=reader) as sink, pytest.raises(InputError, match="credentials"):
        sink.require_writable()


def test_a_mistyped_bucket_is_refused_and_not_created(seaweed, tmp_path):
    storage = {k: v for k, v in Lake.on_s3(seaweed).catalog.items() if k.startswith("s3.")}
    lake = Lake(Lake.local(tmp_path).catalog | storage | {"warehouse": "s3://mistyped/lake"})
    with pytest.raises(InputError, match="bucket"):
        lake.destination(tmp_path).run(load_of("append", pa.schema([("id", pa.int64())])), [(1,)])
    assert "mistyped" not in [each["Name"] for each in seaweed.client().list_buckets()["Buckets"]]
