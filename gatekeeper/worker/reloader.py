"""Takes up an edited config file while the worker runs."""

import threading
import time
from collections.abc import Callable
from datetime import datetime
from typing import Protocol

from confluent_kafka import KafkaException

from gatekeeper.config.watching import ConfigWatch, Reading
from gatekeeper.logs import get_logger
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.policy.rulebook import Rulebook
from gatekeeper.worker import metrics

LOOK_EVERY = 0.25

log = get_logger(__name__)


class Enactor(Protocol):
    def propose(self, rulebook: Rulebook, saved_at: datetime | None) -> None:
        """May block, and raise `Unavailable` or `InputError`."""

    @property
    def in_force(self) -> bool:
        """Whether the terms that it was last given are."""


class Reloader:
    """Whatever the file holds, the last good terms stay in force and the worker goes on."""

    name = "config"

    def __init__(
        self,
        watch: ConfigWatch,
        enactor: Enactor | None,
        clock: Callable[[], float] = time.monotonic,
        *,
        listener: Callable[[Rulebook], None] | None = None,
    ) -> None:
        """With no `enactor`, it only tells of a bad file and of what needs a restart.

        `listener` hears the terms of each good edit.
        """
        self._listener = listener
        self._watch, self._enactor, self._clock = watch, enactor, clock
        self._asked, self._refused, self._stale = False, False, False
        self._unsent: Reading | None = None

    def ask(self) -> None:
        """Has the file read at once. Safe in a signal handler."""
        self._asked = True

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self.look()
            stop.wait(LOOK_EVERY)

    def unready(self) -> None:
        """A bad edit must not take every replica out of service. It has an alert."""

    def stuck(self) -> None:
        """Each of its calls has a timeout."""

    def look(self) -> None:
        file = str(self._watch.file)
        try:
            if self._watch.is_due(self._clock()) or self._asked:
                self._asked = False
                self._read()
            if self._unsent and self._enactor:
                self._enactor.propose(self._unsent.rulebook, self._unsent.saved_at)
            self._unsent = None
        except InputError as error:
            self._refused, self._unsent = True, None
            log.error("the config is refused; the last good one stays", cause=str(error))
        except (Unavailable, KafkaException) as error:
            log.warning("the edited config waits for Kafka", file=file, cause=str(error))
        stale = self._enactor is not None and not self._enactor.in_force
        if stale and not self._stale:
            log.warning("this file differs from the terms in force, which stay", file=file)
        self._stale = stale
        metrics.CONFIG_UNUSED.set(self._refused or stale or self._unsent is not None)

    def _read(self) -> None:
        if (reading := self._watch.read()) is None:
            return
        self._refused, self._stale, self._unsent = False, False, reading
        if self._listener:
            self._listener(reading.rulebook)
        log.info("the config was read", file=str(self._watch.file))
        metrics.CONFIG_AWAITS_RESTART.set(bool(reading.awaiting_restart))
        if reading.awaiting_restart:
            log.warning("these settings need a restart", settings=reading.awaiting_restart)
