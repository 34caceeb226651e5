"""`--from-group`: moves a stopped consumer from the source topics to a relay's copies."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, suppress

from confluent_kafka import OFFSET_END, ConsumerGroupTopicPartitions, KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from gatekeeper.cdc.reader import Reader
from gatekeeper.cdc.record import Row, Unreadable
from gatekeeper.config.sections import Config
from gatekeeper.gate.gate import Gate
from gatekeeper.kafka import clients
from gatekeeper.kafka.clients import TIMEOUT
from gatekeeper.kafka.polling import Partition, offset, origin
from gatekeeper.kafka.tail import Tail
from gatekeeper.kafka.topics import Topics
from gatekeeper.model.admission import Admission, admit
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.model.sources import is_among
from gatekeeper.policy.rulebook import Rulebook
from gatekeeper.registry.connect import open_registry
from gatekeeper.relay.places import Places, group_of

_LOOK_BACK = 50
"""Records before the group's place. Some are tombstones, markers or other tables' rows."""

_JUDGED_WITHIN = 60.0


def take_over(config: Config, relay: str, group: str) -> None:
    """Gives the relay the group's offsets, and the group the start of the output topics.

    Partitions that the relay has begun are left alone, so it is safe to repeat.
    """
    settings, own, admin = config.relays[relay], group_of(config, relay), clients.admin(config)
    try:
        theirs, ours = _committed(admin, group), _committed(admin, own)
        read = {p: at for p, at in theirs.items() if is_among(p.topic, settings.topics)}
        if not (read or ours):
            raise InputError(f"--from-group: {group} has no offset in the topics of {relay}")
        copies = {settings.output(partition.topic) for partition in read}
        if read.keys() & ours.keys() and copies.isdisjoint(p.topic for p in theirs):
            raise InputError(
                f"--from-group: {relay} began elsewhere, so {group} would miss or repeat records "
                f"in its copies. Give {group} a relay of its own, or leave the flag out"
            )
        if not (read := {p: at for p, at in read.items() if p not in ours}):
            return
        _require_stopped(admin, group)
        if settings.translate:
            _require_untranslated(config, relay, group, read)
        sources = [p for p in _sources(config, relay) if p not in ours]
        with closing(Places(config, relay, {})) as places:
            if refused := places.outputs.prepare({p.topic for p in sources}):
                raise InputError("\n".join(f"{topic}: {why}" for topic, why in refused.items()))
            written = places.offsets.of_new(list(map(places.output, sources)), OFFSET_END)
            fresh = [p for p in sources if not written.get(places.output(p))]
            # Or a consumer that resets to the latest would miss what is copied before it returns.
            _commit(admin, group, dict.fromkeys(map(places.output, fresh), 0))
        _hand_over(admin, own, {p: read[p] for p in fresh if p in read})
    except KafkaException as error:
        raise Unavailable(f"--from-group: {error.args[0].str()}") from error


def _sources(config: Config, relay: str) -> Iterator[Partition]:
    topics = clients.require_broker(config).topics
    for name in topics.keys() - Topics(config).not_data:
        if is_among(name, config.relays[relay].topics):
            yield from (Partition(name, number) for number in topics[name].partitions)


def _require_untranslated(
    config: Config, relay: str, group: str, read: Mapping[Partition, int]
) -> None:
    """A consumer that has gone through a change by itself must not be sent back behind it."""
    with Gate(config, relay) as gate, Tail(config) as tail:
        firsts = {partition: tail.bounds(*partition)[0] for partition in read}
        spans = {p: range(max(firsts[p], at - _LOOK_BACK), at) for p, at in read.items() if at}
        last = [_judged(row, gate) for row in _last_rows(config, tail, spans)]
        past = [admission.table for admission in last if admission.translation]
        if not all(spans.values()):  # Retention has taken the rows that would tell.
            untold = set(gate.store.tables()) - {admission.table for admission in last}
            past += sorted(table for table in untold if relay in gate.require(table).translated)
    if past:
        raise InputError(
            f"--from-group: {group} has read, or may have read, rows of {past[0]} in a shape that "
            f"{relay} would turn back into an earlier one. See gatekeeper status {past[0]}, and "
            "accept the change first"
        )


def _last_rows(config: Config, tail: Tail, spans: Mapping[Partition, range]) -> Iterator[Row]:
    """Of each table in each span of offsets."""
    rulebook = Rulebook(helper_tables=config.policy.helper_tables)
    with open_registry(config) as registry:
        reader = Reader(config.sources, registry.schema, config.registry.apicurio_id)
        for partition, span in spans.items():
            rows = {}
            for message in tail.read([partition.at(span.start)]) if span else ():
                if offset(message) not in span:
                    break
                with suppress(Unreadable):
                    row = reader.read(message.value(), origin(message)).content
                    if isinstance(row, Row) and not rulebook.is_helper(row.table):
                        rows[row.table] = row
            yield from rows.values()


def _judged(row: Row, gate: Gate) -> Admission:
    """A worker that is new may not have come to it yet."""
    deadline = time.monotonic() + _JUDGED_WITHIN
    # A hold on what some documents contain says nothing of the shape that this row went out in.
    claim = row.claim()._replace(inspected=True)
    while (found := admit(claim, gate.consumer, gate.store, translates=True)).judging:
        if time.monotonic() > deadline:
            raise Unavailable(f"--from-group: {found.table} {found.obstacle}")
        if found.news and (sighting := row.sighting()):
            gate.report(row.source, sighting)
        time.sleep(0.1)
    return found


def _hand_over(admin: AdminClient, own: str, offsets: Mapping[Partition, int]) -> None:
    try:
        _commit(admin, own, offsets)
    except KafkaException:
        # A group takes offsets only while it is empty. Another copy may have been quicker.
        if not offsets.keys() <= _committed(admin, own).keys():
            raise


def _require_stopped(admin: AdminClient, group: str) -> None:
    if admin.describe_consumer_groups([group], request_timeout=TIMEOUT)[group].result().members:
        raise InputError(
            f"--from-group: {group} is still running, so its offsets still move. Stop it, start "
            "the relay, and then start it again on the output topics"
        )


def _committed(admin: AdminClient, group: str) -> dict[Partition, int]:
    request = [ConsumerGroupTopicPartitions(group)]
    answer = admin.list_consumer_group_offsets(request, require_stable=True, request_timeout=60)
    found: Collection = answer[group].result().topic_partitions  # type: ignore[type-arg]
    return {Partition.of(place): place.offset for place in found if place.offset >= 0}


def _commit(admin: AdminClient, group: str, offsets: Mapping[Partition, int]) -> None:
    if not offsets:
        return
    request = [ConsumerGroupTopicPartitions(group, [p.at(at) for p, at in offsets.items()])]
    answer = admin.alter_consumer_group_offsets(request, request_timeout=TIMEOUT)[group].result()
    for place in answer.topic_partitions:
        if place.error:
            reason = f"cannot commit for {group} in {place.topic}: {place.error.str()}"
            raise KafkaException(KafkaError(place.error.code(), reason))
