"""Which of a source's scripts have been applied, in a bounded number of records.

The latest have a record each. What is kept of an older one depends on how it could come again:

| Its id is | It comes again if | What stays |
|---|---|---|
| its sender's, or from a server's log | anyone sends it, at any time | the id's digest |
| made from its Kafka record | the scanner reads that record again | one offset a partition |
| made up for one request | never | nothing |
"""

from typing import Annotated, Literal

from gatekeeper.decision.ledger.attempts import Failure
from gatekeeper.decision.ledger.digests import Digests
from gatekeeper.decision.ledger.records import MARK, StateRecords
from gatekeeper.model.base import ABSENT_IF_EMPTY, Value
from gatekeeper.model.events import Script
from gatekeeper.model.positions import Position

MAX_RECENT = 256

_TEXT_DIGITS = 12
_SUMMARY = "summary"


class Folded(Value):
    """What is kept under a script's id."""

    version: Literal[1] = 1
    text: str | None = None
    """The first text's digest, or its start. Null where every text under the id counts as it."""
    failure: Failure | None = None
    """Set until a text under this id has been followed to its end."""
    unnamed: Annotated[Position | None, ABSENT_IF_EMPTY] = None
    """Where it arrived, if its sender gave it no id."""


class _Summary(Value):
    """Of the scripts that no longer have a record."""

    version: Literal[1] = 1
    count: int = 0
    reached: dict[str, tuple[int, int]] = {}
    """By `topic/partition`, the highest offset and timestamp of the unnamed ones."""


class Applied:
    def __init__(self, records: StateRecords, source: str) -> None:
        self._recent = records.section("script", source)
        self._older = records.section("scripts", source)
        self._digests = Digests(self._older)

    def get(self, id_: str) -> Folded | None:
        if text := self._recent.get(id_):
            return Folded.model_validate_json(text)
        note = self._digests.get(id_)
        return None if note is None else Folded(text=note or None)

    def is_read_again(self, script: Script) -> bool:
        """A topic that was made anew has low offsets too, but not old timestamps."""
        at = script.position
        if not (script.unnamed and at.record and at.record_ms):
            return False
        offset, ms = self._summary().reached.get(at.record[0], (-1, 0))
        return at.record[1] <= offset and at.record_ms <= ms

    def add(self, id_: str) -> int:
        """Gives the count of all that were ever added, which is the position of this one."""
        if (len(self._recent) + self._summary().count) % MAX_RECENT == 0:
            self._condense()
        self._recent[id_] = MARK
        return len(self._recent) + self._summary().count

    def describe(self, id_: str, folded: Folded) -> None:
        self._recent[id_] = folded.model_dump_json()

    def _condense(self) -> None:
        """A script that failed keeps its record, for its correction to go on from."""
        summary, notes = self._summary(), {}
        count, reached = summary.count, dict(summary.reached)
        for id_, text in list(self._recent.items()):
            folded = Folded.model_validate_json(text)
            if not (at := folded.unnamed):
                if folded.failure:
                    continue
                notes[id_] = (folded.text or "")[:_TEXT_DIGITS]
            elif at.record and at.record_ms:
                offset, ms = reached.get(at.record[0], (-1, 0))
                reached[at.record[0]] = max(offset, at.record[1]), max(ms, at.record_ms)
            del self._recent[id_]
            count += 1
        if count > summary.count:
            self._digests.update(notes)
            self._older[_SUMMARY] = _Summary(count=count, reached=reached).model_dump_json()

    def _summary(self) -> _Summary:
        return _Summary.model_validate_json(self._older.get(_SUMMARY, MARK))
