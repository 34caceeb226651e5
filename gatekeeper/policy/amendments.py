"""The records of the terms topic: each rulebook that was put in force, and what it changed."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Literal, Self

from gatekeeper.model.base import Value
from gatekeeper.model.tables import TableId, is_named
from gatekeeper.model.terms import Consumer
from gatekeeper.policy.rulebook import Rulebook

_EVERY_TABLE = "*"
_MOST_TOLD = 10


class Edit(Value):
    text: str
    tables: tuple[str, ...]
    """The ids and patterns that it bears on."""
    unguards: bool = False
    """It takes a contract away."""


class Amendment(Value):
    version: Literal[1] = 1
    number: int
    """Rises by one. Of two records with the same number, only the first counts."""
    digest: str
    """Of the rulebook."""
    at: datetime
    written_at: datetime
    """When the file that it came from was saved."""
    edits: tuple[Edit, ...] = ()
    """Since the one before."""
    rulebook: Rulebook

    @classmethod
    def after(cls, last: Self | None, rulebook: Rulebook, at: datetime, saved: datetime) -> Self:
        return cls(
            number=last.number + 1 if last else 1,
            digest=terms_digest(rulebook),
            at=at,
            written_at=min(at, saved),  # Or one fast clock would make every later file look old.
            edits=edits(last.rulebook, rulebook) if last else (),
            rulebook=rulebook,
        )


def terms_digest(rulebook: Rulebook) -> str:
    """Without what is left at its default, so that a later release gives a file the same one."""
    return hashlib.sha256(rulebook.model_dump_json(exclude_defaults=True).encode()).hexdigest()[:16]


def edits(old: Rulebook, new: Rulebook) -> tuple[Edit, ...]:
    places: defaultdict[tuple[str, bool], list[str]] = defaultdict(list)
    before, after = dict(_entries(old)), dict(_entries(new))
    for name, table in before | after:
        was, now = before.get((name, table)), after.get((name, table))
        if was != now:
            lost = _has_contract(was) and not _has_contract(now)
            places[f"{name} {_became(was, now)}", lost].append(table)
    return tuple(
        Edit(text=text, tables=tuple(tables), unguards=lost)
        for (text, lost), tables in places.items()
    )


def told(made: Iterable[Edit], table: TableId) -> str | None:
    """Those that bear on the table, as a reason for its history."""
    texts = list(dict.fromkeys(edit.text for edit in made if is_named(table, edit.tables)))
    more = [f"and {len(texts) - _MOST_TOLD} more"] if len(texts) > _MOST_TOLD else []
    return "; ".join(texts[:_MOST_TOLD] + more) or None


def _entries(book: Rulebook) -> Iterator[tuple[tuple[str, str], object]]:
    """Each thing that one can edit, under its name and the tables that it is for."""
    yield ("policy.compatibility", _EVERY_TABLE), book.defaults.level
    yield ("policy.on_drift", _EVERY_TABLE), book.defaults.on_drift
    yield ("policy.helper_tables", _EVERY_TABLE), book.helper_tables
    for rule, severity in book.defaults.rules.items():
        yield (f"policy.rules.{rule}", _EVERY_TABLE), severity
    for override in book.overrides:
        settings = dict(override) | {"compatibility": override.level}
        for key in ("compatibility", "on_drift", "filtered_columns", "partial_rows", "owner"):
            yield (f"{key} of {override.pattern}", override.pattern), settings[key] or None
        for key in ("inside", "learning_rows", "absent_rows"):
            yield (f"{key} of {override.pattern}", override.pattern), settings[key]
        for rule, severity in override.rules.items():
            yield (f"rules.{rule} of {override.pattern}", override.pattern), severity
    for table, consumers in (*book.consumers.items(), *book.families.items()):
        for name, consumer in consumers.items():
            yield (f"consumer {name}", table), consumer
    for name, relay in book.relays.items():
        yield (f"relay {name}", _EVERY_TABLE), relay
    for approval in book.approvals:
        for table in approval.tables:
            yield (f"the approval of {approval}", table), approval.but(tables=())


def _became(was: object, now: object) -> str:
    if isinstance(now, str):
        return f"is now {now}"
    if was is None or now is None:
        return "was added" if was is None else "was removed"
    if isinstance(was, Value) and isinstance(now, Value):
        keys = (key for (key, old), (_, new) in zip(was, now, strict=True) if old != new)
        return f"changed its {', '.join(keys)}"
    return "changed"


def _has_contract(entry: object) -> bool:
    return isinstance(entry, Consumer) and entry.contract is not None
