"""The released models read today's records that stand in for something larger."""

import json

from gatekeeper.decision.ledger.ledger import Ledger
from gatekeeper.model.events import Observation
from gatekeeper.policy.rulebook import Rulebook
from tests.decision.story import ddl
from tests.released.checkout import released

READER = """
import json, sys
from gatekeeper.model.verdicts import HistoryEntry, Verdict
verdict, entries = json.load(sys.stdin)
verdict = Verdict.model_validate_json(verdict)
widths = [len(HistoryEntry.model_validate_json(entry).columns or ()) for entry in entries]
print(json.dumps([verdict.action_for("billing"), verdict.admitted, widths]))
"""


def test_a_hold_for_size_pauses_a_released_reader_and_an_abridged_entry_has_its_columns():
    shapes = [", ".join(f"c{n} int" for n in range(width)) for width in (*range(1, 9), 300)]
    events = [ddl(n, shape) for n, shape in enumerate(shapes)]
    outcome = Ledger(Rulebook(), room=10_000).decide(Observation(source="shop", events=events))
    assert outcome.history[-2].abridged
    told = json.dumps([outcome.verdicts[-1].text, [entry.text for entry in outcome.history]])
    with released() as first:
        read = first.python("-c", READER, input=told, check=True)
    assert json.loads(read.stdout) == ["pause", {}, [*range(1, 9), 0]]
