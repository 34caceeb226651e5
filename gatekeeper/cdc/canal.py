"""Canal's flat JSON messages."""

from functools import lru_cache

from gatekeeper.cdc.debezium.rows import names_only
from gatekeeper.cdc.positions import source_position
from gatekeeper.cdc.record import Document, Origin, Row, holding
from gatekeeper.cdc.statements import changes_tables, script_id
from gatekeeper.ddl.native import column_type
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.events import Observation, Script
from gatekeeper.model.routes import Route
from gatekeeper.model.tables import Dialect, table_id

_OPS = {"INSERT": "c", "UPDATE": "u", "DELETE": "d", "INIT": "r"}


def message(flat: Document, source: str, origin: Origin) -> Row | Observation | None:
    position = source_position({"ts_ms": flat.get("es"), "gtid": flat.get("gtid")}, origin)
    database, name = flat["database"], flat.get("table")
    table = table_id(source, database, name)
    if flat["isDdl"]:
        with holding(source, [table] if name else [], position):
            if not changes_tables(sql := flat["sql"], charsets=True):
                return None
            # `id` numbers a batch, and changes when Canal sends the statement again.
            identity = flat.get("es") or (position.text, position.at_ms)
            script = Script(
                id=script_id(identity, position.gtid, database, sql),
                dialect=Dialect.MYSQL,
                database=database or None,
                ddl=sql,
                position=position,
            )
        return Observation(source=source, events=(script,))
    if not flat.get("data"):
        return None
    image, types = flat["data"][0], flat.get("mysqlType")
    key = tuple(flat.get("pkNames") or ())
    return Row(
        source=source,
        table=table,
        op=_OPS[flat["type"].upper()],
        position=position,
        route=Route.CANAL_ROWS if types else Route.BARE_ROWS,
        shape=_shape(tuple(types.items()), key) if types else names_only(tuple(image)),
        image=image,
        further_images=tuple(flat["data"][1:]),
        earlier_images=tuple(flat.get("old") or ()),
        metadata={"connector": "canal", "ts_ms": flat.get("es")},
        dialect=Dialect.MYSQL if types else None,
    )


@lru_cache(maxsize=4096)
def _shape(types: tuple[tuple[str, str], ...], key: tuple[str, ...]) -> ColumnSet:
    columns = []
    for name, declared in types:
        type_, native = column_type(Dialect.MYSQL, declared)
        columns.append(Column(name=name, type=type_, native=native))
    return ColumnSet(columns=tuple(columns), key=key)
