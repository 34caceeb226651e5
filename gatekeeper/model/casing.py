"""Ids on a server to which `Orders` and `orders` are one table, as MySQL's are with
`lower_case_table_names`. All of such an id but its source is in lower case."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any, TypeVar

from gatekeeper.model.base import Value
from gatekeeper.model.events import Command, Observation, Script
from gatekeeper.model.sources import SourceSettings
from gatekeeper.model.tables import TableId, is_pattern

_Event = TypeVar("_Event", bound=Value)
_IDS = "table", "database", "renamed_to", "renamed_from", "partitions"


def lower_case_sources(sources: Mapping[str, SourceSettings]) -> tuple[str, ...]:
    """A file of SQL may name no source. It is among them, as "", if every source is."""
    names = tuple(name for name, settings in sources.items() if settings.lower_case_table_names)
    return (*names, "") if names and len(names) == len(sources) else names


def lower_cased(id_: str, source: str) -> TableId:
    return TableId(id_[: len(source)] + id_[len(source) :].lower())


def as_known(entry: str, lower_case: Iterable[str]) -> TableId:
    """An id or a pattern that a person wrote, as verdicts spell it."""
    source = next((name for name in lower_case if entry.startswith(f"{name}.")), None)
    return lower_cased(entry, source) if source else TableId(entry)


def as_configured(entry: str, lower_case: Iterable[str]) -> TableId:
    """Raises ValueError for `*.Orders`, which would silently miss a lower-case source's table."""
    start, _, rest = entry.partition(".")
    for source in filter(None, lower_case):
        if is_pattern(start) and fnmatchcase(source, start) and rest != rest.lower():
            raise ValueError(
                f"the pattern {entry} has capitals, and the ids of {source} have none; "
                "write it in lower case, or start it with a source's name"
            )
    return as_known(entry, lower_case)


def in_lower_case(observation: Observation) -> Observation:
    events = tuple(_lowered(event, observation.source) for event in observation.events)
    return observation.model_copy(update={"events": events})


def _lowered(event: _Event, source: str) -> _Event:
    """A command keeps its id, so that one from before the source was set so can be forgotten."""
    if isinstance(event, Command):
        return event

    def lowered(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(lowered, value))
        if isinstance(value, dict):
            return {lowered(table): of for table, of in value.items()}
        return _lowered(value, source) if isinstance(value, Value) else lower_cased(value, source)

    # A script's own names are the fold's to spell, and its `database` is no id.
    names = ("fallback", "found") if isinstance(event, Script) else _IDS
    members = {name: lowered(value) for name in names if (value := getattr(event, name, None))}
    return event.model_copy(update=members)
