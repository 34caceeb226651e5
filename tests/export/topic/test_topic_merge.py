import random

import pytest

from gatekeeper.export.progress import Committed
from gatekeeper.model.errors import Held, InputError
from tests.cdc.records import encoded
from tests.export.topic.streams import KEPT, tombstone

ROW = "id, n, body"


def a_history(stream, table, chance):
    """Changes `table`, and gives each change's events."""
    for n in range(1, 10_000):
        old, new, roll = chance.randrange(12), chance.randrange(12), chance.random()
        if roll < 0.02:
            table.clear()
            yield [stream.event("t")]
        elif old not in table or roll < 0.2:
            op, table[old] = "u" if old in table else "c", (n, chance.choice([None, f"body {n}"]))
            yield [stream.event(op, old, *table[old])]
        elif roll < 0.3:
            del table[old]
            yield [gone := stream.event("d", old, 0), tombstone(gone)]
        else:
            body = table.pop(old)[1]
            new = old if new in table else new
            table[new], sent = (n, body), (n, body and KEPT)
            yield [stream.event("u", old, *sent)] if new == old else stream.moved(old, new, *sent)


@pytest.mark.parametrize("seed", range(3))
def test_a_merge_is_the_table_over_lagging_partitions_and_redelivery(stream, seed):
    chance, table, sent = random.Random(seed), {}, []
    history = a_history(stream, table, chance)
    export = stream.export(write="merge", chunk={"size": chance.choice([7, 30, 1000])})
    for _ in range(3):
        sent += (fresh := [next(history) for _ in range(30)])
        events = [event for change in fresh + sent[-chance.randrange(1, 40) :] for event in change]
        if len(sent) > 30:  # One partition is a run behind the others.
            late = chance.randrange(4)
            stream.send(*(event for event in events if event[0] != late))
            export.run()
            events = [event for event in events if event[0] == late]
        stream.send(*events)
        export.run()
        assert export.rows(ROW) == sorted((key, *row) for key, row in table.items())


def test_changes_that_are_sent_again_do_not_turn_a_row_back(stream):
    events = [stream.event("c", 1, 1, "a"), gone := stream.event("d", 1, 0), tombstone(gone)]
    stream.send(*events, stream.event("c", 1, 2, "b"))
    export = stream.export(write="merge")
    for event in (*events, None):
        export.run()
        assert export.rows(ROW) == [(1, 2, "b")]
        stream.send(*filter(None, [event]))


def test_a_tombstone_alone_deletes_and_a_value_that_was_never_seen_is_named(stream):
    first = stream.event("c", 1, 1, KEPT)
    stream.send(first, stream.event("u", 2, 1, KEPT), stream.event("c", 3, 1, "c"))
    export = stream.export(write="merge")
    export.run()
    assert export.rows("id, body, __unchanged")[:2] == [(1, KEPT, None), (2, None, '["body"]')]
    assert export.warned("body did not change", "snapshot")
    flattened = 3, encoded({"id": 3}), encoded({"schema": None, "payload": None}), {}
    stream.send(tombstone(first), flattened, stream.event("u", 2, 2, KEPT))
    export.run()
    assert export.rows("id, n, __unchanged") == [(2, 2, '["body"]')]


def test_max_shrink_holds_a_truncate_and_a_snapshot_that_lacks_rows(stream):
    def snapshot(*keys):
        source, marks = stream.source(), {keys[-1]: "last"}
        stream.send(*(stream.event("r", k, 1, source=source, snapshot=marks.get(k)) for k in keys))

    export = stream.export(write="merge", max_shrink=0.3)
    snapshot(1, 2, 3, 4)
    export.run()
    snapshot(2, 3)
    with pytest.raises(Held, match=r"snapshot, which would leave 2 of the 4 .*--allow-shrink"):
        export.run()
    assert export.run(allow_shrink=True).rows == 2
    stream.send(stream.event("u", 2, 5), stream.event("t"), stream.event("c", 7, 1))
    with pytest.raises(Held, match="truncate, which would leave 0 of the 2"):
        export.run()
    assert export.rows("id, n") == [(2, 5), (3, 1)]
    export.run(allow_shrink=True)
    assert export.rows("id") == [(7,)]


def test_a_refresh_keeps_the_old_rows_in_view_until_it_has_finished(stream):
    stream.send(stream.event("c", 1, 1, "a"), stream.event("c", 2, 1, "b"))
    export = stream.export(write="merge", chunk={"size": 1})
    export.run()
    stream.send(*stream.moved(1, 6, 2, KEPT))
    seen = []

    def look(event):
        if isinstance(event, Committed):
            seen.append((export.rows(ROW), export.manifest["complete"]))

    export.run(look, full_refresh=True)
    assert seen == [([(1, 1, "a"), (2, 1, "b")], True)] * 3
    assert export.rows(ROW) == [(2, 1, "b"), (6, 2, "a")]


def test_rows_with_no_key_are_refused_until_one_is_named(stream):
    partition, _, value, _ = stream.event("c", 1, 1, "a")
    stream.send((partition, None, value, {}))
    with pytest.raises(InputError, match=r"\[1\] at offset 0: the row has no key"):
        stream.export(write="merge").run()
    assert stream.export(write="merge", key="body").run().rows == 1


def test_an_update_of_the_key_that_is_one_event_moves_its_row(stream):
    def canal(kind, data, old=None):
        names = {"database": "db", "table": stream.name, "isDdl": False, "es": 1, "type": kind}
        rows = {"mysqlType": {"id": "int", "due": "date"}, "pkNames": ["id"], "data": data}
        return 0, None, encoded(names | rows | {"old": old}), {}

    stream.table = f"{stream.topic}.db.{stream.name}"
    stream.send(
        canal("INSERT", [{"id": "1", "due": "0000-00-00"}, {"id": "2", "due": None}]),
        canal("UPDATE", [{"id": "2", "due": None}, {"id": "3", "due": None}], [{}, {"id": "1"}]),
    )
    export = stream.export(write="merge")
    export.run()
    assert export.rows("id, due") == [(2, None), (3, None)]


@pytest.mark.parametrize(("size", "values"), [(1000, 1), (1000, 99), (2, 99), (3, 99)])
def test_rows_that_share_a_key_within_a_transaction_are_told_apart(stream, size, values):
    chance = random.Random(size)
    table = {4 * n: (1 + n % values, "x") for n in range(8)}
    stream.send(*(stream.event("c", key, *row) for key, row in table.items()))
    export = stream.export(write="merge", chunk={"size": size})
    for _ in range(3):
        keys = dict(zip(table, chance.sample(range(0, 40, 4), len(table)), strict=True))
        committed = {"ts_ms": stream.source()["ts_ms"]}
        for old, new in keys.items():
            source = stream.source() | committed
            gone = stream.event("d", old, *table[old], source=source, header="__debezium.newkey")
            come = stream.event("c", new, *table[old], source=source, header="__debezium.oldkey")
            stream.send(*(gone, tombstone(gone), come) * (old != new))
        table = {new: table[old] for old, new in keys.items()}
        export.run()
        assert export.rows(ROW) == sorted((key, *row) for key, row in table.items())
    assert export.warned("two rows had the same (id)")


def test_a_row_that_a_transaction_inserts_and_deletes_is_gone_however_often_it_is_sent(stream):
    committed = {"ts_ms": stream.source()["ts_ms"]}
    made, gone = (stream.event(op, 1, 1, "a", **committed) for op in "cd")
    export = stream.export(write="merge")
    stream.send(stream.event("c", 2, 1, "b"), made)
    export.run()
    stream.send(made, gone)
    export.run()
    assert export.rows("id") == [(2,)] and not export.warned("two rows")


def test_a_flattened_topic_with_no_schema_deletes_and_says_what_it_will_miss(stream):
    def record(key, value):
        return 0, encoded({"id": key}), encoded(value), {}

    added = {"__db": "db", "__schema": "public", "__table": stream.name}
    stream.send(record(1, {"id": 1, **added}), record(2, {"id": 2, **added}), record(1, None))
    export = stream.export(write="merge")
    export.run()
    assert export.rows("id") == [("2",)]
    assert export.warned("drops truncates") and export.warned("none of its DDL is watched")
