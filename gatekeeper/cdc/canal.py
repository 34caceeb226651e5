"""Canal's flat JSON messages, which TiCDC writes too."""

from functools import lru_cache

from gatekeeper.cdc.debezium.rows import names_only
from gatekeeper.cdc.positions import source_position
from gatekeeper.cdc.record import Document, Origin, Row, holding
from gatekeeper.cdc.statements import changes_tables, script_id
from gatekeeper.ddl.native import column_type
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.errors import InputError
from gatekeeper.model.events import Observation, Script
from gatekeeper.model.routes import Route
from gatekeeper.model.tables import Dialect, table_id
from gatekeeper.model.types import UNKNOWN, Decimal, Sized, Temporal, Type

_OPS = {"INSERT": "c", "UPDATE": "u", "DELETE": "d", "INIT": "r"}
_KEY_ALONE = {"onlyHandleKey", "claimCheckLocation"}
"""TiCDC's marks on a row that was too large for Kafka."""

_UNSIZED: dict[str, Type | None] = {
    "char": Sized("string", UNKNOWN),
    "binary": Sized("bytes", UNKNOWN),
    "bit": Sized("bits", UNKNOWN),
    "decimal": Decimal(UNKNOWN, UNKNOWN),
    "time": Temporal("time", UNKNOWN, False),
    "datetime": Temporal("timestamp", UNKNOWN, False),
    "timestamp": Temporal("timestamp", UNKNOWN, True),
    "vector": None,
}
"""In DDL, these have a default size. From TiCDC, `decimal` is of any size, and not (10,0)."""


def message(flat: Document, source: str, origin: Origin) -> Row | Observation | None:
    position = source_position({"ts_ms": flat.get("es"), "gtid": flat.get("gtid")}, origin)
    database, name = flat["database"], flat.get("table")
    table = table_id(source, database, name)
    # Canal's batches are never numbered 0.
    ticdc = flat.get("id") == 0 or "_tidb" in flat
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
                omits_generated=ticdc,
            )
        return Observation(source=source, events=(script,))
    if not flat.get("data"):
        return None
    image, types = flat["data"][0], flat.get("mysqlType")
    key, op = tuple(flat.get("pkNames") or ()), _OPS[flat["type"].upper()]
    if op != "d" and _KEY_ALONE & (flat.get("_tidb") or {}).keys():
        raise InputError("TiCDC sent only the row's key, by its `large-message-handle-option`")
    shape: ColumnSet | None = names_only(tuple(image))
    if op == "d" and ticdc and not key:
        shape = None  # It may be just the columns of a unique key, which the record does not name.
    elif types:
        # TiCDC writes the types in the random order of a Go map.
        names = image if ticdc and image.keys() == types.keys() else types
        bare = ticdc and not any("(" in declared for declared in types.values())
        shape = _shape(tuple((name, types[name]) for name in names), key, bare)
    return Row(
        source=source,
        table=table,
        op=op,
        position=position,
        route=Route.CANAL_ROWS if types else Route.BARE_ROWS,
        shape=shape,
        record_key=key or None,
        image=image,
        further_images=tuple(flat["data"][1:]),
        earlier_images=tuple(flat.get("old") or ()),
        metadata={"connector": "canal", "ts_ms": flat.get("es")},
        dialect=Dialect.MYSQL if types else None,
    )


@lru_cache(maxsize=4096)
def _shape(types: tuple[tuple[str, str], ...], key: tuple[str, ...], bare: bool) -> ColumnSet:
    columns = []
    for name, declared in types:
        type_, native = column_type(Dialect.MYSQL, declared)
        column = Column(name=name, type=type_, native=native)
        if bare and (kind := declared.partition(" ")[0]) in _UNSIZED:
            column = column.but(type=_UNSIZED[kind], native=_UNSIZED[kind] and declared)
        columns.append(column)
    return ColumnSet(columns=tuple(columns), key=key)
