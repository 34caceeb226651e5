"""A table's columns are renamed by its owner, between two runs. This tells how far that has got."""

from collections.abc import Collection, Mapping, Sequence

from gatekeeper.databases.alterations import Alterations, spare_for
from gatekeeper.databases.writer import Obstacle


def pending(
    renames: Mapping[str, str],
    recorded: Sequence[str],
    present: Sequence[str],
    after: Sequence[str],
) -> dict[str, str]:
    """Those that are still to be made. `recorded` and `present` are the table's, then and now.

    Where two columns trade names, the names alone do not show it. A column keeps its place, though.
    """
    made = [renames[name] for name in recorded if name in renames]
    reused = any(name in after for name in renames)
    if reused and made and [name for name in present if name in made] == made:
        return {}

    def is_made(old: str, new: str) -> bool:
        return old not in present or (old in after and new in present and new not in recorded)

    return {old: new for old, new in renames.items() if not is_made(old, new)}


def renaming(alter: Alterations, renames: Mapping[str, str], present: Collection[str]) -> Obstacle:
    """One at a time, each once its new name is free."""
    waiting, quote, statements = dict(renames), alter.session.quote, []
    while waiting:
        old = next((old for old, new in waiting.items() if new not in waiting), None)
        if old is None:
            old = next(iter(waiting))
            waiting[spare_for(old)], waiting[old] = waiting[old], spare_for(old)
            statements.append(alter.renaming(old, waiting.pop(old)))
        elif (new := waiting.pop(old)) in present and new not in renames:
            both = f"COALESCE({quote(new)}, {quote(old)})"
            statements += [f"UPDATE {alter.name} SET {quote(new)} = {both};", alter.dropping(old)]
        else:
            statements.append(alter.renaming(old, new))
    reasons = (f"its column {old} is now {new}" for old, new in renames.items())
    return Obstacle("; ".join(reasons), statements)


def present_names(recorded: Sequence[str], present: Sequence[str]) -> dict[str, str]:
    """For the recorded columns that were since renamed: a new name stands in their place."""
    return {
        old: new
        for old, new in zip(recorded, present, strict=False)
        if new not in recorded and (old not in present or new.startswith(f"{old}__"))
    }
