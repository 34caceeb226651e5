"""Liveness, readiness and metrics: what every role serves."""

import math
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Protocol, runtime_checkable

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, REGISTRY, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from gatekeeper.model.tables import TableId
from gatekeeper.server.overview import Overview, State
from gatekeeper.verdicts.store import VerdictStore
from gatekeeper.worker.worker import Service

_MOST_NAMED = 20


@runtime_checkable
class Deciding(Protocol):
    def troubled(self) -> dict[TableId, str]:
        """The tables that it holds for their size or an error of ours, each with its trouble."""


class BoardMetrics(Collector):
    """Read at each scrape, so every replica gives the same. No table is named: scrapes are open."""

    def __init__(self, store: VerdictStore, overview: Overview) -> None:
        self._store, self._overview = store, overview
        store.silence()  # The first call starts to follow the heartbeats, which needs the broker.

    def collect(self) -> Iterator[GaugeMetricFamily]:
        now = datetime.now(UTC)
        groups = self._overview.by_state()
        held = groups[State.HELD]
        since = min((brief.paused_since for brief in held if brief.paused_since), default=now)
        silence = self._store.silence()
        for name, meaning, value in (
            ("tables", "Tables that have a verdict.", sum(map(len, groups.values()))),
            ("held_tables", "Tables on which some consumer is paused.", len(held)),
            ("warning_tables", "Tables that run and await an accept.", len(groups[State.WARNING])),
            ("oldest_hold_seconds", "Age of the oldest hold.", (now - since).total_seconds()),
            (
                "heartbeat_age_seconds",
                "Time since the quietest decider's heartbeat; +Inf if one has never been heard.",
                math.inf if silence is None else silence,
            ),
        ):
            yield GaugeMetricFamily(f"gatekeeper_{name}", meaning, value)
        # A relay that is gone exports nothing, so only a server can say that it is missing.
        meaning = "Copies of each configured relay that are reporting."
        copies = GaugeMetricFamily("gatekeeper_relay_copies", meaning, labels=["relay"])
        for relay in self._store.relays():
            copies.add_metric([relay.relay], relay.copies)
        yield copies


class HoldMetrics(Collector):
    """A series for each held table and consumer, up to a bound. The oldest holds keep theirs."""

    def __init__(self, overview: Overview, most: int) -> None:
        self._overview, self._most = overview, most

    def without_names(self) -> "HoldMetrics":
        return HoldMetrics(self._overview, 0)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        held, now = self._overview.by_state()[State.HELD], datetime.now(UTC)
        held.sort(key=lambda brief: brief.paused_since or now)
        holds = [(brief.table, *paused) for brief in held for paused in brief.paused.items()]
        meaning = "1 for each consumer that is paused on a table; * is the unlisted ones."
        named = GaugeMetricFamily("gatekeeper_held", meaning, labels=["table", "consumer", "owner"])
        for table, consumer, owner in holds[: self._most]:
            named.add_metric([table, consumer, owner or ""], 1)
        yield named
        meaning = "Series of gatekeeper_held that are left out: past its bound, or with no token."
        yield GaugeMetricFamily("gatekeeper_held_omitted", meaning, len(holds[self._most :]))


class ServiceMetrics(Collector):
    """Every process exports every counter, so this is how an alert tells that a role is gone."""

    def __init__(self, services: Sequence[Service]) -> None:
        self._services = services

    def collect(self) -> Iterator[GaugeMetricFamily]:
        meaning = "1 for each part of this process that is ready, else 0."
        ready = GaugeMetricFamily("gatekeeper_part_ready", meaning, labels=["part"])
        for service in self._services:
            ready.add_metric([service.name], not (service.stuck() or service.unready()))
        yield ready


def router(
    services: Sequence[Service], *more: Collector, holds: HoldMetrics | None = None
) -> APIRouter:
    """Anyone may scrape, but only one who may read the verdicts is told of a table by name."""
    routes = APIRouter(include_in_schema=False)
    collectors = [REGISTRY, ServiceMetrics(services), *more]
    deciders = [service for service in services if isinstance(service, Deciding)]

    # The probes stay on the event loop. Requests that wait for a silent decider can fill the
    # thread pool, and that must not get this process restarted.
    @routes.api_route("/healthz", methods=["GET", "HEAD"])
    async def liveness() -> JSONResponse:
        return _probe({service.name: service.stuck() for service in services})

    @routes.api_route("/readyz", methods=["GET", "HEAD"])
    async def readiness(request: Request) -> JSONResponse:
        faults = {service.name: service.stuck() or service.unready() for service in services}
        # They fail no probe: every other table goes on, and another pod would do no better.
        if troubled := sorted(each for decider in deciders for each in decider.troubled().items()):
            named = dict(troubled[:_MOST_NAMED]) if request.user else {}
            return _probe(faults, troubled={"count": len(troubled), "tables": named})
        return _probe(faults)

    @routes.get("/metrics")
    def metrics(request: Request) -> Response:
        own = [holds if request.user else holds.without_names()] if holds else []
        text = b"".join(generate_latest(collector) for collector in (*collectors, *own))
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return routes


def _probe(faults: dict[str, str | None], **more: object) -> JSONResponse:
    ok = not any(faults.values())
    services = {name: fault or "ok" for name, fault in faults.items()}
    return JSONResponse({"ok": ok, "parts": services, **more}, 200 if ok else 503)
