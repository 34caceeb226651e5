"""Asks the decider about the routines that a script calls, before the script is blanked.

In `CALL p('orders', 'hunter2')` only the body of `p` says which argument names a table. An earlier
script defined it, perhaps months ago, and only the decider's catalog has it.
"""

import threading
import time
import uuid
from dataclasses import dataclass, field

from confluent_kafka import Message

from gatekeeper.cdc.statements import blanked
from gatekeeper.config.sections import Config
from gatekeeper.ddl.blanking.needs import Inputs
from gatekeeper.kafka.polling import key_text
from gatekeeper.kafka.tail import Follower, Tail
from gatekeeper.kafka.topics import Topics
from gatekeeper.model.errors import Unavailable
from gatekeeper.model.events import Inquiry, Observation, Reply, Script
from gatekeeper.model.positions import SUBMITTED
from gatekeeper.worker.scanner.outbox import Outbox

BRIEFLY = 0.25
"""Seconds that the scanner stands still for an answer. Then only the script's partition waits."""

ASK_AGAIN = 10.0
_MOST_OPEN = 64


@dataclass
class _Asked:
    request: str = field(default_factory=lambda: uuid.uuid4().hex)
    at: float = field(default_factory=time.monotonic)
    answered: threading.Event = field(default_factory=threading.Event)
    routines: Inputs = field(default_factory=dict)


class Inquiries:
    """It reads no reply until the first script needs one."""

    def __init__(self, config: Config, partitions: int, outbox: Outbox) -> None:
        self._config, self._partitions, self._outbox = config, partitions, outbox
        self._open: dict[str, _Asked] = {}
        """By the place of the script's record."""
        self._replies: Follower | None = None

    def blanked(self, observation: Observation) -> Observation:
        """Raises `Unavailable` until the decider has answered. Call it again then."""
        if not any(isinstance(event, Script) for event in observation.events):
            return observation
        events = (
            self._blanked(observation.source, event) if isinstance(event, Script) else event
            for event in observation.events
        )
        return observation.but(events=tuple(events))

    def close(self) -> None:
        if self._replies:
            self._replies.close()

    def _blanked(self, source: str, script: Script) -> Script:
        def ask(inquiry: Inquiry) -> Inputs:
            # A server's log has the DDL that a routine ran, and never the call.
            submitted = script.position.log == SUBMITTED
            return self._answer(source, script.position.text, inquiry) if submitted else {}

        return blanked(script, ask)

    def _answer(self, source: str, place: str, inquiry: Inquiry) -> Inputs:
        asked = self._open.get(place)
        overdue = not asked or not (
            asked.answered.is_set() or time.monotonic() < asked.at + ASK_AGAIN
        )
        # It must queue behind the source's earlier scripts, which may define the routine.
        if overdue and not self._outbox.has_unsent(source):
            self._follow_replies()
            asked = _Asked(asked.request) if asked else _Asked()
            self._open = dict([*self._open.items(), (place, asked)][-_MOST_OPEN:])
            if not self._outbox.inquire(source, asked.request, inquiry):
                asked.answered.set()  # With nothing. The script meets the same limit next.
            asked.answered.wait(BRIEFLY)
        if not (asked and asked.answered.is_set()):
            raise Unavailable("a script calls a routine, and the decider is yet to tell of it")
        self._open = {at: each for at, each in self._open.items() if at != place}
        return asked.routines

    def _follow_replies(self) -> None:
        if not self._replies:
            with Tail(self._config) as tail:
                ends = tail.recent(Topics(self._config).replies, range(self._partitions), 0)
            self._replies = Follower(self._config, ends, self._take)

    def _take(self, message: Message) -> None:
        for asked in self._open.values():
            if asked.request == key_text(message):
                asked.routines = Reply.model_validate_json(message.value() or b"").routines
                asked.answered.set()
