"""Puts the routes together, behind the guard."""

from collections.abc import Sequence
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from gatekeeper.config.rulebook import rulebook
from gatekeeper.config.sections import Config
from gatekeeper.registry.protocol import Registry
from gatekeeper.server import api, front, health, page
from gatekeeper.server.access import Guard
from gatekeeper.server.overview import Overview
from gatekeeper.server.problems import explain_failures
from gatekeeper.stream.board import Board
from gatekeeper.stream.part import Part


def application(
    config: Config, board: Board | None, registry: Registry, parts: Sequence[Part]
) -> Guard:
    """Blocks while it reads every verdict on the board."""
    app = FastAPI(
        title="Schema gatekeeper",
        version=version("schema-gatekeeper"),
        openapi_url=None if board is None else "/openapi.json",
        # FastAPI's viewers load their scripts from other hosts.
        docs_url=None,
        redoc_url=None,
        max_body_size=config.http.max_body_bytes,
    )
    explain_failures(app)
    if board is None:
        app.include_router(health.router(parts))
    else:
        overview = Overview(board)
        app.include_router(health.router(parts, health.BoardMetrics(board, overview)))
        app.include_router(api.router(board, overview, rulebook(config)))
        app.include_router(page.router(board, overview))
        app.mount("/static", StaticFiles(packages=[("gatekeeper.server", "static")]))
        app.include_router(front.router(config, registry, board))
    return Guard(app, config.http)
