"""Tells each webhook its news, by following the history topic.

An offset is committed only once its news is delivered, so a restart or an outage loses none. Each
webhook has a thread and a consumer group of its own, so one that is down neither delays the others
nor makes them repeat. In a group, one replica reads everything while the others stand by.
"""

import logging
import threading
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import httpx
from confluent_kafka import Consumer, KafkaException, Message, TopicPartition
from prometheus_client import Counter
from pydantic import ValidationError

from gatekeeper.config.http import WebhookFormat, WebhookSettings
from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.kafka.polling import subscribe
from gatekeeper.kafka.renewal import Stranded, stranding_watch
from gatekeeper.kafka.topics import Topics
from gatekeeper.logs import get_logger
from gatekeeper.model.verdicts import HistoryEntry
from gatekeeper.server.notify.announcement import announce
from gatekeeper.server.notify.bulletin import bulletin
from gatekeeper.server.notify.news import audience, news
from gatekeeper.verdicts.store import VerdictStore

MAX_AGE = timedelta(days=1)
"""Older entries are no longer news. So a webhook that is added later is not told all the past."""

MAX_RETRY_WAIT = 60.0
STUCK_AFTER = 120.0

DELIVERIES = Counter("gatekeeper_webhook_deliveries", "Tries at the webhook.", ["outcome"])
_SENT, _FAILED = DELIVERIES.labels("sent"), DELIVERIES.labels("failed")

log = get_logger(__name__)


class Outbox:
    """Gathers news, and says when to try sending it. Times are seconds on any one clock."""

    def __init__(self, settings: WebhookSettings) -> None:
        self._settings = settings
        self.clear()

    def clear(self) -> None:
        self.entries: list[HistoryEntry] = []
        self._first = self._last = self._retry_at = self._backoff = 0.0

    def add(self, entry: HistoryEntry, now: float) -> None:
        if not self.entries:
            self._first = now
        self._last = now
        self.entries.append(entry)

    def due(self, now: float) -> bool:
        settings = self._settings
        gathered = min(self._last + settings.group_wait, self._first + settings.max_wait)
        return bool(self.entries) and now >= max(gathered, self._retry_at)

    def failed(self, now: float, retry_after: float) -> None:
        """The news stays, and more may join it, however long the webhook is down."""
        self._backoff = min(max(2 * self._backoff, 1), MAX_RETRY_WAIT)
        self._retry_at = now + max(self._backoff, min(retry_after, MAX_RETRY_WAIT))


class Notifier:
    """With no `webhook` in the config, it does nothing."""

    name = "webhook"

    def __init__(self, config: Config, store: VerdictStore | None = None) -> None:
        """With a store, a pause is told as it is known by the time that it is sent."""
        hooks = config.webhook
        self._couriers = (
            [Courier(config, hooks, owner, store) for owner in (None, *hooks.owners)]
            if hooks
            else []
        )
        # httpx logs each request's URL, and a webhook's URL is its credential.
        logging.getLogger("httpx").setLevel(logging.WARNING)

    def run(self, stop: threading.Event) -> None:
        if not self._couriers:
            stop.wait()
            return
        with ThreadPoolExecutor(len(self._couriers), self.name) as pool:
            rounds = [pool.submit(courier.run, stop) for courier in self._couriers]
            wait(rounds, return_when=FIRST_EXCEPTION)
            stop.set()  # A failure of one ends the process, as that of any service does.
        for each in rounds:
            each.result()

    def unready(self) -> None:
        """A webhook that is down must not take the status page out of service. It has an alert."""

    def stuck(self) -> str | None:
        late = time.monotonic() - STUCK_AFTER
        if any(courier.last_turn and courier.last_turn < late for courier in self._couriers):
            return f"its loop has not turned for {STUCK_AFTER:.0f} s"
        return None


class Courier:
    """Serves one webhook: an owner's, or with None the default one."""

    def __init__(
        self,
        config: Config,
        settings: WebhookSettings,
        owner: str | None,
        store: VerdictStore | None,
    ) -> None:
        self._config, self._settings, self._owner, self._store = config, settings, owner, store
        self._hook = settings if owner is None else settings.owners[owner]
        self._hears = audience(owner, settings.owners)
        self._topic = Topics(config).history
        self.last_turn: float | None = None

    def run(self, stop: threading.Event) -> None:
        with httpx.Client(timeout=10) as client:
            while not stop.is_set():
                with suppress(Stranded):
                    self._follow(client, stop)

    def _follow(self, client: httpx.Client, stop: threading.Event) -> None:
        outbox = Outbox(self._settings)
        with self._consumer() as consumer, closing(stranding_watch(self._config)) as stranding:
            while not (partitions := self._partitions(consumer)):
                stranding.check(self._topic, consumer)
                if stop.wait(1):
                    return
            self._join(consumer, partitions, outbox)
            while not stop.is_set():
                stranding.check(self._topic, consumer)
                messages = consumer.consume(1000, timeout=0.2)
                self.last_turn = now = time.monotonic()
                for entry in filter(None, map(_fresh_entry, messages)):
                    if news(entry, self._hears):
                        outbox.add(entry, now)
                delivered = outbox.due(now) and self._deliver(client, outbox)
                if delivered or (messages and not outbox.entries):
                    _commit(consumer)

    def _deliver(self, client: httpx.Client, outbox: Outbox) -> bool:
        about = {"entries": len(outbox.entries), "owner": self._owner}
        body = self._body(list(map(self._sharpened, outbox.entries)))
        try:
            response = client.post(self._hook.url.get_secret_value(), json=body)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            # Its text may quote the URL.
            cause, asked = type(error).__name__, ""
        else:
            if response.is_success:
                _SENT.inc()
                log.info("webhook delivered", **about)
                outbox.clear()
                return True
            cause, asked = f"HTTP {response.status_code}", response.headers.get("retry-after", "")
        _FAILED.inc()
        log.warning("webhook failed", cause=cause, **about)
        outbox.failed(time.monotonic(), int(asked) if asked.isdecimal() else 0)
        return False

    def _body(self, entries: list[HistoryEntry]) -> object:
        if self._hook.format is WebhookFormat.JSON:
            return bulletin(entries, self._owner, self._hears).model_dump(mode="json")
        text = announce(entries, self._settings.page_url, self._hears)
        return {"text": text, "unfurl_links": False}

    def _sharpened(self, entry: HistoryEntry) -> HistoryEntry:
        """The history keeps a revision as it was first published.

        A row shows `note` dropped, and its statement then tells the same revision that it was
        renamed. The entry would name a change that no longer exists, and apart from the shards
        whose statement came first.
        """
        now = self._store.verdict(entry.table) if self._store else None
        if now and now.paused and now.revision == entry.revision:
            return entry.but(findings=now.findings, fingerprint=now.fingerprint)
        return entry

    def _consumer(self) -> Consumer:
        suffix = "" if self._owner is None else f".{quote(self._owner, safe='')}"
        return clients.consumer(
            self._config,
            f"{self._config.namespace}.webhook{suffix}",
            # Only under an eager one may a member read, and commit, what it was not given.
            partition_assignment_strategy="range",
            enable_auto_offset_store=True,
        )

    def _join(self, consumer: Consumer, partitions: list[int], outbox: Outbox) -> None:
        def take_all_or_none(_: Consumer, given: list[TopicPartition]) -> None:
            # Shards fall in every partition, and each reader would send a message of its own.
            leads = any(partition.partition == 0 for partition in given)
            consumer.assign([TopicPartition(self._topic, n) for n in partitions if leads])

        # What was gathered is not committed, so the next leader reads it again.
        subscribe(
            consumer, [self._topic], on_assign=take_all_or_none, on_revoke=lambda *_: outbox.clear()
        )

    def _partitions(self, consumer: Consumer) -> list[int]:
        """None until the broker answers and a decider has made the topic."""
        try:
            found = consumer.list_topics(self._topic, timeout=clients.TIMEOUT / 2)
            return list(found.topics[self._topic].partitions)
        except KafkaException:
            return []


def _fresh_entry(message: Message) -> HistoryEntry | None:
    if error := message.error():
        log.warning("webhook cannot read the history", cause=error.str())
        return None
    try:
        entry = HistoryEntry.model_validate_json(message.value() or b"")
    except ValidationError:
        log.warning("not a history entry", partition=message.partition(), offset=message.offset())
        return None
    return entry if entry.at is None or datetime.now(UTC) - entry.at < MAX_AGE else None


def _commit(consumer: Consumer) -> None:
    try:
        consumer.commit(asynchronous=False)
    except KafkaException as error:
        # The next commit covers these too. At worst the next leader repeats a message.
        log.warning("webhook offsets not committed", cause=error.args[0].str())
