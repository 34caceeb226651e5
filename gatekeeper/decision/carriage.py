"""The types in which rows carry a table's columns, where those are not the declared ones."""

from gatekeeper.decision.agreement import alike, respelled
from gatekeeper.decision.state import Era, TableState
from gatekeeper.model.columns import Column
from gatekeeper.model.facets import agree
from gatekeeper.model.types import List, Type
from gatekeeper.policy.fit import fits


def carried(state: TableState, era: Era) -> dict[str, Type]:
    """By the era's own rows or, until it has one, by the nearest that could be its own.

    A decimal is sent as text, and a statement adds another column. The decimal is taken to be text
    still. If a row shows otherwise, no consumer gets it before it is judged.
    """
    if not (era.shape and state.has_rows):
        return {}
    shape, index = state.shapes[era.shape], state.eras.index(era)
    nearest = (*state.eras[index::-1], *state.eras[index + 1 :])
    views = (v for e in nearest for r, v in e.views.items() if r.knows.rows and r.knows.rank)
    rows = respelled(state.shapes[view], shape).by_name if (view := next(views, None)) else {}
    return {
        column.name: sent.type
        for column in shape.columns
        if (sent := rows.get(column.name)) and sent.type and _is_another_form(column, sent)
    }


def _is_another_form(declared: Column, sent: Column) -> bool:
    """Not if rows only say less, as of a varchar's length, or hold less, as of a `uint64`."""
    if not (declared.type and sent.type) or agree(declared.type, sent.type):
        return False
    own, other = (t.element if isinstance(t, List) else t for t in (declared.type, sent.type))
    same_kind = _kind(own) == _kind(other)
    return alike(declared, sent.but(nullable=None)) and (not same_kind or fits(own, other))


def _kind(type_: Type) -> object:
    return type(type_), getattr(type_, "kind", None)
