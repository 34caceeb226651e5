"""The fault runs' checkers find each kind of harm. `make faults` also shows it with fencing off."""

from dataclasses import asdict

import pytest

from tests.faults.checker import OUTAGE, Report
from tests.faults.deliveries import Deliveries, Tally


def entry(revision, shape, cause="change", rule=None):
    findings = [{"rule": rule, "message": "", "severity": "breaking"}] if rule else []
    action = "pause" if rule else "resume"
    said = {"cause": cause, "fingerprint": shape, "action": action, "findings": findings}
    return {"revision": revision, **said}


def numbered(shapes):
    return [entry(revision, shape) for revision, shape in enumerate(shapes, 1)]


A, B, C = REPLAYED = numbered("abc")
HELD = entry(3, "c", rule=OUTAGE)
RELEASED = entry(4, "c", cause="registry")


@pytest.mark.parametrize(
    ("history", "verdicts", "harm"),
    [
        pytest.param([A, B, C], [C], {}, id="compacted"),
        pytest.param([A, B, HELD, RELEASED], [HELD, RELEASED], {}, id="an outage"),
        pytest.param([A, B, HELD], [HELD], {"still_held": 1}, id="an outage that never ends"),
        pytest.param(numbered("ac"), numbered("ac"), {"lost": 1}, id="a change passed over"),
        pytest.param([A, B, C], [A, B], {"lost": 1}, id="the last verdict missing"),
        pytest.param([A, B, C], [], {"lost": 1}, id="every verdict missing"),
        pytest.param(numbered("abbc"), [C], {"doubled": 1}, id="a change decided twice"),
        pytest.param([A, B, C, B], [C], {"doubled": 1, "reordered": 1}, id="a zombie's commit"),
        pytest.param(numbered("bac"), [C], {"reordered": 1}, id="changes swapped"),
        pytest.param([A, B, C], [B, A, C], {"reordered": 1}, id="verdicts swapped"),
    ],
)
def test_verdicts(history, verdicts, harm):
    report = Report()
    report.compare(REPLAYED, C, history, verdicts)
    found = asdict(report) | {"verdicts": 0, "outage_holds": 0}
    assert {kind: count for kind, count in found.items() if count} == harm
    assert report.clean == (not harm)


@pytest.mark.parametrize(
    ("assignments", "tally", "clean"),
    [
        ([[1, 2, 3]], Tally(3), True),
        ([[1, 2], [2, 3]], Tally(3, resumed=1), True),
        ([[1], [3]], Tally(2, lost=1), False),
        ([[1, 2, 2, 3]], Tally(3, doubled=1), False),
        ([[1, 3], [2]], Tally(3, reordered=1), False),
        ([[1, 2, 3, 4]], Tally(4, early=1), False),
    ],
)
def test_rows(assignments, tally, clean):
    deliveries = Deliveries(admitted=lambda row: row <= 3)
    for assignment, rows in enumerate(assignments):
        for row in rows:
            deliveries.add("orders", row, assignment)
    assert deliveries.tally({"orders": [1, 2, 3]}) == tally
    assert tally.clean == clean


def test_a_row_that_its_source_has_twice_is_due_twice():
    deliveries, due = Deliveries(lambda _: True), {"orders": [1, 2]}
    for row in 1, 1, 2, 2:
        deliveries.add("orders", row)
    assert deliveries.tally(due, stored=[1, 1, 2]).doubled == 1
