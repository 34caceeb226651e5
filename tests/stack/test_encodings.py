"""A column of every type, and each change of type, through real Debezium in each of its modes.

The truth is in the records themselves: each field's Connect schema, and its value.
"""

import json
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice

import pytest

from gatekeeper.cli.records import located
from gatekeeper.config.rulebook import rulebook
from gatekeeper.config.sections import Config
from gatekeeper.decision.ledger.ledger import Ledger
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.events import Observation, Sighting
from tests.stack.databases import DIALECTS
from tests.stack.recording import record, tables
from tests.stack.repetitions import repetitions

pytestmark = [pytest.mark.stack, pytest.mark.repeated]

TIMES = ("adaptive_time_microseconds", "connect", "isostring", "microseconds", "nanoseconds")
OF_ALL = {
    "decimal.handling.mode": ("precise", "double", "string"),
    "binary.handling.mode": ("bytes", "base64", "base64-url-safe", "hex"),
}
OF_MYSQL = OF_ALL | {
    "time.precision.mode": (*TIMES, "structured"),
    "bigint.unsigned.handling.mode": ("long", "precise"),
}
OF_POSTGRES = OF_ALL | {
    "time.precision.mode": (*TIMES, "structured", "adaptive"),
    "interval.handling.mode": ("numeric", "string"),
    "hstore.handling.mode": ("json", "map"),
    "include.unknown.datatypes": ("false", "true"),
}
SHORT = {"mysql": (0, 3), "mariadb": (1, 2), "postgres": (4, 5, 6)}
"""Between them, these connectors have each mode once."""
LONG = bool(repetitions(short=0, long=1))

NUMBERS = ("int8", "int16", "int32", "int64", "float", "double")
"""A reader of one of these can take any before it."""
RULES = rulebook(Config())


def modes(dialect):
    """A connector for each time mode, which has the most. No type has two modes of its own."""
    settings = OF_POSTGRES if dialect == "postgres" else OF_MYSQL
    rounds = zip(settings["time.precision.mode"], *map(cycle, settings.values()), strict=False)
    return {n: dict(zip(settings, values, strict=True)) for n, (_, *values) in enumerate(rounds)}


class Recording:
    """What one connector sent."""

    def __init__(self, path):
        self.sightings, self.rows = defaultdict(list), defaultdict(list)
        for _, observation in located([path], Config()):
            for event in (each for each in observation.events if isinstance(each, Sighting)):
                self.sightings[event.table.rpartition(".")[2]].append(event)
        for document in map(json.loads, path.read_text().splitlines()):
            if row := document["payload"].get("after"):
                (schema,) = (f for f in document["schema"]["fields"] if f["field"] == "after")
                fields = {
                    field["field"]: (field, meaning(row[field["field"]]))
                    for field in schema["fields"]
                }
                self.rows[document["payload"]["source"]["table"]].append(fields)

    def routes(self, table, column=None):
        """Its statements and its rows, as if it had no other column than the one given."""
        told = [only(each, column) if column else each for each in self.sightings[table.name]]
        return [[each for each in told if each.route.knows.rows is rows] for rows in (False, True)]


def meaning(value):
    """A structured time repeats its declared precision: null for TIME and 0 for TIME(0)."""
    return value | {"precision": value.get("precision") or 0} if isinstance(value, dict) else value


def only(sighting, name):
    columns = tuple(c for c in sighting.shape.columns if c.name in ("id", name))
    return sighting.but(shape=ColumnSet(columns=columns, key=sighting.shape.key))


def orders(statements, rows):
    """As the log has them, and with either topic read to its end before the other."""
    logged = sorted(statements + rows, key=lambda each: each.position.order)
    return logged, statements + rows, rows + statements


def judged(sightings):
    """The table's history, once nothing waits any more. A cast's own harm is not at issue here."""
    ledger, history = Ledger(RULES), []
    for each in sightings:
        source, event = each.table.partition(".")[0], each.but(rewritten={})
        history += ledger.decide(Observation(source=source, events=(event,))).history
    return [*history, *ledger.expire().history], ledger.verdict(sightings[0].table)


def hurt(verdict, names):
    return {
        name for name in names if any(f.breaking and f.concerns(name) for f in verdict.findings)
    }


def breaks_readers(before, after):
    """By Connect's type and the name of its meaning. An enum's members are text to any reader."""
    if before is None or after is None:
        return after is None
    was, now = before.get("items", before), after.get("items", after)
    if ("items" in before) != ("items" in after):
        return True
    if was.get("name") != now.get("name"):
        return (was.get("name"), now.get("name"), now["type"]) not in AS_TEXT
    if {was["type"], now["type"]} <= set(NUMBERS):
        return NUMBERS.index(was["type"]) > NUMBERS.index(now["type"])
    scales = {(field.get("parameters") or {}).get("scale") for field in (was, now)}
    return was["type"] != now["type"] or len(scales) > 1


AS_TEXT = {(f"io.debezium.data.{name}", None, "string") for name in ("Enum", "EnumSet")}


@pytest.fixture(scope="module")
def recordings(stack, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    files = {
        dialect: {
            folder / f"{dialect}-{n}.jsonl": properties
            for n, properties in modes(dialect).items()
            if LONG or n in SHORT[dialect]
        }
        for dialect in DIALECTS
    }
    with ThreadPoolExecutor(1 if LONG else len(DIALECTS)) as pool:
        list(pool.map(lambda dialect: record(stack, dialect, files[dialect]), DIALECTS))
    return {dialect: {p.stem: Recording(p) for p in paths} for dialect, paths in files.items()}


def test_the_short_run_has_every_mode():
    def values(numbers):
        return {pair for d in DIALECTS for n in numbers(d) for pair in modes(d)[n].items()}

    every = {(k, v) for of in (OF_MYSQL, OF_POSTGRES) for k, each in of.items() for v in each}
    assert values(SHORT.get) == values(modes) == every


@pytest.mark.parametrize("dialect", DIALECTS)
def test_no_type_pauses_its_table(recordings, dialect):
    """Neither at its first row nor at the first after a column is added, whichever comes first."""
    wrong = set()
    for mode, recording in recordings[dialect].items():
        for table in (*tables(dialect, "old"), *tables(dialect, "new")):
            assert len(recording.rows[table.name]) == 2
            for order in orders(*recording.routes(table)):
                history, verdict = judged(order)
                found = (f for entry in history for f in entry.findings if f.column != "more")
                wrong |= {(mode, table.columns.get(f.column), f.message) for f in found}
                assert verdict.columns[-1].name == "more"
                wrong |= {(mode, table.name, "blocked")} if verdict.blocked else set()
    assert sorted(wrong, key=str) == []


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_change_in_what_rows_carry_has_a_finding(recordings, dialect):
    wrong, tried = set(), set()
    for mode, recording in islice(recordings[dialect].items(), None if LONG else 1):
        for table in tables(dialect, "altered"):
            records, names = recording.rows[table.name], list(table.columns)
            faults = [*misjudged(*recording.routes(table), records, names)]
            for name, routes in alone(recording, table, tried) if LONG else ():
                faults += misjudged(*routes, records, [name])
            wrong |= {(mode, *table.columns[name][:2], fault) for name, fault in faults}
    assert sorted(wrong) == []


def alone(recording, table, tried):
    """Each new case that its declared types would pass, with no other column to cause a hold."""
    stated = [each.but(encodings={}) for each in recording.routes(table)[0]]
    for name in table.columns.keys() - hurt(judged(stated)[1], table.columns):
        forms = ((s.shape.by_name.get(name), s.encodings) for s in recording.sightings[table.name])
        case = tuple(c and (c.type, c.native, encodings.get(name)) for c, encodings in forms)
        if case not in tried:
            tried.add(case)
            yield name, recording.routes(table, name)


def misjudged(statements, rows, records, names):
    before, after = records[0], records[-1]
    by_rows, by_statements = (hurt(judged(route)[1], names) for route in (rows, statements))
    for order in orders(statements, rows):
        _, verdict = judged(order)
        by_both = hurt(verdict, names)
        for name in names:
            was, now = before.get(name, (None, None)), after.get(name, (None, None))
            faults = {
                "no finding": was != now and not any(f.concerns(name) for f in verdict.findings),
                "no pause": was != now and breaks_readers(was[0], now[0]) and name not in by_both,
                "hidden by its statement": name in by_rows - by_both,
                "a needless pause": name in by_both - by_rows - by_statements,
                "a second era": len(verdict.eras) > 2 and len(names) == 1,
            }
            yield from ((name, fault) for fault, found in faults.items() if found)
