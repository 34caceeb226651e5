"""Names and creates the gatekeeper's topics, and refuses existing ones that would lose state."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

from confluent_kafka import (
    OFFSET_END,
    KafkaError,
    KafkaException,
    Producer,
)
from confluent_kafka.admin import AdminClient, ClusterMetadata, NewTopic

from gatekeeper.config.sections import Config
from gatekeeper.kafka.clients import TIMEOUT, admin, require_broker
from gatekeeper.kafka.embedded import is_embedded
from gatekeeper.kafka.fitness import Flaw, inspect
from gatekeeper.kafka.identity import TopicIds, differ, ids_left_by
from gatekeeper.kafka.offsets import Offsets
from gatekeeper.kafka.polling import Partition
from gatekeeper.model.errors import GatekeeperError, InputError, Unavailable
from gatekeeper.retries import retrying

METADATA_REFRESH_MS = 970
"""How soon a new table's topic is found. A refresh that lands just as a join ends makes the client
join again, so in step with a broker's delay of whole seconds it would never finish."""

RECENT_BEATS = 16
"""Offsets back from the end that are sure to hold a heartbeat among transaction markers."""

_KAFKAS_OWN = "__consumer_offsets", "__transaction_state", "__share_group_state", "_schemas"
_DAY_MS = 24 * 60 * 60 * 1000
_COMPACTED = {"cleanup.policy": "compact"}

_CHANGE_SETTINGS = InputError, "change or drop what it refuses in worker.topic_settings"
_REFUSALS: dict[int, tuple[type[GatekeeperError], str]] = {
    KafkaError.POLICY_VIOLATION: _CHANGE_SETTINGS,
    KafkaError.INVALID_CONFIG: _CHANGE_SETTINGS,
    KafkaError.INVALID_REQUEST: _CHANGE_SETTINGS,
    KafkaError.INVALID_PARTITIONS: (InputError, "change worker.partitions"),
    KafkaError.INVALID_REPLICATION_FACTOR: (Unavailable, "check worker.replication_factor"),
    KafkaError.TOPIC_AUTHORIZATION_FAILED: (Unavailable, "grant the worker Create and Read on it"),
    KafkaError._UNSUPPORTED_FEATURE: (InputError, "set worker.replication_factor"),
}
_IF_MADE_BY_ACCIDENT = (
    "If a topic was lost and the broker made it again by itself, stop the workers, delete it and "
    "start them: see docs/recovery.md"
)


class Topics:
    """The names of the gatekeeper's own topics."""

    def __init__(self, config: Config) -> None:
        self.ddl = f"{config.namespace}.ddl"
        self.observations = f"{config.namespace}.observations"
        self.state = f"{config.namespace}.state"
        self.terms = f"{config.namespace}.terms"
        self.verdicts = f"{config.namespace}.verdicts"
        self.history = f"{config.namespace}.history"
        self.replies = f"{config.namespace}.replies"
        self.heartbeats = f"{config.namespace}.heartbeats"
        self.judged = f"{config.namespace}.judged"
        self.relays = f"{config.namespace}.relays"
        self.dead_letters = f"{config.namespace}.dead-letters"

    @property
    def internal(self) -> set[str]:
        """All but the DDL topic: the ones that must never be scanned."""
        return set(vars(self).values()) - {self.ddl}

    @property
    def decided(self) -> set[str]:
        """The ones that a decider writes in its transactions."""
        results = {self.verdicts, self.history, self.replies, self.dead_letters}
        return {self.state, self.heartbeats, *results}

    @property
    def outcomes(self) -> set[str]:
        """The ones that tell for good how each table stands."""
        return {self.state, self.verdicts, self.history}

    @property
    def aligned(self) -> set[str]:
        """A decider writes to the partition that it read from, so these must have as many."""
        return {self.observations, *self.decided} - {self.dead_letters}

    @property
    def not_data(self) -> set[str]:
        return {*self.internal, *_KAFKAS_OWN}


def discovery(config: Config) -> dict[str, object]:
    """Settings for a consumer whose patterns are to find new topics, and only those of data."""
    unwanted = (f"^{re.escape(t)}$".replace(r"\-", "-") for t in sorted(Topics(config).not_data))
    refresh = config.kafka.get("topic.metadata.refresh.interval.ms", METADATA_REFRESH_MS)
    return {"topic_metadata_refresh_interval_ms": refresh, "topic_blacklist": ",".join(unwanted)}


def _kept(days: int | None) -> dict[str, str]:
    retention = str(days * _DAY_MS) if days else "-1"
    return {"cleanup.policy": "delete", "retention.ms": retention, "retention.bytes": "-1"}


def settings(topics: Topics) -> dict[str, dict[str, str]]:
    """Only what both Confluent Cloud and MSK Serverless let a client set."""
    return {
        topics.observations: _kept(30),
        topics.state: _COMPACTED,
        topics.verdicts: _COMPACTED,
        topics.judged: _COMPACTED,
        topics.history: _kept(None),
        topics.terms: _kept(None),
        topics.replies: _kept(1),
        topics.heartbeats: _kept(1),
        topics.relays: _kept(1),
        topics.dead_letters: _kept(30),
        topics.ddl: _kept(30),
    }


class TopicSpec(NamedTuple):
    name: str
    partitions: int
    needs: dict[str, str]
    """The settings that it should have."""
    asks: dict[str, str]
    """Those that the request to create it names."""


def layout(config: Config, partitions: int | None = None) -> list[TopicSpec]:
    topics, overrides, specs = Topics(config), config.worker.topic_settings, []
    for name, defaults in settings(topics).items():
        needs, asks = defaults, defaults
        for key in ("*", name.removeprefix(f"{config.namespace}.")):
            given = next((each for topic, each in overrides.items() if topic == key), {})
            values = {k: _spelled(v) for k, v in (given or {}).items() if v is not None}
            kept = {} if given is None else {k: v for k, v in asks.items() if k not in given}
            needs, asks = needs | values, kept | values
        size = (partitions or config.worker.partitions) if name in topics.aligned else 1
        specs.append(TopicSpec(name, size, needs, asks))
    return specs


def _spelled(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def ensure_topics(config: Config, warn: Callable[[str], None] = lambda _: None) -> int:
    """Safe to call from many workers at once. Returns the number of partitions.

    `warn` hears of the settings that are harmful, and yet do not keep the worker from running.
    """
    topics, cluster = Topics(config), require_broker(config)
    client = admin(config, allow_auto_create_topics=is_embedded(cluster))
    try:
        counts = _set_up(config, client, cluster, warn)
    except KafkaException as error:
        raise Unavailable(f"cannot set up the topics: {error.args[0].str()}") from error
    _refuse(_misalignments(topics, counts))
    # The metadata names a new partition's leader a moment before that broker will answer for it.
    with closing(Offsets(config)) as offsets:
        partitions = [Partition(t, n) for t in counts for n in range(counts[t])]
        ends = offsets.of_new(partitions, OFFSET_END)
    # Something else may have made them again, as an operator of Kubernetes does.
    blank = not any(end for partition, end in ends.items() if partition.topic in topics.outcomes)
    if blank and not (is_embedded(cluster) or topics.outcomes.isdisjoint(cluster.topics)):
        _require_first_start(config, cluster)
    return counts[topics.state]


def inspect_topics(config: Config, cluster: ClusterMetadata) -> list[Flaw]:
    """What `ensure_topics` would refuse or warn of, among those that exist. It changes nothing."""
    if is_embedded(cluster):
        return []
    counts = {name: len(topic.partitions) for name, topic in cluster.topics.items()}
    needs = {spec.name: spec.needs for spec in layout(config) if spec.name in counts}
    return [*inspect(admin(config), needs), *_misalignments(Topics(config), counts)]


def awaits_first_start(config: Config, cluster: ClusterMetadata) -> bool:
    """Whether no worker has made the topics yet, as opposed to their being hidden by an ACL.

    Raises `InputError` if they were made, and are lost.
    """
    topics = Topics(config)
    if is_embedded(cluster) or not topics.outcomes.isdisjoint(cluster.topics):
        return False
    with closing(Offsets(config)) as offsets:
        refusal = offsets.refusal(topics.verdicts, TIMEOUT)
    if not refusal or refusal.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
        return False
    _require_first_start(config, cluster)
    return True


def _set_up(
    config: Config, client: AdminClient, cluster: ClusterMetadata, warn: Callable[[str], None]
) -> dict[str, int]:
    """Returns the number of each one's partitions."""
    topics = Topics(config)
    if is_embedded(cluster):
        return {name: partition_count(client, name) for name in settings(topics)}
    sizes = {n: len(cluster.topics[n].partitions) for n in topics.aligned if n in cluster.topics}
    specs = layout(config, max(sizes.values(), default=None))
    missing = [spec for spec in specs if spec.name not in cluster.topics]
    flaws = list(inspect(client, {spec.name: spec.needs for spec in specs if spec not in missing}))
    _refuse(flaws)
    if topics.outcomes.isdisjoint(cluster.topics):
        _require_first_start(config, cluster)
    _create(client, missing, config.worker.replication_factor)
    counts = {spec.name: partition_count(client, spec.name) for spec in specs}
    # A platform may have ignored the settings, or the broker made the topic a moment before us.
    flaws += inspect(client, {spec.name: spec.needs for spec in missing})
    _refuse(flaws)
    for flaw in flaws:
        warn(flaw.message)
    return counts


def _require_first_start(config: Config, cluster: ClusterMetadata) -> None:
    """For when no topic holds anything that was decided. Were they all lost, only the scanner's
    offsets tell. From those it would go on, and take each table's next shape for its baseline."""
    topics = Topics(config)
    if not (fed := ids_left_by(config, group := f"{config.namespace}.scanner", cluster)):
        return
    # Asked second, since another worker may have made the topics meanwhile.
    present = TopicIds(config).of([topics.observations]).get(topics.observations)
    if present is None or any(differ(each, present) for each in fed):
        raise InputError(
            f"the group {group} shows that a worker has run, but {topics.state} is lost, with the "
            "observations, the verdicts and the history. Restore a backup: see docs/recovery.md. "
            "To forget every hold and baseline instead, use a new namespace"
        )


def _create(client: AdminClient, specs: Sequence[TopicSpec], replicas: int | None) -> None:
    new = [NewTopic(s.name, s.partitions, replicas or -1, config=s.asks) for s in specs]
    answers = client.create_topics(new, request_timeout=3 * TIMEOUT) if new else {}
    for name, answer in answers.items():
        error = failure.args[0] if (failure := answer.exception()) else None
        if error and error.code() != KafkaError.TOPIC_ALREADY_EXISTS:
            kind, remedy = _REFUSALS.get(error.code(), (Unavailable, "try again"))
            raise kind(
                f"cannot set up the topics: {name} was not created ({error.str()}); {remedy}, or "
                "make by hand what gatekeeper topics prints"
            )


def _misalignments(topics: Topics, counts: Mapping[str, int]) -> list[Flaw]:
    size = counts.get(topics.state)
    return [
        Flaw(
            f"{name} has {counts[name]} partitions and {topics.state} {size}; they must be equal",
            fatal=True,
        )
        for name in sorted(topics.aligned)
        if size and counts.get(name, size) != size
    ]


def partition_count(client: AdminClient | Producer, name: str, at_least: int = 1) -> int:
    """A new topic or partition takes a moment to reach every broker's metadata."""
    for attempt in retrying("topic", lambda e: isinstance(e, KafkaException), timeout=TIMEOUT):
        with attempt:
            topic = client.list_topics(name, timeout=TIMEOUT).topics[name]
            if topic.error or len(topic.partitions) < at_least:
                raise KafkaException(topic.error or KafkaError(KafkaError._UNKNOWN_PARTITION))
    return len(topic.partitions)


def _refuse(flaws: Iterable[Flaw]) -> None:
    if problems := [flaw.message for flaw in flaws if flaw.fatal]:
        raise InputError("\n".join([*problems, _IF_MADE_BY_ACCIDENT]))
