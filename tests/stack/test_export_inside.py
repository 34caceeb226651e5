"""A field changes kind in real `jsonb` and `JSON` columns, on local state and with a worker."""

import json
from contextlib import ExitStack

import pytest

from gatekeeper.config.sections import Config
from gatekeeper.export.progress import Waiting
from gatekeeper.export.run import run_export
from gatekeeper.gate.gate import Gate
from gatekeeper.kafka.topics import ensure_topics
from gatekeeper.model.errors import Held
from gatekeeper.operations import adoption
from tests.export.shop import accept, dataset
from tests.harness import running_worker

pytestmark = pytest.mark.stack

ROWS = 1200


@pytest.mark.parametrize(
    ("dialect", "kind", "with_worker"), [("postgres", "jsonb", True), ("mysql", "json", False)]
)
def test_a_new_kind_waits_for_a_mend_or_an_accept(stack, tmp_path, dialect, kind, with_worker):
    def resize(key, size):
        db.execute(f"UPDATE t SET attrs = '{json.dumps({'size': size})}' WHERE id = {key}")

    def exported():
        documents = dataset(tmp_path / "out").sort_by("id")["attrs"].to_pylist()
        return [json.loads(text) for text in documents]

    def in_the_table():
        return [json.loads(t) for (t,) in db.execute("SELECT concat(attrs) FROM t ORDER BY id")]

    with ExitStack() as held:
        db = held.enter_context(stack.database(dialect))
        documents = ({"size": n / 2, "tags": ["a"] * (n % 2), f"{n}": None} for n in range(ROWS))
        values = ", ".join(f"({n}, '{json.dumps(each)}')" for n, each in enumerate(documents))
        db.execute(
            f"CREATE TABLE t (id int PRIMARY KEY, attrs {kind})", f"INSERT INTO t VALUES {values}"
        )
        table = f"db.{db.name}{'.public' * (dialect == 'postgres')}.t"
        export = {"url": db.url, "table": table, "to": str(tmp_path / "out"), "parallel": 3}
        settings = {
            "state_dir": tmp_path / "state",
            "tables": {table: {"inside": ["attrs"]}},
            "exports": {"t": export | {"chunk": {"size": 200}}},
        }
        if with_worker:
            settings = stack.settings(worker={"partitions": 1}) | settings
        config = Config.model_validate(settings)
        if with_worker:
            ensure_topics(config)
            held.enter_context(running_worker(config))
        gate = held.enter_context(Gate(config, "t"))
        if with_worker:
            found = adoption.from_database(db.url, "db", None)
            list(adoption.adopt(gate.store, "db", found.sightings.values()))

        def export_answering(answer):
            def on_progress(event):
                if isinstance(event, Waiting) and "attrs.size is" in event.reason:
                    assert exported() == before
                    answer()

            before = exported()
            run_export(config, "t", gate, on_progress=on_progress, timeout=60)
            assert exported() == in_the_table() != before

        run_export(config, "t", gate, timeout=60)
        assert exported() == (first := in_the_table())
        resize(700, "XL")
        with pytest.raises(Held, match=r"attrs\.size is string"):
            run_export(config, "t", gate, wait=False)
        assert exported() == first
        export_answering(lambda: resize(700, 1))
        resize(30, [1])
        export_answering(lambda: accept(gate, table))
