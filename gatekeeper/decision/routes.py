"""How much each route knows."""

from gatekeeper.model.events import Route

KNOWLEDGE = {
    Route.BARE_ROWS: 0,
    Route.JSON_ROWS: 1,
    Route.AVRO_ROWS: 1,
    Route.REGISTRY: 1,
    Route.CANAL_ROWS: 2,
    Route.MAXWELL: 2,
    Route.PROBE: 3,
    Route.SQL: 4,
    Route.TABLE_CHANGES: 4,
    Route.TRIGGER: 4,
}
"""A route that knows more may sharpen what a lesser one told of the same change."""

COMPLETE = frozenset({Route.PROBE, Route.SQL, Route.TABLE_CHANGES, Route.TRIGGER})
"""These give every facet of every column."""

STATEMENTS = frozenset({Route.SQL, Route.TABLE_CHANGES, Route.TRIGGER, Route.MAXWELL})
"""These show every change. The others skip a shape in which no row was written or read."""

ROWS = frozenset({Route.BARE_ROWS, Route.JSON_ROWS, Route.AVRO_ROWS, Route.CANAL_ROWS})
