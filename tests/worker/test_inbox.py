"""Gaps among the observations' offsets: those that markers leave, and those that retention does."""

import pytest

from gatekeeper.worker.decider.inbox import Inbox
from gatekeeper.worker.decider.journal import Input, Progress


class Log:
    """Stands for the journal, with a topic that has records at these offsets."""

    partition = 0

    def __init__(self, offsets, start, end):
        self.records = [Input(offset, b"", 0) for offset in offsets]
        self.progress, self.reads = Progress(partitions=1, next_offset=2), 0
        self.input_start, self.input_end = lambda: start, lambda: end

    def inputs(self, start, most):
        self.reads += 1
        return [record for record in self.records if record.offset >= start][:most]


@pytest.mark.parametrize(("start", "lost"), [(0, []), (2, []), (4, [2])])
def test_gaps_are_passed_in_one_read_and_only_what_expired_is_reported(start, lost, caplog):
    log, inbox = Log([5, 7, 8, 12], start, end=14), Inbox()
    inbox.offer(log.records[-1])
    offset, records = inbox.take(log, 0)
    assert (offset, list(records), log.reads) == (5, log.records, 1)
    assert [record.fields["count"] for record in caplog.records] == lost


def test_a_gap_in_what_faust_delivers_is_not_taken_for_a_marker():
    log, inbox = Log([2, 3, 4], start=0, end=5), Inbox()
    inbox.offer(log.records[0])
    inbox.offer(log.records[2])
    assert list(inbox.take(log, 0)[1]) == log.records[:1]


def test_markers_at_the_end_leave_no_lag():
    log, inbox = Log([], start=0, end=4), Inbox()
    assert inbox.lag(log, 2) == 2
    offset, records = inbox.take(log, 0)
    assert (list(records), inbox.lag(log, offset)) == ([], 0)
