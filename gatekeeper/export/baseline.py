"""The destination's own record as a baseline, for a gate that has never seen the table."""

import pyarrow as pa

from gatekeeper.databases.values import parse_schema
from gatekeeper.export.definition import Definition
from gatekeeper.export.manifest import Learnt, Manifest
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.contents import Inside, Tally
from gatekeeper.model.events import ContentsSighting, Observation, Sighting
from gatekeeper.model.positions import Position
from gatekeeper.model.routes import Route
from gatekeeper.model.tables import Dialect
from gatekeeper.model.verdicts import Verdict
from gatekeeper.schemas.arrow import canonical_type


def recorded_shape(manifest: Manifest, present: ColumnSet, read: pa.Schema) -> ColumnSet | None:
    """The shape of the destination's latest rows. `read` is the schema of the present shape.

    The first release recorded only the files' schema. A column that would be written in that type
    today is taken to be as it is today.
    """
    if recorded := manifest.provenance or (manifest.checkpoint and manifest.checkpoint.provenance):
        return recorded.shape
    if not (manifest.arrow_schema and manifest.parts):
        return None
    if manifest.parts[-1].fingerprint == present.fingerprint:
        return present
    columns = [
        present.by_name[field.name] if field in read else _column(field)
        for field in parse_schema(manifest.arrow_schema)
    ]
    kept = set(present.key or ()) <= {column.name for column in columns}
    return ColumnSet(columns=tuple(columns), key=present.key if kept else None)


def as_baseline(export: Definition, shape: ColumnSet, dialect: Dialect | None) -> Observation:
    """It is ignored if the table has one."""
    position = Position(text=f"the manifest of {export.name}", log="adopted", order=(0,))
    sighting = Sighting(
        table=export.table,
        position=position,
        route=Route.PROBE,
        shape=shape,
        dialect=dialect,
        adopt=True,
    )
    return Observation(source=export.table.partition(".")[0], events=(sighting,))


def as_sightings(verdict: Verdict, column: str, learnt: Learnt) -> list[ContentsSighting]:
    """The kinds come first: with the rows that end learning, they could clash with a reader's."""
    position = Position(text="an export's manifest", log="adopted", order=(0,))
    rows = (verdict.inside or Inside()).learning_rows if learnt.rows is None else learnt.rows
    seen = ContentsSighting(table=verdict.table, position=position, column=column)
    tallies = {position.log: Tally(first=0, last=rows - 1, rows=rows)}
    return [seen.but(facts=learnt.usual), seen.but(tallies=tallies)]


def _column(field: pa.Field) -> Column:
    of = canonical_type(field.type)
    return Column(name=field.name, type=of, native=str(of), nullable=True)
