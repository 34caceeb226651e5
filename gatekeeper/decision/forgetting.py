"""What a forgotten table remembers when it is seen again."""

from gatekeeper.decision.objections import everyone
from gatekeeper.decision.state import OPEN, Standing, TableState
from gatekeeper.model.events import Sighting
from gatekeeper.model.findings import Rule
from gatekeeper.model.terms import Terms
from gatekeeper.model.verdicts import Action

LASTING = "published", "subject", "subject_level", "spent"
"""What a table takes into its next life."""


def revived(state: TableState, seen: Sighting) -> TableState:
    """As new, unless its old rows are still being read, or refused ones may wait in Kafka.

    To forget a hold must not let those through, and a slow reader must not have the changes that
    were accepted judged again.
    """
    shown = seen.shape.fingerprint
    state = state.recalling(shown)
    old_row = seen.route.knows.rows and any(shown in k for k in (state.shapes, state.retired))
    refused = state.manual_pause or any(
        era.shape and (era.standing is Standing.HELD or era.breached) for era in state.eras
    )
    if old_row or ((refused or _is_contested(state)) and state.has_rows):
        return state.but(forgotten=False)
    return TableState(**{name: getattr(state, name) for name in ("table", "source", *LASTING)})


def is_finished(state: TableState, terms: Terms) -> bool:
    """Whether it is gone, an operator has answered for that, and none of its rows was refused."""
    dropped = state.present.had(Rule.TABLE_DROPPED) and state.present.standing not in OPEN
    if not (state.forgotten or dropped) or state.manual_pause or state.unregistered:
        return False
    paused = state.published and Action.PAUSE in state.published.actions.values()
    refused = any(
        era.lost or (era.shape and (era.standing in OPEN or era.breached)) for era in state.eras
    )
    # The archive has no set of writers that `retired` lacks.
    barred = any(everyone(terms).keys() - writers for writers in state.retired.values())
    return not (paused or refused or barred or _is_contested(state))


def _is_contested(state: TableState) -> bool:
    return any(contents.contested for contents in state.contents)
