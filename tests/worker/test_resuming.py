"""Where a decider goes on, among observations that may be another topic's."""

from types import SimpleNamespace

import pytest

from gatekeeper.worker.decider.journal import Input, Progress
from gatekeeper.worker.decider.resuming import resume_at

LAST = Input(2, b"c", 30.0)
"""The third observation, which was the last to be decided."""


def resumed(*records, first=0, replaced=None, last=LAST.landmark):
    log = [Input(offset, value, at) for offset, (value, at) in enumerate(records, first)]
    journal = SimpleNamespace(
        progress=Progress(partitions=1, next_offset=3, last=last),
        input_start=lambda: first,
        input_end=lambda: first + len(log),
        inputs=lambda start, most: [record for record in log if record.offset >= start][:most],
    )
    return resume_at(journal, replaced=replaced, committed_at=31)


@pytest.mark.parametrize("last", [LAST.landmark, None])
def test_with_no_ids_the_same_topic_is_told_from_a_longer_new_one(last):
    assert resumed((b"a", 10), (b"b", 20), (b"c", 30), (b"d", 40), last=last) == 3
    assert resumed((b"w", 50), (b"x", 60), (b"y", 70), (b"z", 80), last=last) == 0
    assert resumed((b"w", 50), last=last) == 0


def test_what_has_expired_is_no_sign_of_a_new_topic():
    assert resumed((b"d", 40), first=3) == 3


def test_a_copy_is_read_from_after_the_last_decided_one():
    assert resumed((b"c", 30), (b"d", 40), replaced=True) == 1
    assert resumed((b"c", 5), (b"b", 20), (b"b", 25), (b"c", 30), (b"c", 35), replaced=True) == 4
    assert resumed((b"b", 90), (b"c", 90), (b"d", 90), replaced=True) == 2


def test_a_topic_that_has_lost_its_end_is_not_decided_again():
    assert resumed((b"a", 10), (b"d", 40), replaced=False) == 1
