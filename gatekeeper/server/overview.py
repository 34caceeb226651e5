"""The board as people read it: what needs attention comes first."""

from collections.abc import Iterable
from enum import StrEnum

from fastapi import HTTPException

from gatekeeper.model.tables import TableId
from gatekeeper.model.verdicts import Verdict
from gatekeeper.stream.board import Board


class State(StrEnum):
    """In the order in which tables are listed."""

    HELD = "held"
    """Some consumer is paused."""
    WARNING = "warning"
    """Nobody is paused, but a breaking change or a blocked shape waits for an accept."""
    FLOWING = "flowing"


def state_of(verdict: Verdict) -> State:
    if verdict.paused:
        return State.HELD
    if verdict.blocked or any(finding.breaking for finding in verdict.findings):
        return State.WARNING
    return State.FLOWING


def verdicts(board: Board) -> list[Verdict]:
    return [verdict for table in board.tables() if (verdict := board.verdict(table))]


def known(board: Board, table: str) -> Verdict:
    verdict = board.verdict(TableId(table))
    if verdict is None:
        raise HTTPException(404, f"there is no table {table!r}; ids match exactly")
    return verdict


def by_state(found: Iterable[Verdict], search: str = "") -> dict[State, list[Verdict]]:
    """The tables whose id has every word of the search, in any letter case, sorted by id."""
    words = set(search.casefold().split())
    groups: dict[State, list[Verdict]] = {state: [] for state in State}
    for verdict in sorted(found, key=lambda verdict: verdict.table):
        name = verdict.table.casefold()
        if all(word in name for word in words):
            groups[state_of(verdict)].append(verdict)
    return groups


def listed(groups: dict[State, list[Verdict]], only: State | None) -> list[Verdict]:
    return [verdict for state in ([only] if only else State) for verdict in groups[state]]
