"""Records what real connectors send for a column of every type, and for each change of type."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from confluent_kafka import TopicPartition

from gatekeeper.cdc.reader import Reader
from gatekeeper.cdc.record import Origin
from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from tests.stack.column_types import COUNTERS, FAMILIES, POSTGRES_TYPES
from tests.stack.servers import wait_until

WIDTH = 100
"""Columns a table, which keeps a row of MySQL's within its limit."""


@dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, tuple[str, str, str]]
    """The type that each has at first, the one that it has at last, and its value."""


def tables(dialect: str, kind: str) -> list[Table]:
    """`altered` ones change each type. `old` and `new` ones only get one more column."""
    families = FAMILIES[dialect].values()
    if kind == "altered":
        columns = [(old, new, f.value) for f in families for old, new in f.alterations]
    else:
        columns = [(each, each, f.value) for f in families for each in f.members]
        columns += [(each, each, "DEFAULT") for each in COUNTERS[dialect]]
    named = [(f"c{n}", column) for n, column in enumerate(columns)]
    starts = range(0, len(named), WIDTH)
    return [Table(f"{kind}_{start}", dict(named[start : start + WIDTH])) for start in starts]


def record(stack, dialect: str, modes: dict[Path, dict]) -> None:
    """Plays one history before a connector for each file, and writes their records there.

    The `old` tables are there for the snapshot, and so are described as the catalog has them.
    """
    old, new, altered = (tables(dialect, kind) for kind in ("old", "new", "altered"))
    with stack.database(dialect) as database, ExitStack() as running:
        if dialect == "postgres":
            database.execute(POSTGRES_TYPES)
        database.execute(*(sql for table in old for sql in _made(dialect, table)))
        connectors = {
            path: running.enter_context(stack.connector(database, properties=properties))
            for path, properties in modes.items()
        }
        if dialect == "postgres":
            database.execute(files("gatekeeper.cdc.debezium").joinpath("trigger.sql").read_text())
        database.execute(*(sql for table in (*new, *altered) for sql in _made(dialect, table)))
        # PostgreSQL's connector asks the catalog as it decodes a row, so it must not lag.
        for connector in connectors.values():
            _read(stack, [connector.topic(altered[-1].name)], _is_row)
        for table in (*old, *new, *altered):
            database.execute(*_changed(dialect, table))
        database.execute("CREATE TABLE last (id int)")
        for path, connector in connectors.items():
            topics = [connector.topic(table.name) for table in (*old, *new, *altered)]
            ddl = connector.prefix + ".message" * (dialect == "postgres")
            records = _read(stack, [ddl], _tells_of_last) + _read(stack, topics, _is_second_row)
            path.write_text("".join(f"{json.dumps(each)}\n" for each in records))


def _made(dialect: str, table: Table) -> Iterator[str]:
    columns = ", ".join(f"{name} {old} " for name, (old, _, _) in table.columns.items())
    yield f"CREATE TABLE {table.name} (id int PRIMARY KEY, {columns})"
    yield _insert(dialect, table, 1)


def _changed(dialect: str, table: Table) -> Iterator[str]:
    clause = "ALTER {0} TYPE {1} USING {0}::text::{1}" if dialect == "postgres" else "MODIFY {} {}"
    changes = [clause.format(n, new) for n, (old, new, _) in table.columns.items() if old != new]
    if changes:
        yield f"DELETE FROM {table.name}"  # Not every value has a form in every neighbour.
    yield f"ALTER TABLE {table.name} {', '.join(changes) or 'ADD more int'}"
    yield _insert(dialect, table, 2)


def _insert(dialect: str, table: Table, id_: int) -> str:
    values = (
        f"{value}::{types[id_ - 1]}" if dialect == "postgres" and value != "DEFAULT" else value
        for *types, value in table.columns.values()
    )
    return (
        f"INSERT INTO {table.name} (id, {', '.join(table.columns)})"
        f" VALUES ({id_}, {', '.join(values)})"
    )


def _is_row(record: dict) -> bool:
    return bool(record["payload"]["after"])


def _is_second_row(record: dict) -> bool:
    return _is_row(record) and record["payload"]["after"]["id"] == 2


def _tells_of_last(record: dict) -> bool:
    told = Reader({}).read_json(record, Origin()).content
    return (
        any(getattr(event, "table", "").endswith(".last") for event in told.events)
        if told
        else False
    )


def _read(stack, topics: list[str], is_last) -> list[dict]:
    """Each topic in turn, up to the record that `is_last` accepts."""
    records = []
    with closing(clients.consumer(Config.model_validate(stack.settings()), "unused")) as consumer:
        wait_until(lambda: consumer.list_topics(timeout=30).topics.keys() >= {*topics}, topics[-1])
        consumer.assign([TopicPartition(topic, 0, 0) for topic in topics])
        unfinished = set(topics)
        while unfinished:
            message = consumer.poll(120)
            assert message is not None, f"no more records in {unfinished}"
            if message.value() and message.topic() in unfinished:
                records.append((message.topic(), record := json.loads(message.value())))
                unfinished -= {message.topic()} if is_last(record) else set()
    return [record for _, record in sorted(records, key=lambda each: topics.index(each[0]))]
