"""The published schemas are those of the models, and real records satisfy them."""

import json
import subprocess
import sys
from pathlib import Path

import jsonschema

from tests.decision.story import Story, ddl

HERE = Path(__file__).parents[1] / "schemas"


def test_the_schemas_are_not_stale(tmp_path):
    subprocess.run([sys.executable, HERE / "generate.py", tmp_path], check=True)
    published, fresh = ({p.name: p.read_text() for p in d.glob("*.json")} for d in (HERE, tmp_path))
    assert published == fresh, "run `make schemas`"


def test_real_records_satisfy_their_schemas():
    story = Story().tell(ddl(10, "a decimal(10,2)"), ddl(20, "a decimal(12,4)")).command("accept")
    for name, records in {"verdict": story.records, "history-entry": story.history}.items():
        schema = json.loads((HERE / f"{name}.schema.json").read_text())
        assert len(records) == 3
        for record in records:
            jsonschema.validate(json.loads(record.model_dump_json()), schema)
