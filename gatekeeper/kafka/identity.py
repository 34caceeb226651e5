"""Tells a topic from an earlier one of the same name."""

from collections.abc import Collection
from contextlib import closing, suppress
from typing import NamedTuple

from confluent_kafka import (
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import ClusterMetadata

from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.kafka.embedded import is_embedded
from gatekeeper.model.errors import Unavailable

NO_ID = ""
"""From a broker older than Kafka 2.8, a platform that has no ids, or for lack of a grant."""

_UNTOLD = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.UNSUPPORTED_VERSION,
    KafkaError._UNSUPPORTED_FEATURE,
}


class TopicIds:
    """Safe to share between threads."""

    def __init__(self, config: Config) -> None:
        self._client = clients.admin(config, allow_auto_create_topics=False)
        self._describes: bool | None = None

    def of(self, topics: Collection[str], timeout: float = clients.TIMEOUT) -> dict[str, str]:
        """A topic that does not exist is left out. Blocks, and may raise `Unavailable`."""
        try:
            self._client.poll(0)  # Its log lines would pile up unread.
            if self._describes is None:
                self._describes = not is_embedded(self._client.list_topics(min(topics), timeout))
            if self._describes:
                return self._describe(topics, timeout)
            return dict.fromkeys(topics, NO_ID)
        except KafkaException as error:
            # The client keeps asking one broker, even a dead one, until it lists a topic again.
            self._describes = None
            raise Unavailable(f"cannot describe the topics: {error.args[0].str()}") from error

    def _describe(self, topics: Collection[str], timeout: float) -> dict[str, str]:
        ids = {}
        asked = TopicCollection(list(topics))
        for name, answer in self._client.describe_topics(asked, request_timeout=timeout).items():
            code = error.args[0].code() if (error := answer.exception()) else None
            if code in _UNTOLD:
                ids[name] = NO_ID
            elif code != KafkaError.UNKNOWN_TOPIC_OR_PART:
                uuid = answer.result().topic_id
                given = uuid.get_most_significant_bits() or uuid.get_least_significant_bits()
                ids[name] = str(uuid) if given else NO_ID
        return ids


def ids_left_by(config: Config, group: str, cluster: ClusterMetadata) -> set[str]:
    """Those that a scanner committed with its offsets. Empty if it has none, or none are told.

    A consumer asks: librdkafka aborts the process if an admin call to a coordinator times out.
    """
    places = [TopicPartition(t, n) for t, each in cluster.topics.items() for n in each.partitions]
    with closing(clients.consumer(config, group)) as consumer, suppress(KafkaException):
        committed = consumer.committed(places, clients.TIMEOUT) if places else ()
        return {each.metadata or NO_ID for each in committed if each.offset >= 0}
    return set()


def role(topic: str) -> str:
    """Such as `verdicts`: what stays of its name in a copy under another namespace."""
    return topic.rpartition(".")[2]


def differ(old: str | None, new: str | None) -> bool:
    """Whether both ids are known, and are of two topics."""
    return bool(old and new and old != new)


class Turnover(NamedTuple):
    gone: list[str]
    replaced: list[str]


class TopicWatch:
    """Notices the topics that are deleted or made anew. For one thread at a time.

    With no ids, it knows that a topic is a new one only if it looked while there was none.
    """

    def __init__(self, config: Config, topics: Collection[str]) -> None:
        """Blocks while it learns what they are now. If it cannot, its first look does."""
        self._ids, self._topics = TopicIds(config), topics
        self._known: dict[str, str] = {}
        self._gone: set[str] = set()
        with suppress(Unavailable):
            self.look(clients.TIMEOUT)

    @property
    def unnamed(self) -> list[str]:
        return [topic for topic, id_ in self._known.items() if not id_]

    def look(self, timeout: float) -> Turnover:
        """Those that are gone now, and those replaced since the last look. Raises `Unavailable`."""
        now = self._ids.of(self._topics, timeout)
        replaced = [
            topic
            for topic, id_ in now.items()
            if differ(self._known.get(topic), id_) or (topic in self._gone and not id_)
        ]
        self._gone = self._known.keys() - now.keys()
        self._known |= {t: id_ for t, id_ in now.items() if id_ or t not in self._known}
        return Turnover(sorted(self._gone), sorted(replaced))
