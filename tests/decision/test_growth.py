"""The benchmark's works, by their number of calls, which no machine's speed changes."""

import cProfile
from collections import Counter
from pathlib import Path

import pytest

import gatekeeper
from benchmarks import growth
from gatekeeper.decision.ledger.ledger import Ledger
from gatekeeper.decision.ledger.records import StateRecords
from gatekeeper.decision.registration import RegistryAnswer
from gatekeeper.model.events import Observation
from gatekeeper.policy.rulebook import Rulebook

FEW, STEP = 20, 6
"""Past the sizes up to which a catalog is searched whole and every shard is compared."""
OURS = str(Path(gatekeeper.__file__).parent)
# A table's own changes cost more each until its oldest eras are retired, which is later than this.
WORKS = {name.replace("{:,}", "N"): w for name, _, w in growth.WORKS if "One table" not in name}


def calls(work, size):
    with cProfile.Profile() as profile:
        work(size)
    ours = (e for e in profile.getstats() if getattr(e.code, "co_filename", "").startswith(OURS))
    return Counter({entry.code: entry.callcount for entry in ours})


@pytest.mark.parametrize("work", WORKS.values(), ids=WORKS)
def test_no_function_is_called_for_each_pair_of_tables_or_statements(work):
    work(FEW + 2 * STEP)  # fills the caches
    few, more, most = (calls(work, FEW + steps * STEP) for steps in range(3))
    assert most.total() > few.total()
    # With n * n / 2 calls, the second step has STEP * STEP more than the first.
    rising = [code for code in most if most[code] - 2 * more[code] + few[code] >= STEP * STEP]
    assert rising == []


def test_a_reply_that_waits_for_many_tables_is_not_written_whole_for_each():
    script = growth.Source().script(growth.each(growth.TABLE, 120))
    ledger = Ledger(Rulebook(), records := StateRecords(), registry=True)
    asked = ledger.decide(Observation(source="shop", events=(script,), request="r")).registrations
    replies, listed = [], []
    for registration in asked:
        replies += ledger.hear(RegistryAnswer(registration, None)).replies
        written = records.drain().items()
        listed += [t.count("shop.app.") for key, t in written if t and key.startswith("reply")]
    assert [reply.tables for reply in replies] == [{f"shop.app.t{n}": 1 for n in range(120)}]
    assert max(listed) <= 50
    assert not records.section("reply-page")
