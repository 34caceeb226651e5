"""Tells where a copy of a relay stands: in its logs, its metrics, and to the status page."""

import math
import threading
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.kafka.offsets import Offsets
from gatekeeper.kafka.polling import Partition
from gatekeeper.kafka.topics import Topics
from gatekeeper.logs import get_logger
from gatekeeper.model.errors import Unavailable
from gatekeeper.model.relays import MAX_LISTED, REPORT_EVERY, RelayHold, RelayReport
from gatekeeper.relay import metrics
from gatekeeper.relay.hanging import HangingWatch
from gatekeeper.relay.member import Stop
from gatekeeper.relay.relay import Relay, Survey

_PASSING = timedelta(seconds=REPORT_EVERY / 2)
"""A stop that one report alone has seen may be no more than a wait for a verdict."""

_ROOM = 60_000
"""Bytes of a report. One is sent every few seconds, and any topic takes this much."""

_log = get_logger(__name__)


class Reporter:
    """A service of its own, since it asks the broker and the relay must not wait for that."""

    name = "reporter"

    def __init__(self, config: Config, relay: Relay) -> None:
        self._config, self._relay = config, relay
        self._since: dict[tuple[Partition, int | None], datetime] = {}
        self._told: set[tuple[object, ...]] = set()
        self._counted = 0, 0, 0
        self._outage: str | None = None
        self._unheard = False
        self._lag = 0

    def run(self, stop: threading.Event) -> None:
        producer = clients.producer(self._config, message_timeout_ms=int(5000 * REPORT_EVERY))
        with (
            closing(Offsets(self._config)) as offsets,
            closing(HangingWatch(self._config, self._relay.relay)) as hanging,
        ):
            while not stop.is_set():
                survey = _with_hanging(self._relay.survey, hanging)
                self._send(producer, self._report(survey, offsets))
                stop.wait(REPORT_EVERY)
            self._send(producer, self._report(Survey(), offsets).but(running=False))
        producer.flush(2)
        producer.purge()

    def unready(self) -> str | None:
        return self._outage

    def stuck(self) -> None:
        """Reports are not worth a restart."""

    def _report(self, survey: Survey, offsets: Offsets) -> RelayReport:
        now, relay = datetime.now(UTC), self._relay
        places = ((stop.partition, stop.offset) for stop in survey.stops)
        self._since = {place: self._since.get(place, now) for place in places}
        stops = [s for s in survey.stops if now - self._since[s.partition, s.offset] > _PASSING]
        firsts = self._ask_broker(survey, stops, offsets)
        holds = [self._hold(stop, firsts.get(stop.partition, 0)) for stop in stops]
        holds.sort(key=lambda hold: math.inf if hold.expires_in is None else hold.expires_in)
        self._log(holds)
        report = RelayReport(
            relay=relay.relay,
            copy_id=relay.copy_id,
            at=now,
            trouble=self._outage or relay.unready(),
            partitions=len({*survey.committed, *(stop.partition for stop in survey.stops)}),
            lag=self._lag,
            copied=relay.copied,
            translated=relay.translated,
            held=len(holds),
            holds=tuple(holds[:MAX_LISTED]),
            targets=survey.targets[:MAX_LISTED],
        )
        self._measure(survey, stops, holds, now)
        return report

    def _ask_broker(
        self, survey: Survey, stops: list[Stop], offsets: Offsets
    ) -> dict[Partition, int]:
        """Notes the lag, and gives the first offset that is kept of each stopped partition."""
        try:
            ends = offsets.ends(survey.committed, REPORT_EVERY)
            firsts = offsets.starts([s.partition for s in stops], REPORT_EVERY)
        except Unavailable as error:
            self._outage = str(error)
            return {}
        self._outage = None
        self._lag = sum(max(end - survey.committed[p], 0) for p, end in ends.items())
        return firsts

    def _hold(self, stop: Stop, first_kept: int) -> RelayHold:
        deleted = stop.gap or (stop.offset is not None and stop.offset < first_kept)
        return RelayHold(
            topic=stop.partition.topic,
            partition=stop.partition.number,
            offset=stop.offset,
            table=stop.table,
            reason=stop.reason,
            since=self._since[stop.partition, stop.offset],
            expires_in=0 if deleted else stop.expiry and max(stop.expiry.left, 1),
        )

    def _log(self, holds: list[RelayHold]) -> None:
        told, self._told = self._told, set()
        for hold in holds:
            deleted = hold.expires_in == 0
            self._told.add(news := (hold.topic, hold.partition, hold.offset, hold.reason, deleted))
            if news not in told:
                where = hold.model_dump(include={"topic", "partition", "offset", "reason"})
                if deleted:
                    _log.error("records were deleted before they were copied", **where)
                else:
                    _log.warning("held", **where)

    def _measure(
        self, survey: Survey, stops: list[Stop], holds: list[RelayHold], now: datetime
    ) -> None:
        relay, before = self._relay, self._counted
        self._counted = relay.copied, relay.translated, relay.aborts
        counters = metrics.RECORDS, metrics.TRANSLATED, metrics.ABORTS
        for counter, total, earlier in zip(counters, self._counted, before, strict=True):
            counter.labels(relay.relay).inc(total - earlier)
        left = [hold.expires_in for hold in holds if hold.expires_in is not None]
        oldest = min((hold.since for hold in holds), default=now)
        for gauge, value in (
            (metrics.LAG, self._lag),
            (metrics.HELD, len(holds)),
            (metrics.OLDEST_HOLD, (now - oldest).total_seconds()),
            (metrics.EXPIRING, sum(bool(stop.expiry and stop.expiry.near) for stop in stops)),
            (metrics.RETENTION_LEFT, min(left, default=math.inf)),
            (metrics.GAPS, left.count(0)),
            (metrics.UNREADY_TARGETS, len(survey.targets)),
        ):
            gauge.labels(relay.relay).set(value)

    def _send(self, producer: Producer, report: RelayReport) -> None:
        topic, value = Topics(self._config).relays, report.within(_ROOM).model_dump_json()
        try:
            producer.produce(topic, value, report.relay, 0, self._delivered)
        except KafkaException as error:
            self._delivered(error.args[0], None)
        producer.poll(0)

    def _delivered(self, error: KafkaError | None, _: Message | None) -> None:
        if error and not self._unheard:
            _log.warning("the status page does not hear this relay", cause=error.str())
        self._unheard = error is not None


def _with_hanging(survey: Survey, hanging: HangingWatch) -> Survey:
    with suppress(Unavailable):
        stops = *survey.stops, *hanging.stops(survey.committed, REPORT_EVERY)
        return survey._replace(stops=tuple({stop.partition: stop for stop in stops}.values()))
    return survey
