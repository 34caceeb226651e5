"""A shape that nobody vouches for may hold a table, and never lets anything through that was held.

Otherwise to report the old shape at a later position would be as good as an accept. So would to
report it at 501, where rows are refused from 500 until a revert at 900: the admitted era would
begin there.
"""

from gatekeeper.decision.state import TableState
from gatekeeper.decision.verdict import verdict
from gatekeeper.model.positions import CLOCK, Position
from gatekeeper.model.terms import Terms
from gatekeeper.model.verdicts import ANYONE, Action, Verdict


def releases(before: TableState, after: TableState, terms: Terms) -> bool:
    """Whether the step weakens a hold, or moves the bounds of rows that are refused."""
    if not before.eras or after is before:
        return False
    was = verdict(before, terms)
    if not (was.paused or was.blocked):
        return False
    now = verdict(after, terms)
    lost = _refusals(was) - _refusals(now)
    moved = was.restarts != now.restarts or not _keeps_bounds(was, now)
    # Some readers go by a row's schema id alone, or by its fingerprint.
    ids = (after.schema_ids.get(id_, shape) != shape for id_, shape in before.schema_ids.items())
    shapes = ({*now.admitted.get(shape, ())} - {*names} for shape, names in was.admitted.items())
    return bool(lost) or moved or any(ids) or any(shapes)


def _refusals(of: Verdict) -> set[tuple[object, ...]]:
    paused = (name for name in (ANYONE, *of.consumers) if of.action_for(name) is Action.PAUSE)
    return {
        *((name,) for name in paused),
        *((f.rule, f.column, f.consumer) for f in of.findings if f.breaking),
        *((c.key, n, fact) for c in of.contents for n, of_n in c.refused.items() for fact in of_n),
    }


def _keeps_bounds(was: Verdict, now: Verdict) -> bool:
    """From the first refused era on, each begins where it did and admits nobody new."""
    everyone = {ANYONE, *was.consumers}
    first = next((n for n, era in enumerate(was.eras) if everyone - {*era.consumers}), None)
    if first is None:
        return True
    kept, starts = was.eras[first:], [_logged(era.starts) for era in was.eras[first:]]
    for at in range(len(now.eras) - len(kept) + 1):
        run = now.eras[at : at + len(kept)]
        if [_logged(era.starts) for era in run] == starts and all(
            {*new.consumers} <= {*old.consumers} for old, new in zip(kept, run, strict=True)
        ):
            return True
    return False


def _logged(starts: tuple[Position, ...]) -> list[Position]:
    """A probe adds its time to the era that it shows, by which no row is placed."""
    return [start for start in starts if start.log != CLOCK]
