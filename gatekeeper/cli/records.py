"""Reads files of Kafka record values, SQL or Avro schemas as what the scanner would forward."""

import json
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

from gatekeeper.cdc.debezium.rows import avro_layout
from gatekeeper.cdc.prefilter import ChangeFilter
from gatekeeper.cdc.reader import Reader
from gatekeeper.cdc.record import Origin, Row, holding
from gatekeeper.cdc.statements import script_id
from gatekeeper.check.placing import infer_scopes
from gatekeeper.check.scope import Scope
from gatekeeper.cli.dumps import dumped
from gatekeeper.cli.migrations import likely_dialect, read_sql
from gatekeeper.config.rulebook import rulebook, table_terms
from gatekeeper.config.sections import Config
from gatekeeper.contracts.sources import blaming, read_avro, read_text
from gatekeeper.inside.rows import RowInspector
from gatekeeper.model.events import Observation, Script, Sighting
from gatekeeper.model.positions import SUBMITTED
from gatekeeper.model.routes import Route
from gatekeeper.model.tables import Dialect, table_id
from gatekeeper.policy.rulebook import Rulebook
from gatekeeper.schemas.avro.columns import from_avro


class Located(NamedTuple):
    place: str
    """The file, and the line where it holds many records."""
    observation: Observation


def located(
    paths: Iterable[Path], config: Config, dialect: Dialect | None = None
) -> Iterator[Located]:
    """The files are one partition, in the order given. `dialect` is that of the `.sql` ones."""
    paths = list(paths)
    scripts = {path: read_sql(path) for path in paths if path.suffix.lower() == ".sql"}
    dialect = (
        dialect or likely_dialect("\n".join(s.text for s in scripts.values())) or Dialect.MYSQL
    )
    scope = Scope()
    if scripts:
        scope, *_ = infer_scopes(list(scripts.values()), dialect, rulebook(config), {}, scope)
    reader = Reader(config.sources)
    terms = Rulebook(overrides=table_terms(config))
    changes, contents = ChangeFilter(terms.has_partial_rows), RowInspector(gates=False)
    origins = (Origin(offset=index) for index in count())
    for path in paths:
        match path.suffix.lower():
            case ".sql":
                yield Located(
                    str(path), _script(path, scripts[path].text, dialect, scope, next(origins))
                )
            case ".avsc":
                yield Located(str(path), _schema(path, next(origins)))
            case _:
                for record in dumped(path, (origin.offset for origin in origins)):
                    with blaming(record.place):
                        reading = record.read(reader)
                        news = [changes.sift(reading)]
                    if isinstance(row := reading.content, Row):
                        news += contents.news(row, None, terms.inside(row.table))
                    yield from (Located(record.place, each) for each in news if each)
                yield from (Located(str(path), each) for each in contents.progress())


def _script(path: Path, sql: str, dialect: Dialect, scope: Scope, origin: Origin) -> Observation:
    position = origin.position().but(text=path.name, log=SUBMITTED)
    script = Script(
        id=script_id(origin.offset),
        dialect=dialect,
        database=scope.database,
        ddl=scope.entered(sql),
        position=position,
    )
    return Observation(source=scope.source or "", events=(script,))


def _schema(path: Path, origin: Origin) -> Observation:
    schema = read_avro(path)
    with blaming(path), holding():
        document = json.loads(read_text(path))
        is_record = isinstance(document, dict) and document.get("type") == "record"
        name = document["name"] if is_record else path.stem
        debeziums = is_record and name.rpartition(".")[2] in ("Envelope", "Value")
        layout = avro_layout(document) if debeziums else None
        sighting = Sighting(
            table=table_id((layout and layout.name) or name),
            position=origin.position().but(text=path.name),
            route=Route.AVRO_ROWS,
            shape=(layout and layout.shape) or from_avro(schema),
        )
    return Observation(source="", events=(sighting,))
