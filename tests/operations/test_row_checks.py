"""`validate --connect` on made-up rows. tests/stack/test_validate.py has Debezium's own."""

import json

import pytest

from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.kafka.topics import ensure_topics
from gatekeeper.operations import sampling
from tests.cdc.records import ID, NOTE, avro_row, encoded, json_row
from tests.cli.checking import in_an_empty_directory, run, written  # noqa: F401
from tests.decision.story import Story, ddl
from tests.harness import publish

ORDERS, TOPIC = "shop.sales.public.orders", "shop.public.orders"
ROW = {"id": 1, "note": "a private value"}
FLAT = ROW | {"__op": "c"}


def enveloped(table, row=ROW):
    source = {"name": "shop", "db": "sales", "schema": "public", "table": table}
    return {"op": "c", "after": row, "source": source | {"sequence": '["1","2"]'}}


@pytest.fixture
def validated(embedded_kafka):
    def validate(rows, *, table=ORDERS, others=(), partitions=(), **sections):
        """The exit status, and the findings of the rows as text."""
        consumers = {"billing": {"table": table, "columns": ["id"]}}
        settings = {"kafka": embedded_kafka, "topics": ["^shop\\."], "consumers": consumers}
        config = Config.model_validate(settings := settings | sections)
        ensure_topics(config)
        story = Story(consumers=settings["consumers"])
        story.tell(ddl(10, "id int, note text", table, partitions=partitions))
        story.tell(*(ddl(10, "id int, note text", other) for other in others))
        producer = clients.producer(config)
        for verdict in story.records:
            for topic in "gatekeeper.verdicts", "gatekeeper.state":  # Or the state is lost.
                producer.produce(topic, verdict.model_dump_json(), verdict.table)
        assert producer.flush(30) == 0
        for topic, values in rows.items():
            publish(config, topic, *values)
        written("gatekeeper.yaml", settings)
        result = run("validate", "--connect", "--json")
        assert "private" not in result.output
        check = json.loads(result.stdout)["checks"][-1]
        assert (check["subject"], check["status"]) == ("rows for billing", result.exit_code)
        told = (f"{f['severity']} {f['rule']} {f['hint']}" for f in check["findings"])
        return result.exit_code, "\n".join(told) or check["note"]

    return validate


def test_rows_are_found_by_what_they_say_among_others_and_garbage(validated):
    rows = [json_row([ID, NOTE]), json_row([ID], table="orders_2027"), None, b"\xffprivate"]
    assert validated({"shop.all": rows}, table="shop.sales.orders") == (0, "read from shop.all")


def test_a_misspelt_topic_of_a_relay_is_noted(embedded_kafka):
    relays = {"mart": {"topics": [TOPIC, "shop.public.order", "^shop\\.public\\..*"]}}
    settings = {"kafka": embedded_kafka, "topics": ["^shop\\."], "relays": relays}
    publish(Config.model_validate(settings), TOPIC, FLAT)
    written("gatekeeper.yaml", settings)
    result = run("validate", "--connect")
    assert (result.exit_code, result.stdout.count("no topic matches")) == (0, 1)
    assert "no topic matches shop.public.order yet" in result.stdout


def test_a_topic_whose_schema_cannot_be_had_is_noted_and_passes(validated):
    status, told = validated({TOPIC: [avro_row(7, [ID])]})
    assert (status, f"{TOPIC} was not read" in told) == (0, True)


def test_only_the_latest_row_counts(validated):
    placed = FLAT | {"__source_sequence": '["1","2"]'}
    assert validated({TOPIC: [FLAT] * 30 + [placed]}) == (0, f"read from {TOPIC}")


def test_flattened_rows_that_a_router_has_left_without_their_table_fail(validated):
    status, told = validated({"shop.all.shards": [FLAT]})
    assert (status, told.startswith("breaking rows-misnamed A router")) == (1, True)


def test_a_missing_position_is_a_warning(validated):
    status, told = validated({TOPIC: [FLAT]})
    assert (status, told.startswith("notice rows-unplaced")) == (0, True)
    assert all(fields in told for fields in ("source.file,source.pos", "source.sequence"))


def test_rows_that_several_tables_fit_fail(validated):
    status, told = validated({TOPIC: [FLAT]}, others=["shop.eu.public.orders"])
    assert status == 1
    assert "breaking rows-ambiguous Set sources.shop.database to sales" in told


@pytest.mark.parametrize(("columns", "status"), [({"columns": ["id"]}, 1), ({}, 0)])
def test_rows_under_another_id_fail_if_a_contract_is_lost(validated, columns, status):
    consumers, sources = {"billing": {"table": ORDERS, **columns}}, {"shop": {"database": "sale"}}
    got, told = validated({TOPIC: [FLAT]}, sources=sources, consumers=consumers)
    assert (got, "rows-misnamed" in told, "sources.shop.database" in told) == (status, True, True)


def test_an_export_of_rerouted_rows_that_name_no_table_fails(validated):
    exports = {"billing": {"topic": "all.of.them", "table": ORDERS, "to": "out"}}
    status, told = validated({"all.of.them": [encoded(FLAT)]}, exports=exports)
    assert (status, "do not name their table" in told) == (1, True)


@pytest.mark.parametrize("row", [enveloped("orders_eu"), FLAT])
def test_a_partition_that_nothing_ties_to_its_table_fails(validated, row):
    status, told = validated({f"{TOPIC}_eu": [row]})
    assert status == 1
    assert all(fix in told for fix in ("publish.via.partition.root", "gatekeeper trigger"))


def test_a_partition_that_the_trigger_told_passes(validated):
    rows = {f"{TOPIC}_1": [enveloped("orders_1")]}
    assert validated(rows, partitions=[f"{ORDERS}_1"]) == (0, f"read from {TOPIC}_1")


@pytest.mark.parametrize(
    ("rows", "others"),
    [
        ({TOPIC: [enveloped("orders")], f"{TOPIC}_2026": [enveloped("orders_2026")]}, []),
        ({f"{TOPIC}_items": [enveloped("orders_items", {"id": 1, "sku": 2})]}, []),
        ({f"{TOPIC}_archive": [enveloped("orders_archive")]}, [f"{ORDERS}_archive"]),
        ({}, []),
    ],
)
def test_a_neighbour_with_a_like_name_fails_nothing(validated, rows, others):
    assert validated(rows, others=others)[0] == 0


def test_the_likeliest_topics_are_read_first(validated, monkeypatch):
    monkeypatch.setattr(sampling, "MAX_PARTITIONS", 4)
    rows = {"shop.a": [enveloped("orders")], "shop.z.orders": [enveloped("orders")]}
    assert validated(rows) == (0, "read from shop.z.orders")


def test_the_rows_of_one_shard_are_not_another_shards_misnamed(validated):
    eu = enveloped("orders")
    eu["source"]["db"] = "eu"
    consumers = {"billing": {"table": "shop.*.public.orders", "columns": ["id"]}}
    told = validated({TOPIC: [eu]}, others=["shop.eu.public.orders"], consumers=consumers)
    assert told == (0, f"read from {TOPIC}")
