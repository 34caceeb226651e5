"""Keeps a copy of the DDL topic from being applied again.

A script with no id is known by its offset, and a copy has it at another. Applied again, a table's
first `CREATE TABLE` would read as the revert of whatever holds it now.
"""

import time
from collections.abc import Iterable, Iterator
from typing import Literal

from gatekeeper.decision.ledger.records import MARK, StateRecords
from gatekeeper.logs import get_logger
from gatekeeper.model.base import Value
from gatekeeper.model.events import Event, Observation, Script
from gatekeeper.model.positions import SUBMITTED
from gatekeeper.model.verdicts import Verdict

_KEY = "times"

log = get_logger(__name__)


class _Times(Value):
    """Timestamps of the DDL topic's records."""

    version: Literal[1] = 1
    latest: int = 0
    """Of those that were decided."""
    floor: int = 0
    """What `latest` was when the topic was last replaced."""


class Resubmissions:
    def __init__(self, records: StateRecords) -> None:
        self._section = records.section("submitted")

    def sift(self, observation: Observation) -> Observation:
        """Without the scripts that were decided before their topic was replaced."""
        stamps = [_stamp(event) for event in observation.events]
        if not any(stamps):
            return observation
        floor = self._times().floor
        self.note(max(stamps))
        events = [
            e for e, at in zip(observation.events, stamps, strict=True) if not 0 < at <= floor
        ]
        if len(events) == len(stamps):
            return observation
        log.warning(
            "DDL from before its topic was replaced is taken as applied",
            source=observation.source,
            scripts=len(stamps) - len(events),
        )
        return observation.but(events=events)

    def note(self, stamp: int) -> None:
        """A publisher's fast clock must not shut out those who come later."""
        times = self._times()
        self._save(times.but(latest=max(times.latest, min(stamp, int(time.time() * 1000)))))

    def close_past(self, verdicts: Iterable[Verdict] = ()) -> None:
        """All that was decided so far may come again, and not be known by its id.

        With the state lost, `verdicts` tell how far that was.
        """
        self.note(max((stamp for verdict in verdicts for stamp in _stamps(verdict)), default=0))
        times = self._times()
        self._save(times.but(floor=times.latest))

    def _times(self) -> _Times:
        return _Times.model_validate_json(self._section.get(_KEY, MARK))

    def _save(self, times: _Times) -> None:
        if times.latest:
            self._section[_KEY] = times.model_dump_json()


def _stamps(verdict: Verdict) -> Iterator[int]:
    """The first release lists no eras, and names a script's record only in words: `ddl/0@3`."""
    for at in (verdict.position, *(start for era in verdict.eras for start in era.starts)):
        if at and at.log == SUBMITTED and "@" in at.text:
            yield at.record_ms or at.at_ms or 0


def _stamp(event: Event) -> int:
    at = event.position if isinstance(event, Script) else None
    return (at.record_ms or 0) if at and at.log == SUBMITTED and at.record else 0
