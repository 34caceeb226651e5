"""Makes one catalog of those that several branches would leave, where any of them may run."""

from collections.abc import Sequence
from typing import NamedTuple

from gatekeeper.ddl.catalog.catalog import Catalog, Journal, kind_of
from gatekeeper.ddl.catalog.effects import Effects
from gatekeeper.ddl.catalog.records import Routine, Table, UserType
from gatekeeper.ddl.catalog.streams import stream_settings
from gatekeeper.model.tables import TableId


class Outcome(NamedTuple):
    """Of one branch."""

    records: Journal
    """Those that it wrote, as it left them."""
    effects: Effects


def reconcile(catalog: Catalog, outcomes: Sequence[Outcome]) -> dict[TableId, bool]:
    """Gives the tables on which the branches disagree, each with whether it may not exist."""
    keys = dict.fromkeys(key for outcome in outcomes for key in outcome.records)
    ends = {key: [each.records.get(key, catalog.text(key)) for each in outcomes] for key in keys}
    starts = {key: catalog.get(Table, key) for key in keys if kind_of(key) is Table}
    for outcome in outcomes:
        catalog.restore(outcome.records)
    moved = {id_ for outcome in outcomes for id_ in _moved(outcome.effects)}
    lost = {}
    for key, texts in ends.items():
        kind, present = kind_of(key), list(dict.fromkeys(filter(None, texts)))
        if kind is Table and present:
            tables = [Table.model_validate_json(text) for text in present]
            perhaps = None in texts or any(table.perhaps for table in tables)
            shape = tables[0].shape
            agreed = shape and all(table.shape == shape for table in tables)
            agreed = agreed and _keep_stream_change(catalog, starts[key], tables)
            if perhaps or not agreed or tables[0].id in moved:
                lost[tables[0].table_id] = perhaps
        elif kind is UserType and len(present) > 1:
            catalog.put(UserType(id=UserType.model_validate_json(present[0]).id))
        elif kind is Routine and present:
            first, *others = (Routine.model_validate_json(text) for text in present)
            for other in others:
                first.tables += [name for name in other.tables if name not in first.tables]
                first.definitions += [d for d in other.definitions if d not in first.definitions]
            catalog.put(first)
    return lost


def _keep_stream_change(catalog: Catalog, start: Table | None, ends: list[Table]) -> bool:
    """A branch that changes the table's stream is taken to run. False if two do so differently."""
    changed = [end for end in ends if start and stream_settings(end) != stream_settings(start)]
    if changed:
        catalog.put(changed[-1])
    return all(stream_settings(end) == stream_settings(changed[-1]) for end in changed)


def _moved(effects: Effects) -> list[TableId]:
    """Tables whose shape may hide what became of their columns, as after a swap of two names."""
    renamed = (id_ for id_, names in effects.renames.items() if list(names) != list(names.values()))
    return [*renamed, *(id_ for id_, old in effects.origins.items() if id_ != old)]
