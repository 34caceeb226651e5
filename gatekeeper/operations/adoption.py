"""Seeds baselines from a dump, a live database or a registry. It never pauses anything."""

import json
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import islice

from pydantic import SecretStr

from gatekeeper.cdc.debezium.rows import avro_layout
from gatekeeper.config.sections import Config
from gatekeeper.databases.connect import connect
from gatekeeper.ddl.catalog.catalog import Catalog
from gatekeeper.ddl.fold import fold
from gatekeeper.export.family import identify
from gatekeeper.model.casing import as_known
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.errors import InputError
from gatekeeper.model.events import Observation, Sighting, TableEvent, Unfollowed
from gatekeeper.model.helpers import is_helper_table
from gatekeeper.model.positions import Position
from gatekeeper.model.routes import Route
from gatekeeper.model.tables import Dialect, TableId, table_id
from gatekeeper.registry.protocol import Registry
from gatekeeper.verdicts.store import VerdictStore

BATCH_TABLES = 100
_BATCH_SECONDS = 120


@dataclass
class Found:
    """What there is to adopt, of one source."""

    source: str
    sightings: dict[TableId, Sighting] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    """Tables and subjects that could not be read, each with the cause."""

    def add(
        self, table: TableId, shape: ColumnSet, route: Route, dialect: Dialect | None, at: Position
    ) -> None:
        self.sightings[table] = Sighting(
            table=table, position=at, route=route, shape=shape, dialect=dialect, adopt=True
        )


def from_dump(
    scripts: Mapping[str, str],
    dialect: Dialect,
    source: str,
    database: str | None,
    *,
    lower_case: bool = False,
) -> Found:
    """The tables as they stand after the scripts, which are texts by file name."""
    found, at = Found(source), _undated("a dump")
    catalog = Catalog({}, source, lower_case=lower_case)
    causes: dict[TableId, str | None] = {}
    for name, text in scripts.items():
        try:
            steps = fold(text, dialect, catalog, at, database=database, judged_apart=lambda _: True)
            for step in steps:
                for event in step.events:
                    if isinstance(event, Unfollowed):
                        causes[event.table] = f"{name}:{step.line}: {event.cause}"
                    elif isinstance(event, TableEvent):
                        causes[event.table] = None
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
    for table, cause in causes.items():
        if shape := catalog.shape(table):
            found.add(table, shape, Route.SQL, dialect, at)
            if partitions := catalog.partitions(table):
                found.sightings[table] = found.sightings[table].but(partitions=partitions)
        elif cause:
            found.skipped[table] = cause
    return found


def from_database(url: SecretStr | str, source: str, database: str | None) -> Found:
    """Reads the catalog alone, and locks no table."""
    found = Found(source)
    with connect(url) as session:
        for relation in session.tables():
            table = identify(session, relation, source, database)
            try:
                shape = session.describe(relation).shape
            except InputError as error:
                found.skipped[table] = str(error)
                continue
            found.sightings[table] = as_probed(table, shape, session.dialect, time.time_ns())
    return found


def as_probed(table: TableId, shape: ColumnSet, dialect: Dialect | None, read_at: int) -> Sighting:
    """A baseline from a live database. `read_at` is `time.time_ns()`."""
    at = Position(text="a probe", log="clock", order=(read_at,), at_ms=read_at // 10**6)
    return Sighting(
        table=table, position=at, route=Route.PROBE, shape=shape, dialect=dialect, adopt=True
    )


def from_subjects(
    registry: Registry, source: str, database: str | None, topics: Iterable[str]
) -> Found:
    """The latest version of each `<source>.<...>-value` subject, which is named for its topic."""
    found = Found(source)
    # Apicurio 2 lists only its first 1,000 subjects, and does not say that there are more.
    by_topic = {f"{topic}-value" for topic in topics if topic.startswith(f"{source}.")}
    for subject in sorted(by_topic.union(registry.subjects(f"{source}."))):
        version = registry.version(subject) if subject.endswith("-value") else None
        if version is None:
            continue
        try:
            if not version.is_avro:
                raise InputError("it is not Avro")
            shape = avro_layout(json.loads(registry.resolve(version))).shape
        except InputError as error:
            found.skipped[subject] = str(error)
            continue
        path = subject.removeprefix(f"{source}.").removesuffix("-value")
        # PostgreSQL's topics are named for the schema and the table alone.
        lacking = None if path.startswith(f"{database}.") else database
        if shape:
            at = _undated(f"{subject}, version {version.version}")
            found.add(table_id(source, lacking, path), shape, Route.REGISTRY, None, at)
    return found


def chosen(found: Found, config: Config, patterns: Iterable[str]) -> list[Sighting]:
    """Those that match a pattern, if any is given, and are not an online change's scratch."""
    helpers, wanted = config.policy.helper_tables, list(patterns) or ["*"]
    known = {as_known(table, config.lower_case): s for table, s in found.sightings.items()}
    return [
        sighting.model_copy(update={"table": table})
        for table, sighting in known.items()
        if any(fnmatchcase(table, as_known(pattern, config.lower_case)) for pattern in wanted)
        and not is_helper_table(table, helpers)
    ]


def adopt(store: VerdictStore, source: str, sightings: Iterable[Sighting]) -> Iterator[TableId]:
    """Yields each table that got a baseline. One that has a baseline already keeps it."""
    waiting = iter(sightings)
    while batch := tuple(islice(waiting, BATCH_TABLES)):
        changed = store.request(Observation(source=source, events=batch), _BATCH_SECONDS).tables
        yield from (sighting.table for sighting in batch if sighting.table in changed)


def _undated(text: str) -> Position:
    return Position(text=text, log="adopted", order=(0,))
