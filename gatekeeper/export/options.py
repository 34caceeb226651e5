"""How one run of an export differs from the next."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Options:
    resume: bool = False
    """Go on with an unfinished run, if there is one."""
    full_refresh: bool = False
    wait: bool = True
    """Wait while the table is held. Otherwise `Held` is raised, and the run can be resumed."""
    timeout: float | None = None
    """Seconds after which a wait ends in `Held` too."""
    allow_shrink: bool = False
    """Go on in spite of `max_shrink`, or of row security that is new."""
    allow_growth: bool = False
    """Go on in spite of a `values-grew` that is breaking."""
    set_aside: frozenset[str] = frozenset()
    """Columns whose earlier values move to a column of their own, if they cannot be converted."""
