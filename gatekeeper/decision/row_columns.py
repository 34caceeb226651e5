"""The columns that each era's rows may have, by which a consumer admits any subset of them."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import count

from gatekeeper.decision.agreement import could_pass_for, respelled
from gatekeeper.decision.state import Era, TableState
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.routes import Route
from gatekeeper.model.verdicts import Stretch

_Form = tuple[Route, Column, Column]
"""How a route's rows had a column, and then all that was known of it."""


def with_row_columns(
    state: TableState, told: list[Stretch]
) -> tuple[list[Stretch], tuple[Column, ...]]:
    """The stretches with their `shows`, and the columns that those point to."""
    forms: defaultdict[str, dict[_Form, None]] = defaultdict(dict)
    for form in (form for era in state.eras for form in _forms(state, era)):
        forms[form[2].name][form] = None
    numbers: defaultdict[Column, int] = defaultdict(count().__next__)
    own = [tuple(numbers[c] for c in _columns(state, era, forms)) for era in state.eras]
    # An era of unknown shape is told as one of its neighbours.
    like = {each.fingerprints: shows for each, shows in zip(told, own, strict=True) if shows}
    return [
        each.but(shows=shows or like.get(each.fingerprints, ()))
        for each, shows in zip(told, own, strict=True)
    ], tuple(numbers)


def _forms(state: TableState, era: Era) -> Iterator[_Form]:
    for route, name in era.views.items():
        if route.knows.rows and era.shape:
            shape, view = state.shapes[era.shape], state.shapes[name]
            for known, column in zip(respelled(view, shape).by_name, view.columns, strict=True):
                yield route, column, shape.by_name.get(known, column)


def _columns(state: TableState, era: Era, forms: dict[str, dict[_Form, None]]) -> Iterator[Column]:
    """Where it has had no rows, those of other eras that could be its own, as for whole rows."""
    own: defaultdict[str, dict[Route, Column]] = defaultdict(dict)
    for route, column, known in _forms(state, era):
        own[known.name][route] = column
    had_rows, unsent = bool(own), state.unsent
    for name, known in state.shapes[era.shape].by_name.items() if era.shape else ():
        borrowed = (
            column
            for route, column, then in forms[name]
            if not (route in own[name] and own[name][route].type) and _may_be(known, then, column)
        )
        sent = not had_rows and known.logged and name not in unsent
        yield from dict.fromkeys((*own[name].values(), *borrowed)) or [Column(name=name)] * sent


@lru_cache(maxsize=65_536)
def _may_be(now: Column, then: Column, row: Column) -> bool:
    shape, other, rows = (ColumnSet(columns=(column,)) for column in (now, then, row))
    return could_pass_for(shape, other, rows, ())
