"""Liveness, readiness and metrics: what every role serves."""

import math
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, REGISTRY, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from gatekeeper.server.overview import verdicts
from gatekeeper.stream.board import Board
from gatekeeper.stream.part import Part


class BoardMetrics(Collector):
    """Read at each scrape, so every replica gives the same. No table is named: scrapes are open."""

    def __init__(self, board: Board) -> None:
        self._board = board

    def collect(self) -> Iterator[GaugeMetricFamily]:
        now = datetime.now(UTC)
        every = verdicts(self._board)
        held = [verdict for verdict in every if verdict.paused]
        since = min((v.paused_since for v in held if v.paused_since), default=now)
        silence = self._board.silence()
        for name, meaning, value in (
            ("tables", "Tables that have a verdict.", len(every)),
            ("held_tables", "Tables on which some consumer is paused.", len(held)),
            ("oldest_hold_seconds", "Age of the oldest hold.", (now - since).total_seconds()),
            (
                "heartbeat_age_seconds",
                "Time since the quietest decider's heartbeat; +Inf if one has never been heard.",
                math.inf if silence is None else silence,
            ),
        ):
            yield GaugeMetricFamily(f"gatekeeper_{name}", meaning, value)


def router(board: Board | None, parts: Sequence[Part]) -> APIRouter:
    routes = APIRouter(include_in_schema=False)
    collectors = [REGISTRY] if board is None else [REGISTRY, BoardMetrics(board)]

    # The probes stay on the event loop. Requests that wait for a silent decider can fill the
    # thread pool, and that must not get this process restarted.
    @routes.get("/healthz")
    async def liveness() -> JSONResponse:
        return _probe({part.name: part.stuck() for part in parts})

    @routes.get("/readyz")
    async def readiness() -> JSONResponse:
        return _probe({part.name: part.stuck() or part.unready() for part in parts})

    @routes.get("/metrics")
    def metrics() -> Response:
        text = b"".join(generate_latest(collector) for collector in collectors)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return routes


def _probe(faults: dict[str, str | None]) -> JSONResponse:
    ok = not any(faults.values())
    parts = {name: fault or "ok" for name, fault in faults.items()}
    return JSONResponse({"ok": ok, "parts": parts}, 200 if ok else 503)
