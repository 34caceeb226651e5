"""The published schemas are those of the models, and real records satisfy them."""

import json

import jsonschema

from schemas.generate import HERE, documents
from tests.decision.story import Story, ddl


def test_the_schemas_are_not_stale():
    published = {path.name: path.read_text() for path in HERE.glob("*.json")}
    assert published == documents(), "run `make schemas`"


def test_real_records_satisfy_their_schemas():
    story = Story().tell(ddl(10, "a decimal(10,2)"), ddl(20, "a decimal(12,4)")).command("accept")
    for name, records in {"verdict": story.records, "history-entry": story.history}.items():
        schema = json.loads((HERE / f"{name}.schema.json").read_text())
        assert len(records) == 3
        for record in records:
            jsonschema.validate(json.loads(record.model_dump_json()), schema)
