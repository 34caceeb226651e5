"""No verdict is lost, doubled or reordered. `make faults` is the long form of this."""

import pytest

from tests.faults.run import FAULTS, run

pytestmark = [pytest.mark.stack, pytest.mark.timeout(900)]


def test_verdicts_equal_a_replay_under_every_fault(stack, tmp_path):
    size = {"changes": 210, "tables": 20, "sources": 4, "workers": 2, "partitions": 3}
    report, done = run(stack, tmp_path, seed=1, faults=FAULTS, **size)
    assert report.clean, report
    assert report.verdicts > size["tables"]
    assert report.outage_holds
    # The seed alone decides these.
    assert all(done[kind] for kind in ("command", "redelivered", "garbage"))
