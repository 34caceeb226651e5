"""The status page. It is rendered here alone; its script only fetches it again and patches it."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any
from urllib.parse import quote

import jinja2
from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse, RedirectResponse

from gatekeeper.config.http import Role
from gatekeeper.model.changes import change_id, changes, gathered
from gatekeeper.model.tables import TableId
from gatekeeper.operations import outlines, relaying, remedies
from gatekeeper.server.access import LOCAL
from gatekeeper.server.overview import Overview, State, listed, state_of
from gatekeeper.server.page.comparison import paused_for, side_by_side
from gatekeeper.server.page.histories import Histories
from gatekeeper.server.page.holds import hold_on, statements_of
from gatekeeper.server.page.listing import in_rows, likeness
from gatekeeper.server.page.notices import notices
from gatekeeper.verdicts.relays.status import concerning
from gatekeeper.verdicts.store import VerdictStore

ROWS = 100
"""Rows in one page, and revisions in one history. The API has the rest."""

SILENT_AFTER = 30.0
"""Seconds without a decider's heartbeat, after which the page says so."""

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("gatekeeper.server.page"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"state": state_of, "segment": lambda table: quote(table, safe="")}
_TEMPLATES.filters |= {"place": relaying.place, "time_left": relaying.time_left}
_TEMPLATES.filters |= {"likeness": likeness, "counted": remedies.counted}
_TEMPLATES.globals |= {"remedies": remedies, "outlines": outlines}


def router(store: VerdictStore, overview: Overview) -> APIRouter:
    routes = APIRouter(include_in_schema=False)
    histories = Histories(store)

    def render(request: Request, name: str, status: int = 200, **values: Any) -> HTMLResponse:
        silence = store.silence()
        values |= {
            "caller": None if request.user is LOCAL else request.user,
            "operator": request.user.role.covers(Role.OPERATOR),
            "silent": silence is None or silence > SILENT_AFTER,
            "heard": None if silence is None else datetime.now(UTC) - timedelta(seconds=silence),
        }
        return HTMLResponse(_TEMPLATES.get_template(name).render(values, rows=ROWS), status)

    @routes.get("/")
    def tables(
        request: Request,
        q: str = "",
        state: State | None = None,
        offset: Annotated[int, Query(ge=0)] = 0,
    ) -> HTMLResponse:
        groups = overview.by_state(q, deep=True)
        found = in_rows(listed(groups, state))
        # A page that stays open may be left past the end, as holds are lifted.
        offset = min(offset, max(len(found) - 1, 0) // ROWS * ROWS)
        entries = [
            (verdict, gathered(brief.share for brief in row if brief.share))
            for row in found[offset : offset + ROWS]
            for verdict in overview.verdicts(row[:1])
        ]
        return render(
            request,
            "tables.html",
            q=q,
            only=state,
            groups=groups,
            offset=offset,
            total=len(found),
            relays=store.relays(),
            entries=entries,
            sizes={change.id: len(change.tables) for change in overview.changes()},
            notices=notices(store.pending()),
        )

    @routes.get("/changes")
    @routes.get("/tables")
    @routes.get("/tables/")
    def to_the_list() -> RedirectResponse:
        return RedirectResponse("/")

    @routes.get("/changes/{name}")
    def change(request: Request, name: str) -> HTMLResponse:
        tables = (t for change in overview.changes() if change.id == name for t in change.tables)
        verdicts = [v for v in map(store.verdict, tables) if v and change_id(v) == name]
        if not verdicts:
            return render(
                request, "settled.html", 404, change=name, notices=notices(store.pending())
            )
        (change,) = changes(verdicts)
        return render(
            request,
            "change.html",
            change=change,
            verdicts=verdicts,
            hold=hold_on(verdicts),
            statements=statements_of(verdicts[0], histories.of(verdicts[0])),
            pairs=side_by_side(verdicts[0]),
            notices=notices(store.pending(), set(change.tables)),
        )

    @routes.get("/tables/{table:path}")
    def table(request: Request, table: str) -> HTMLResponse:
        verdict = store.verdict(TableId(table))
        news = notices(store.pending(), [TableId(table)])
        if verdict is None:
            history = histories.left_by(TableId(table))
            return render(request, "missing.html", 404, table=table, history=history, notices=news)
        own = change_id(verdict)
        change = next((c for c in overview.changes() if c.id == own), None) if own else None
        relays = concerning(verdict, store.relays())
        history = histories.of(verdict)
        return render(
            request,
            "table.html",
            verdict=verdict,
            change=change,
            hold=hold_on([verdict]),
            notices=news,
            pairs=side_by_side(verdict),
            consumers=paused_for(verdict),
            translated=relaying.rewritings(verdict),
            relays=relays,
            stopped={
                r.relay: "Held" if r.holds else "Not running"
                for r in relays
                if r.holds or not r.copies
            },
            history=history,
            statements=statements_of(verdict, history),
        )

    return routes
