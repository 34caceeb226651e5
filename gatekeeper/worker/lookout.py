"""Stops a worker whose topics are no longer the ones that it started with."""

import threading
from collections.abc import Iterable
from contextlib import closing, suppress
from itertools import chain
from typing import Self

from confluent_kafka import KafkaException

from gatekeeper.config.sections import Config
from gatekeeper.kafka.identity import TopicWatch
from gatekeeper.kafka.offsets import Offsets
from gatekeeper.kafka.polling import Partition
from gatekeeper.kafka.topics import Topics
from gatekeeper.model.errors import Unavailable

LOOK_EVERY = 1.0
PATIENCE = 2.0


class TopicsLost(Unavailable):
    """Start again: what each service knows of offsets is void, and a start mends what it can."""

    def __init__(self, topics: Iterable[str]) -> None:
        super().__init__(f"deleted or made anew: {', '.join(sorted(topics))}")


class Lookout:
    name = "topics"

    def __init__(self, config: Config, partitions: int) -> None:
        """Build it before the services that it is to stop have read anything."""
        self._config, topics = config, Topics(config)
        self._watch = TopicWatch(config, {*topics.internal, topics.ddl})
        self._partitions = [
            Partition(topic, number)
            for topic in self._watch.unnamed
            for number in range(partitions if topic in topics.aligned else 1)
        ]
        self._ends: dict[Partition, int] = {}
        self._gone: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, failure: BaseException | None, __: object) -> None:
        """Another service may have met the loss first, and taken it for an outage."""
        if isinstance(failure, Unavailable | KafkaException) and not isinstance(
            failure, TopicsLost
        ):
            lost: list[str] = []
            with suppress(Unavailable):
                lost = [*chain(*self._watch.look(PATIENCE))]
            if lost:
                raise TopicsLost(lost) from failure

    def run(self, stop: threading.Event) -> None:
        with closing(Offsets(self._config)) as offsets:
            while not stop.wait(LOOK_EVERY):
                lost: set[str] = set()
                with suppress(Unavailable):  # An outage is for the other services to tell of.
                    lost = self._lost() or self._shrunk(offsets)
                if lost:
                    raise TopicsLost(lost)

    def unready(self) -> None:
        """It ends the worker instead."""

    def stuck(self) -> None:
        """Each of its calls has a timeout."""

    def _lost(self) -> set[str]:
        """Gone at two looks in a row: a broker that has just started may not know a topic yet."""
        gone, replaced = self._watch.look(PATIENCE)
        still_gone, self._gone = self._gone.intersection(gone), set(gone)
        return {*still_gone, *replaced}

    def _shrunk(self, offsets: Offsets) -> set[str]:
        """A topic with no id shows that it is a new one by ending earlier."""
        before, self._ends = self._ends, self._ends | offsets.ends(self._partitions, PATIENCE)
        return {partition.topic for partition, end in before.items() if self._ends[partition] < end}
