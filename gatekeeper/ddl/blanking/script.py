"""A script with nothing left in it but what the fold needs."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from gatekeeper.ddl.blanking.clauses import lexed
from gatekeeper.ddl.blanking.edits import edited
from gatekeeper.ddl.blanking.needs import Inputs, Needs, inputs_of
from gatekeeper.ddl.catalog.records import Routine
from gatekeeper.ddl.dialects import as_read
from gatekeeper.ddl.procedural.routines import RESULT
from gatekeeper.model.limits import MAX_DEPTH
from gatekeeper.model.tables import Dialect

_MAY_HOLD_A_VALUE = re.compile(
    r"""['"$#\\]|--|/\*|(?<![\w.])(?:[\d.]{5}|0[xb])|(?i:stdin|setvar)"""
)
_ROUNDS = MAX_DEPTH // 8
"""As deep as the fold follows calls."""


class Blanked(NamedTuple):
    text: str
    strangers: frozenset[str]
    """The routines that it may pass values to, and that neither it nor `routines` told of."""


def blank(text: str, dialect: Dialect, routines: Inputs | None = None) -> Blanked:
    """Never raises. `routines` are those that earlier scripts defined."""
    text, known = as_read(text), dict(routines or {})
    try:
        # A routine may call one that the script defines further down.
        for _ in range(_ROUNDS):
            before = dict(known)
            needs = Needs(text, dialect, known).read_script()
            if known == before:
                break
    except RecursionError:
        needs = Needs(text, dialect, known)  # The fold refuses what is nested so deep.
    return Blanked(edited(text, needs.edits()), frozenset(needs.called - known.keys()))


def for_display(statement: str, dialect: Dialect) -> str:
    """Quick for the usual statement, which holds no literal but its sizes."""
    return blank(statement, dialect).text if _MAY_HOLD_A_VALUE.search(statement) else statement


def inputs(routines: Iterable[Routine], dialect: Dialect) -> Inputs:
    """Of the routines that a catalog has."""
    stored = [(r.id.rpartition(".")[2].upper(), d) for r in routines for d in r.definitions]
    known: dict[str, list[str]] = {}
    for _ in range(_ROUNDS):
        before = dict(known)
        for name, definition in stored:
            names = [parameter.name.upper() for parameter in definition.parameters]
            outputs = [p.name.upper() for p in definition.parameters if p.mode.endswith("OUT")]
            body = Needs(definition.body, dialect, dict(known), depth=1)
            with suppress(RecursionError):  # Nor does the fold follow what is nested so deep.
                body.read_body(lexed(definition.body, dialect), (RESULT, *outputs))
            if body.matters:
                known[name] = sorted({*known.get(name, ()), *inputs_of(body, names)})
        if known == before:
            break
    return known
