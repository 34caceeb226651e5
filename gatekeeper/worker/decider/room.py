"""How many bytes a decider may put in one record of each topic."""

from dataclasses import dataclass, field
from typing import Self

from gatekeeper.config.sections import Config
from gatekeeper.kafka.capacity import capacities
from gatekeeper.kafka.topics import Topics
from gatekeeper.model.errors import Unavailable
from gatekeeper.model.limits import MAX_MESSAGE_BYTES

_LEAST = 8192
"""Enough for a hold, a dead letter and a part of a state."""


class TooLarge(Unavailable):
    """The broker takes less than it was thought to."""

    def __init__(self, topic: str) -> None:
        super().__init__(f"{topic} refused a record for its size, so smaller ones are tried")
        self.topic = topic


@dataclass(frozen=True)
class Room:
    topics: Topics
    limits: dict[str, int] = field(default_factory=dict)

    @classmethod
    def asked(cls, config: Config) -> Self:
        topics = Topics(config)
        return cls(topics, capacities(config, topics.observations, *topics.decided))

    def of(self, *topics: str) -> int:
        return max(_LEAST, min(self.limits.get(topic, MAX_MESSAGE_BYTES) for topic in topics))

    @property
    def for_verdicts(self) -> int:
        return self.of(self.topics.verdicts, self.topics.history)

    def after(self, refusal: TooLarge, told: "Room") -> "Room":
        """What the broker now says, if its limit was lowered. If it does not say, half as much."""
        had, said = self.of(refusal.topic), told.of(refusal.topic)
        limits = {topic: min(self.of(topic), told.of(topic)) for topic in told.limits}
        return Room(self.topics, limits | {refusal.topic: said if said < had else had // 2})
