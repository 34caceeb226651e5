from dataclasses import replace
from decimal import Decimal

import pytest

from gatekeeper.export.progress import Committed
from gatekeeper.gate.consumer.screen import Screen, _Stop
from gatekeeper.model.errors import Held, InputError
from tests.cdc.records import encoded, read
from tests.export.shop import accept, dataset
from tests.export.topic.streams import fields

TYPES = {"id": "int", "total": "decimal(10,2)"}


def canal(*ids, table="orders", **added):
    types = TYPES | added
    data = [dict.fromkeys(types, str(n)) for n in ids]
    event = {"id": 1, "database": "sales", "table": table, "isDdl": False, "type": "INSERT"}
    rows = {"es": ids[0], "sql": "", "mysqlType": types, "data": data, "pkNames": ["id"]}
    return 0, None, encoded(event | rows), {}


def stop_at_the_first_part(event):
    if isinstance(event, Committed):
        raise KeyboardInterrupt


def test_each_row_of_the_table_is_exported_once_over_a_crash_and_a_change(stream):
    stream.topic, stream.table, out = "cdc", "cdc.sales.orders", stream.home / "out"
    stream.send(
        canal(1, 2), canal(3, table="users"), canal(4, 5), canal(6, 7), canal(8, zone="int")
    )
    export, ids = stream.export(chunk={"size": 3}), (1, 2, 4, 5, 6, 7, 8)
    with pytest.raises(KeyboardInterrupt):
        export.run(stop_at_the_first_part)
    assert not (out / "_SUCCESS").exists()
    export.run(resume=True)
    assert export.rows("total, zone") == [(Decimal(n), 8 if n == 8 else None) for n in ids]

    with pytest.raises(InputError, match="was edited"):
        stream.export(format="csv").run()
    assert export.run(full_refresh=True).rows == 7
    assert tuple(sorted(dataset(out)["id"].to_pylist())) == ids


def test_every_partition_is_drained_up_to_a_hold_that_times_out(stream):
    stream = replace(stream, name="strict")
    stream.send(*(stream.event("c", key, 1, "a") for key in (1, 2, 5)))
    stream.fields = fields(id="int32!", n="int32!")
    stream.send(stream.event("c", 3, 1), stream.event("c", 6, 1))
    export = stream.export()
    with pytest.raises(Held, match=r"is held at offset \d: .* is paused"):
        export.run(wait=True, timeout=0.1)
    assert export.rows("id") == [(1,), (2,), (5,)]
    accept(stream.gate, stream.table)
    assert export.run().rows == 5
    written = (stream.home / "out/_manifest.json").stat().st_mtime_ns
    export.run()
    assert (stream.home / "out/_manifest.json").stat().st_mtime_ns == written


def test_a_slow_registry_is_not_taken_for_the_pause(stream, monkeypatch):
    stream = replace(stream, name="strict")
    stream.send(stream.event("c", 1, 1, "a"))
    stream.fields = fields(id="int32!", n="int32!")
    stream.send(dropped := stream.event("c", 5, 1))
    stream.gate.store.request(read(dropped[2], topic=stream.topic).observation())
    judge, delays = Screen._judge, [_Stop(None, "the registry has not answered yet")] * 3
    monkeypatch.setattr(
        Screen, "_judge", lambda *a, **k: delays.pop() if delays else judge(*a, **k)
    )
    with pytest.raises(Held, match=r"is held at offset 1: .* is paused"):
        stream.export().run()
    assert stream.export().rows("id") == [(1,)]


def test_a_value_that_may_be_a_null_is_warned_of_until_that_is_settled(stream):
    stream.fields = fields(id="int32!", level={"type": "int32", "default": 7})
    stream.send(stream.event("c", 1, 7))
    unsure, sure = stream.export(), stream.export("sure", ambiguous={"level": "nullify"})
    for export in (unsure, sure):
        export.run()
    assert unsure.rows("level") == [(7,)] and unsure.warned(
        "[1] at offset 0: level holds its default"
    )
    assert sure.rows("level") == [(None,)] and not sure.warnings
    stream.send(stream.event("c", 2, None))
    (shown := stream.export("shown")).run()
    assert not shown.warnings
