"""Confluent's REST API over HTTP, so that serializers and CI plugins need only a new URL."""

import json
import string
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import quote, unquote

from fastapi import APIRouter, Request, Response
from pydantic_core import from_json
from starlette.concurrency import run_in_threadpool

from gatekeeper.config.http import Role
from gatekeeper.config.sections import Config
from gatekeeper.policy.rulebook import Rulebook
from gatekeeper.registry.contexts import context_named, within
from gatekeeper.registry.protocol import Registry
from gatekeeper.registry.rest import MEDIA_TYPE, ROOTS, Call, Rejected
from gatekeeper.server.front.gateway import Gateway
from gatekeeper.server.front.review import Review
from gatekeeper.verdicts.store import VerdictStore

WARNING_HEADER = "Gatekeeper-Warning"

_METHODS = ["GET", "POST", "PUT", "DELETE"]
_WARNING_BYTES = 2000
"""Of them all. A proxy may refuse an answer whose headers are over 4 kB."""
_UNESCAPED = " " + string.punctuation.replace("%", "")


def router(
    config: Config, registry: Registry, store: VerdictStore, terms: Callable[[], Rulebook]
) -> APIRouter:
    """Only the path, query and body go on to the registry: never the caller's credentials."""
    gateway = Gateway(registry, Review(config, store, terms), config.front.enforce)

    async def relay(request: Request) -> Response:
        try:
            call = await _call(request)
            request.user.require(_role(call))
            body, warnings = await run_in_threadpool(gateway.send, call)
            return Response(body, headers=_warning_header(warnings), media_type=MEDIA_TYPE)
        except Rejected as rejection:
            error = json.dumps({"error_code": rejection.code, "message": rejection.reason})
            return Response(error, rejection.status, media_type=MEDIA_TYPE)

    routes = APIRouter(include_in_schema=False)
    for root in ROOTS:
        for path in (f"/{root}", f"/{root}/{{rest:path}}"):
            routes.add_api_route(path, relay, methods=_METHODS)
    routes.add_api_route("/contexts", relay)
    routes.add_api_route("/contexts/{rest:path}", relay, methods=_METHODS)
    return routes


async def _call(request: Request) -> Call:
    # The raw path, because a subject may hold an escaped slash. Java's client may add a last one.
    raw = request.scope["raw_path"].decode("latin-1").removeprefix("/").removesuffix("/")
    path = tuple(map(unquote, raw.split("/")))
    # The context goes into the subject, so that the review sees each call in one spelling.
    context = "."
    if path[0] == "contexts" and len(path) > 2 and ":" not in path[1].strip(":"):
        context, path = path[1], path[2:]
    is_known = path[0] in ROOTS or path == ("contexts",)
    if not is_known or not all(piece.strip(".") for piece in path):
        raise Rejected(404, 404, "there is no such route")
    # `force` on a registration would skip the level.
    query = {k: v for k, v in request.query_params.items() if k != "force" or path[0] == "mode"}
    body = _json(await request.body()) if request.method in ("POST", "PUT") else None
    return within(context_named(context), Call(request.method, path, body, query))


def _warning_header(warnings: Sequence[str]) -> dict[str, str]:
    """Percent-encoded, since a column's name may hold any character. The log has them whole."""
    text = quote("; ".join(each.removeprefix("warning: ") for each in warnings), _UNESCAPED)
    return {WARNING_HEADER: text[:_WARNING_BYTES].strip()} if text else {}


def _json(body: bytes) -> dict[str, Any]:
    try:
        members = from_json(body.decode("utf-8-sig"), allow_inf_nan=False)
    except ValueError as error:
        raise Rejected(400, 400, f"the body is not JSON: {error}") from None
    if not isinstance(members, dict):
        raise Rejected(400, 400, "the body must be a JSON object")
    return members


def _role(call: Call) -> Role:
    match call.method, *call.path:
        case ("GET", *_) | ("POST", "subjects", _) | ("POST", "compatibility", *_):
            return Role.READER
        case "POST", "subjects", _, "versions":
            return Role.PRODUCER
    return Role.OPERATOR
