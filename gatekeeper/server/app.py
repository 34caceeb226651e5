"""Puts the routes together, behind the guard."""

from collections.abc import Sequence
from importlib.metadata import version

from fastapi import FastAPI

from gatekeeper.config.sections import Config
from gatekeeper.server import health
from gatekeeper.server.access import Guard
from gatekeeper.server.problems import explain_failures
from gatekeeper.stream.board import Board
from gatekeeper.stream.part import Part


def application(
    config: Config, board: Board | None, registry: object, parts: Sequence[Part]
) -> Guard:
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
    app.include_router(health.router(board, parts))
    return Guard(app, config.http)
