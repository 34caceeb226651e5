"""Turns every failure into one JSON shape, which is also the schema registry's."""

from collections.abc import Mapping

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from gatekeeper.model.errors import GatekeeperError, InputError, OutcomeUnknown, Unavailable

# The first that fits is taken. What is left, `Refused` and `Held`, conflicts with a table's state.
_STATUSES = ((InputError, 422), (OutcomeUnknown, 504), (Unavailable, 503), (GatekeeperError, 409))


class Problem(BaseModel):
    error_code: int
    """The HTTP status."""
    message: str


def problem(status: int, message: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error_code": status, "message": message}, status, headers)


def explain_failures(app: FastAPI) -> None:
    @app.exception_handler(GatekeeperError)
    async def ours(_: Request, error: GatekeeperError) -> JSONResponse:
        return problem(next(s for kind, s in _STATUSES if isinstance(error, kind)), str(error))

    @app.exception_handler(HTTPException)
    async def http(_: Request, error: HTTPException) -> JSONResponse:
        return problem(error.status_code, error.detail, error.headers)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        if isinstance(error.body, bytes):
            return problem(422, "send the body with Content-Type: application/json")
        # FastAPI's own answer quotes the input, which may be DDL with rows or a password in it.
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:10])
        return problem(422, "; ".join(faults).replace("Value error, ", ""))
