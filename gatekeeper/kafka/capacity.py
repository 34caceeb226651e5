"""How large a record the gatekeeper's topics take."""

from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource, ResourceType

from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.kafka.embedded import is_embedded
from gatekeeper.model.limits import MAX_MESSAGE_BYTES

_FRAMING = 1024
"""A broker counts the headers of the record and of its batch too."""

_REFUSALS = KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE


def is_too_large(error: KafkaError | None) -> bool:
    """Whether a record was refused for its size, so that to send it again is no use."""
    return error is not None and error.code() in _REFUSALS


def capacity(config: Config, *topics: str) -> int:
    """What all of these take. See `capacities`."""
    return min(capacities(config, *topics).values())


def capacities(config: Config, *topics: str) -> dict[str, int]:
    """The bytes of key and value that each of these takes in one record. Blocks while it asks.

    It does not count on compression, which a topic's `compression.type` may undo. A topic whose
    limit is not told, for lack of a grant or of the setting, is taken to have Kafka's default.
    """
    told = topic_settings(config, *topics)
    limits = {
        t: int(told[t].get("max.message.bytes", MAX_MESSAGE_BYTES + _FRAMING)) for t in topics
    }
    sent = int(config.kafka.get("message.max.bytes", clients.MAX_MESSAGE_BYTES))
    return {topic: min(sent, limit) - _FRAMING for topic, limit in limits.items()}


def topic_settings(config: Config, *topics: str) -> dict[str, dict[str, str]]:
    """As far as the broker tells them. Blocks while it asks."""
    admin = clients.admin(config)
    told: dict[str, dict[str, str]] = {topic: {} for topic in topics}
    with suppress(KafkaException):
        if not is_embedded(admin.list_topics(topics[0], timeout=clients.TIMEOUT)):
            asked = [ConfigResource(ResourceType.TOPIC, name) for name in topics]
            answers = admin.describe_configs(asked, request_timeout=clients.TIMEOUT)
            for topic, answer in answers.items():
                entries = {} if answer.exception() else answer.result()
                told[topic.name] = {key: each.value for key, each in entries.items() if each.value}
    return told
