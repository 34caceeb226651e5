import json
from dataclasses import replace

import pytest

from gatekeeper.config.rulebook import rulebook
from gatekeeper.model.errors import Held
from tests.export.shop import accept


def test_all_before_the_row_that_shows_a_new_kind_is_committed(stream):
    stream = replace(stream, name="strict")
    terms = {"on_drift": "fail", "inside": ["body"], "learning_rows": 2}
    stream.gate.store.judge_by(rulebook(stream.gate.config.but(tables={"*.strict": terms})))
    sizes = {4: 1, 8: 2, 12: 3.5, 16: "XL", 20: 5}
    stream.send(*(stream.event("c", k, 1, json.dumps({"size": v})) for k, v in sizes.items()))
    export = stream.export()
    with pytest.raises(Held, match=r"is held at offset 3: .* body\.size is string"):
        export.run()
    assert export.rows("id") == [(4,), (8,), (12,)]
    accept(stream.gate, stream.table)
    assert export.run().rows == 5
