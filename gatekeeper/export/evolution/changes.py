"""What has become of a table's columns since a destination's rows were read.

There are two witnesses. The verdicts tell what the DDL said, where DDL is watched. PostgreSQL's
catalog tells which column is which, and whether one was written anew, where it is not.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from gatekeeper.databases.definitions import Storage
from gatekeeper.databases.values import arrow_type
from gatekeeper.export.manifest import Provenance
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.types import List, Type
from gatekeeper.model.verdicts import Stretch, Verdict
from gatekeeper.policy.fit import fits

REWRITTEN = "had its stored values rewritten by a statement"


@dataclass(frozen=True)
class Changes:
    """Columns go by their present names."""

    renames: Mapping[str, str] = field(default_factory=dict)
    stale: Mapping[str, str] = field(default_factory=dict)
    """The columns whose earlier values are known not to be the source's now, each with why."""
    doubtful: frozenset[str] = frozenset()
    """Those whose earlier values may not be."""


def changes_since(then: Provenance, now: Provenance, verdict: Verdict | None) -> Changes:
    same_table = then.storage and now.storage and then.storage.table == now.storage.table
    eras = _eras_since(then, verdict) if verdict else ()
    if then.storage and now.storage and same_table:
        names = {number: name for name, number in now.storage.numbers.items()}
        moved = {old: names.get(number, old) for old, number in then.storage.numbers.items()}
    else:
        moved = renamed_over(then.shape.by_name, eras)
    renames = {old: new for old, new in moved.items() if old != new and new in now.shape.by_name}
    rewritten = _rewritten_since(then, verdict.stretches if verdict else ())
    watched, reordered = bool(verdict and verdict.has_statements), _reordered(then.shape, now.shape)

    def doubtful(was: Column, column: Column) -> bool:
        if not _widens(was.type, column.type):
            return True
        if then.storage and now.storage:
            return _written_anew(then.storage, was.name, now.storage, column.name)
        return not watched and (
            arrow_type(was.type) != arrow_type(column.type) or column.name in reordered
        )

    pairs = (
        (was, now.shape.by_name.get(renames.get(was.name, was.name)))
        for was in then.shape.columns
        if was.name in renames or was.name not in renames.values()
    )
    return Changes(
        renames,
        dict.fromkeys(rewritten, REWRITTEN),
        frozenset(column.name for was, column in pairs if column and doubtful(was, column)),
    )


def renamed_over(names: Iterable[str], eras: Iterable[Stretch]) -> dict[str, str]:
    """What each name has become by the end of these eras."""
    became = {name: name for name in names}
    for era in eras:
        became = {old: era.renames.get(name, name) for old, name in became.items()}
    return became


def _eras_since(then: Provenance, verdict: Verdict) -> Sequence[Stretch]:
    shape, eras = then.shape.fingerprint, verdict.stretches
    shown = [index for index, era in enumerate(eras) if shape in (era.fingerprints or ())]
    return eras[shown[-1] + 1 :] if shown else ()


def rewrites_of(verdict: Verdict) -> tuple[str, ...]:
    """Names each rewrite that the verdict knows of, so that a later run can tell the new ones."""
    return tuple(_name(era, column) for era in verdict.stretches for column in era.rewritten)


def _rewritten_since(then: Provenance, eras: Sequence[Stretch]) -> Iterator[str]:
    """Not just in later eras: a rewrite may leave the shape alone, and be told of late."""
    for index, era in enumerate(eras):
        news = (column for column in era.rewritten if _name(era, column) not in then.rewrites)
        yield from renamed_over(news, eras[index + 1 :]).values()


def _name(era: Stretch, column: str) -> str:
    return f"{column} at {era.starts[0].text if era.starts else era.name}"


def _reordered(then: ColumnSet, now: ColumnSet) -> set[str]:
    """A column that was dropped and made again under its name shows only by its new place."""
    old, new = ([n for n in a.by_name if n in b.by_name] for a, b in ((then, now), (now, then)))
    moved: set[str] = set()
    # Of two neighbours that have changed places, each direction blames another.
    for a, b in ((old, new), (new, old)):
        blocks = SequenceMatcher(None, a, b, autojunk=False).get_matching_blocks()
        moved |= set(a).difference(*(a[at : at + size] for at, _, size in blocks))
    return moved


def _widens(was: Type | None, now: Type | None) -> bool:
    if isinstance(was, List) and isinstance(now, List):
        return _widens(was.element, now.element)
    return was is None or now is None or fits(was, now)


def _written_anew(then: Storage, old: str, now: Storage, new: str) -> bool:
    """Neither sign is enough alone: VACUUM FULL makes new files, and SET DEFAULT a new version."""
    replaced = (then.table, then.numbers[old]) != (now.table, now.numbers[new])
    return replaced or (then.files != now.files and then.versions[old] != now.versions[new])
