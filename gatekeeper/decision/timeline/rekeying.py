"""Tells a new primary key from the records' keys, where no statement will tell of it.

A record's key is only ever compared with another record's. With `message.key.columns` it is not
the table's own, so set against a declared one it would read as a change that never happened.
"""

from gatekeeper.decision.judging import rebased
from gatekeeper.decision.state import TableState
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.events import Sighting
from gatekeeper.model.record_keys import RecordKey, keys_differ


def record_key(state: TableState, index: int) -> RecordKey:
    """An era whose rows have shown none has that of the one before, unless a probe saw a new key.

    Statements know better than records: Debezium asks the catalog for the key as it decodes a row,
    which may be long after it was written.
    """
    if state.has_statements:
        return None
    later: RecordKey = None
    for era in reversed(state.eras[: index + 1]):
        if era.shape is None or keys_differ(own := state.shapes[era.shape].key, later):
            return None
        if era.record_key is not None:
            return era.record_key
        later = own
    return None


def rekeyed(
    state: TableState, neighbour: int, row: Sighting, shape: ColumnSet
) -> tuple[TableState, ColumnSet]:
    """For a new era beside `neighbour`. If the row has another key, its shape gets that.

    Shapes have no key until then, so that the fingerprints of rows stay as they were stored.
    """
    if not keys_differ(was := record_key(state, neighbour), row.record_key):
        return state, shape
    key = row.record_key
    for index, era in enumerate(state.eras):
        shown = record_key(state, index)
        if era.shape and (known := state.shapes[era.shape]).key is None:
            keyed = known.but(key=was if shown is None else shown)
            former = (*era.former, era.shape)
            state = state.knowing(keyed).with_era(index, shape=keyed.fingerprint, former=former)
        elif era.shape and shown is not None and not keys_differ(shown, row.record_key):
            key = known.key  # A revert goes back to the key as it was declared.
    if state.baseline and (baseline := state.shapes[state.baseline]).key is None:
        keyed = baseline.but(key=was)
        state = rebased(state.knowing(keyed), keyed.fingerprint)
    keyed = shape.but(key=key)
    return state.knowing(keyed), keyed
