"""Finds where to go on among observations that may be another topic's than the state was fed."""

from collections.abc import Iterator

from gatekeeper.worker.decider.journal import Input, Journal

_PAGE = 200


def resume_at(journal: Journal, *, replaced: bool | None, committed_at: float) -> int:
    """The offset of the first undecided observation.

    `replaced` is what the topic's id says, if it says anything. `committed_at` is when the state
    was last written. A copy has the decided records at other offsets, and a new topic has none.
    """
    offset, last = journal.progress.next_offset, journal.progress.last
    if not offset:
        return 0
    start, end = journal.input_start(), journal.input_end()
    if offset <= end and not replaced:
        if replaced is not None or offset <= start:
            return offset
        if _is_as_it_was(journal, start, committed_at):
            return offset
    if last is None:
        return start
    alike = [record for record in kept(journal, start) if record.landmark.digest == last.digest]
    if alike:  # A copy need not keep the timestamps.
        return min(alike, key=lambda record: record.landmark != last).offset + 1
    if replaced is False:  # The same topic has lost its end, as to an unclean election.
        return next((r.offset for r in kept(journal, start) if r.sent_at > last.sent_at), end)
    return start


def kept(journal: Journal, start: int) -> Iterator[Input]:
    """The observations from this offset on."""
    while page := journal.inputs(start, _PAGE):
        yield from page
        start = page[-1].offset + 1


def _is_as_it_was(journal: Journal, start: int, committed_at: float) -> bool:
    if last := journal.progress.last:
        before = journal.progress.next_offset - 1
        return any(record.landmark == last for record in journal.inputs(before, 1))
    # An earlier release noted no landmark. But it cannot have decided what was sent after it ended.
    return all(first.sent_at <= committed_at for first in journal.inputs(start, 1))
