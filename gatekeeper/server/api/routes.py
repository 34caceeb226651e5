"""The JSON API. It reads the store and sends to it, so any replica answers for any table."""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query
from fastapi.security import HTTPBearer

from gatekeeper.cdc.statements import blanked, without_rows
from gatekeeper.check.rehearsal import check
from gatekeeper.check.report import CheckReport
from gatekeeper.check.scope import SqlText
from gatekeeper.config.http import Role
from gatekeeper.ddl.blanking.needs import Inputs
from gatekeeper.model.changes import Change
from gatekeeper.model.errors import InputError, OutcomeUnknown, Refused, Unavailable
from gatekeeper.model.events import Inquiry, Observation, Script
from gatekeeper.model.positions import SUBMITTED, Position
from gatekeeper.model.tables import TableId, is_pattern
from gatekeeper.model.verdicts import Verdict
from gatekeeper.operations import sweeping
from gatekeeper.operations.commanding import Receipt, Request, carry_out
from gatekeeper.policy.rulebook import Rulebook
from gatekeeper.server.access import Caller, needs
from gatekeeper.server.api.bodies import (
    Accept,
    AcceptChange,
    Admit,
    Changes,
    Ddl,
    Decided,
    Forget,
    History,
    Migration,
    Pause,
    Relays,
    Resume,
    Status,
)
from gatekeeper.server.overview import Overview, State, listed
from gatekeeper.server.problems import Problem
from gatekeeper.verdicts.relays.status import concerning
from gatekeeper.verdicts.store import VerdictStore, history_of, known

Operator = Annotated[Caller, Depends(needs(Role.OPERATOR))]
Producer = Annotated[Caller, Depends(needs(Role.PRODUCER))]


@contextmanager
def _or_not_found(failure: type[Exception]) -> Iterator[None]:
    try:
        yield
    except failure as error:
        raise HTTPException(404, str(error)) from error


def router(store: VerdictStore, overview: Overview, terms: Callable[[], Rulebook]) -> APIRouter:
    routes = APIRouter(
        prefix="/api/v1",
        responses={"4XX": {"model": Problem}, "5XX": {"model": Problem}},
        # The guard has checked the token by now. This puts it in the OpenAPI document.
        dependencies=[Depends(HTTPBearer(auto_error=False))],
        generate_unique_id_function=lambda route: route.name,
    )

    def found(table: str) -> Verdict:
        with _or_not_found(InputError):
            return known(store, table)

    def decide(source: str, script: Script) -> Decided:
        def ask(inquiry: Inquiry) -> Inputs:
            try:
                return store.request(
                    Observation(source=source, events=(), inquiry=inquiry)
                ).routines
            except OutcomeUnknown as error:
                raise Unavailable("no decider answers, and the DDL was not stored") from error

        event = blanked(script, ask)
        reply = store.request(Observation(source=source, events=(event,)))
        # The overview is told a moment later, and the caller's next list must show the result.
        overview.refresh(list(reply.tables))
        return Decided(tables=[found(table) for table in reply.tables], omitted=reply.omitted)

    def obey(
        request: Request, table: str, body: Accept | Admit | Pause | Resume, caller: Caller
    ) -> Receipt:
        receipt = carry_out(store, request, found(table).table, actor=caller.name, **dict(body))
        overview.refresh([receipt.table])
        return receipt

    @routes.get("/tables")
    def list_tables(
        q: Annotated[str, Query(description="Words that the id must all contain.")] = "",
        state: State | None = None,
        offset: Annotated[int, Query(ge=0)] = 0,
        limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    ) -> Status:
        """Held tables first, then by id."""
        found = listed(overview.by_state(q), state)
        page = overview.verdicts(found[offset : offset + limit])
        return Status(tables=page, total=len(found), heartbeat_age_seconds=store.silence())

    @routes.get("/tables/{table:path}/history")
    def get_history(table: str) -> History:
        """Every revision, oldest first, with who, when and why. A forgotten table keeps it."""
        with _or_not_found(InputError):
            return History(history=history_of(store, table))

    @routes.get("/tables/{table:path}")
    def get_table(table: str) -> Verdict:
        return found(table)

    @routes.get("/changes")
    def list_changes() -> Changes:
        """The open changes, each with all of its tables. That with the most is first."""
        return Changes(changes=overview.changes())

    @routes.get("/changes/{change}")
    def get_change(change: str) -> Change:
        with _or_not_found(Refused):
            return sweeping.open_change(overview.changes(), change)

    @routes.get("/relays")
    def list_relays(
        table: Annotated[str | None, Query(description="Only what concerns this table.")] = None,
    ) -> Relays:
        """Each relay of the config, summed over its live copies."""
        relays = store.relays()
        return Relays(relays=concerning(found(table), relays) if table else relays)

    @routes.post("/check")
    def check_ddl(body: Migration) -> CheckReport:
        """Judges DDL on top of the tables as they are now, and records nothing."""
        search = "" if is_pattern(body.source) else body.source
        live = overview.verdicts(listed(overview.by_state(search), None))
        script = SqlText("ddl", body.ddl)
        return check(
            terms().as_of(datetime.now(UTC)),
            [],
            [script],
            body.dialect,
            live=live,
            source=body.source,
            database=body.database,
        )

    @routes.post("/ddl")
    def submit_ddl(body: Ddl, caller: Producer) -> Decided:
        """Reports DDL that was run on a database with no connector, and waits for the verdicts."""
        caller.require_source(body.source)
        if (ddl := without_rows(body.ddl, body.dialect)) is None:
            return Decided(tables=[])
        script = Script(
            id=uuid.uuid4().hex if body.id is None else str(body.id),
            unnamed=body.id is None,
            dialect=body.dialect,
            database=body.database,
            ddl=ddl,
            position=Position(
                text="POST /api/v1/ddl", log=SUBMITTED, order=(), at_ms=int(time.time() * 1000)
            ),
        )
        try:
            return decide(body.source, script)
        except Refused as error:
            raise InputError(str(error)) from error

    @routes.post("/changes/{change}/accept")
    def accept_change(change: str, body: AcceptChange, caller: Operator) -> sweeping.ChangeReceipt:
        """Accepts it on `tables`, or on all. 409 if it is not open, or breaks only contracts."""
        seen = sweeping.open_change(overview.changes(), change)
        receipt = sweeping.accept_change(store, seen, actor=caller.name, **dict(body))
        overview.refresh([*seen.tables, *receipt.accepted])
        return receipt

    @routes.post("/forget")
    def forget(body: Forget, caller: Operator) -> sweeping.ForgetReceipt:
        """Retires the tables that the pattern names. Their history stays."""
        with _or_not_found(InputError):
            receipt = sweeping.forget(store, body.pattern, actor=caller.name, reason=body.reason)
        overview.refresh(receipt.forgotten)
        return receipt

    @routes.post("/tables/{table:path}/accept")
    def accept(table: TableId, body: Accept, caller: Operator) -> Receipt:
        """Accepts the shape that the operator saw. 409 if the table has changed since."""
        return obey("accept", table, body, caller)

    @routes.post("/tables/{table:path}/admit")
    def admit(table: TableId, body: Admit, caller: Operator) -> Receipt:
        """Lets through the rows of an earlier shape. It never accepts the present one."""
        return obey("admit", table, body, caller)

    @routes.post("/tables/{table:path}/pause")
    def pause(table: TableId, body: Pause, caller: Operator) -> Receipt:
        """Pauses every consumer of the table until it is resumed."""
        return obey("pause", table, body, caller)

    @routes.post("/tables/{table:path}/resume")
    def resume(table: TableId, caller: Operator, body: Resume | None = None) -> Receipt:
        """Lifts a manual pause. A hold for drift stays."""
        return obey("resume", table, body or Resume(), caller)

    return routes
