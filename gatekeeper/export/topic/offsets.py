"""Where an export is in its topic, whether the topic still has that place, and moving it."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from confluent_kafka import KafkaException, TopicCollection, TopicPartition

from gatekeeper.config.sections import Config
from gatekeeper.export.definition import Definition
from gatekeeper.export.manifest import Manifest, TopicState
from gatekeeper.kafka import clients
from gatekeeper.kafka.clients import TIMEOUT
from gatekeeper.kafka.embedded import is_embedded
from gatekeeper.model.errors import InputError, Unavailable

_OFFSETS = re.compile(r"\d{1,9}:\d{1,18}(,\d{1,9}:\d{1,18})*", re.ASCII)
_NO_ID = "A" * 22
"""What a broker older than Kafka 2.8 answers."""


class Extent(NamedTuple):
    """What a topic holds."""

    id: str | None
    spans: dict[int, range]

    @property
    def earliest(self) -> dict[int, int]:
        return {number: span.start for number, span in self.spans.items()}


class Topic:
    """Each call asks the broker."""

    def __init__(self, export: Definition, config: Config) -> None:
        self.name, self._config = export.settings.topic or "", config
        cluster = clients.require_broker(config)
        if self.name not in cluster.topics:
            raise InputError(f"there is no topic {self.name}")
        self._partitions = sorted(cluster.topics[self.name].partitions)
        self._admin = None if is_embedded(cluster) else clients.admin(config)

    def id(self) -> str | None:
        if self._admin is None:
            return None
        with self.errors():
            asked = TopicCollection([self.name])
            (answer,) = self._admin.describe_topics(asked, request_timeout=TIMEOUT).values()
            found = str(answer.result().topic_id)
        return None if found == _NO_ID else found

    def extent(self) -> Extent:
        group = f"{self._config.namespace}.export"
        with self.errors(), closing(clients.consumer(self._config, group)) as client:
            places = (TopicPartition(self.name, number) for number in self._partitions)
            return Extent(
                self.id(),
                {p.partition: range(*client.get_watermark_offsets(p, TIMEOUT)) for p in places},
            )

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            raise Unavailable(f"{self.name}: {error.args[0].str()}") from error


def describe(manifest: Manifest) -> str:
    """In the form that `moved` takes."""
    return _text(manifest.offsets)


def moved(export: Definition, config: Config, manifest: Manifest, value: str) -> Manifest:
    """`value` is `earliest`, `latest`, or the next offsets of some partitions: `0:120,1:98`."""
    extent, state = Topic(export, config).extent(), manifest.topic or TopicState()
    ends = {number: span.stop for number, span in extent.spans.items()}
    named = {"earliest": extent.earliest, "latest": ends}.get(value) or _parsed(value)
    anew = is_another(manifest, extent)
    offsets = extent.earliest | ({} if anew else manifest.offsets) | named
    for number, offset in offsets.items():
        if (span := extent.spans.get(number)) is None:
            raise InputError(f"{export.settings.topic} has no partition {number}")
        if not span.start <= offset <= span.stop:
            raise InputError(
                f"{export.settings.topic}[{number}] runs from offset {span.start} to {span.stop}, "
                f"so the export cannot be at {offset}. Name an offset in that range"
            )
    again = {n for n, offset in offsets.items() if anew or offset < manifest.offsets.get(n, 0)}
    state = state.but(
        id=extent.id,
        began=state.began if manifest.offsets else offsets,
        # The first release kept no id, so its rows may be of any topic of this name.
        outlived=state.outlived or bool(manifest.rows and (anew or manifest.topic is None)),
        merged={n: position for n, position in state.merged.items() if n not in again},
        deleting=(),
    )
    return manifest.but(offsets=offsets, topic=state)


def is_another(manifest: Manifest, extent: Extent) -> bool:
    """Whether the topic is known not to be the one that the offsets count in."""
    if manifest.topic and manifest.topic.id and extent.id:
        return manifest.topic.id != extent.id
    ends = {number: span.stop for number, span in extent.spans.items()}
    return any(offset > ends.get(number, -1) for number, offset in manifest.offsets.items())


def made_again(export: Definition) -> InputError:
    return InputError(
        f"{export.settings.topic} was made again, and is not the topic that {export.name} has "
        f"read. To keep the rows in {export.place} and go on from the new topic's start, run: "
        + _moving(export, "earliest")
    )


def unread(export: Definition, manifest: Manifest, extent: Extent) -> dict[int, range]:
    """The offsets that are left to read. Raises if any were lost."""
    if is_another(manifest, extent):
        raise made_again(export)
    # A partition that was added since the last run must be read from its very start.
    starts = dict.fromkeys(extent.spans, 0) | (manifest.offsets or extent.earliest)
    if lost := {n: span.start for n, span in extent.spans.items() if starts[n] < span.start}:
        gaps = (f"[{n}] offsets {starts[n]} to {low - 1}" for n, low in lost.items())
        raise InputError(
            f"{export.settings.topic}{', '.join(gaps)} were deleted before they were read. To keep "
            f"the rows in {export.place} and go on without those records, run: "
            f"{_moving(export, _text(lost))}\nA new snapshot by the connector then sends every row."
        )
    if beyond := {n: span.stop for n, span in extent.spans.items() if starts[n] > span.stop}:
        raise InputError(
            f"{export.settings.topic} has lost records that were read, and ends at "
            f"{_text(beyond)}. Name the offsets to go on from: {_moving(export, 'OFFSETS')}"
        )
    return {number: range(starts[number], span.stop) for number, span in extent.spans.items()}


def still_has(manifest: Manifest, extent: Extent) -> bool:
    """Whether the topic reaches back to the first of the manifest's rows."""
    state = manifest.topic or TopicState()
    kept = all(low <= state.began.get(number, 0) for number, low in extent.earliest.items())
    return kept and not state.outlived and not is_another(manifest, extent)


def _moving(export: Definition, value: str) -> str:
    return export.command("watermark", "--set", value, "--reason", "WHY")


def _text(offsets: dict[int, int]) -> str:
    return ",".join(f"{number}:{offset}" for number, offset in sorted(offsets.items()))


def _parsed(value: str) -> dict[int, int]:
    if not _OFFSETS.fullmatch(value):
        raise InputError(
            "a topic's watermark is `earliest`, `latest`, or partitions with their next offsets, "
            "such as 0:120,1:98"
        )
    pairs = (pair.partition(":") for pair in value.split(","))
    return {int(number): int(offset) for number, _, offset in pairs}
