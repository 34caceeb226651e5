"""PostGIS's functions that alter tables, as the DDL that each of them runs."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

from gatekeeper.ddl.catalog.change import RUN_TIME, Change
from gatekeeper.ddl.catalog.records import Table
from gatekeeper.ddl.postgres.calls import Call, Expression
from gatekeeper.ddl.procedural import dynamic
from gatekeeper.ddl.syntax.cursor import Cursor, Name
from gatekeeper.ddl.syntax.lexer import Malformed
from gatekeeper.model.spatial import ANY_KIND, Postgis, postgis

_Arguments: TypeAlias = Mapping[str, str]
"""By parameter. One that is no constant is RUN_TIME."""

_PLACE = "table_name", "schema_name", "catalog_name"
"""A call starts with the table, which the schema and then the database may precede."""
_SYNONYMS = {"new_srid_in": "new_srid", "catalogn_name": "catalog_name"}


class _Function(NamedTuple):
    parameters: tuple[str, ...]
    """Those that come after the table, and have no default."""
    run: Callable[[Change, Name, _Arguments], None]


def follow(change: Change, call: Call) -> None:
    if call.name == "populate_geometry_columns":
        _populate(change, call)
        return
    function = _FUNCTIONS[call.name]
    arguments = _bound(change, call, function.parameters)
    table = tuple(filter(None, (arguments.get("schema_name"), arguments["table_name"])))
    if RUN_TIME in table and function.run in (_drop_column, _update_srid):
        # As in a query over geometry_columns.
        for each in _spatial_tables(change, lambda _: True):
            change.lose(each.table_id, f"{call.name} is called on tables named at run time")
    elif RUN_TIME in (arguments[name] for name in function.parameters):
        _lose(change, table, f"an argument of {call.name} is worked out at run time")
    else:
        function.run(change, table, arguments)


def _add_column(change: Change, table: Name, arguments: _Arguments) -> None:
    column, kind = arguments["column_name"], arguments["new_type"].lower()
    dimensions = {"2": "", "3": "m" if kind.endswith("m") else "z", "4": "zm"}
    if arguments["new_dim"] not in dimensions or not kind.isalpha():
        raise Malformed("AddGeometryColumn is given no type that it knows")
    kind = kind.rstrip("zm") + dimensions[arguments["new_dim"]]
    typed = str(Postgis("geometry", kind, _srid(arguments)))
    if arguments.get("use_typmod") == "false":
        typed = f"geometry CONSTRAINT {_quoted(_srid_check(column))} CHECK (true)"
    _alter(change, table, f"ADD COLUMN {_quoted(column)} {typed}")


def _drop_column(change: Change, table: Name, arguments: _Arguments) -> None:
    _alter(change, table, f"DROP COLUMN {_quoted(arguments['column_name'])}")


def _drop_table(change: Change, table: Name, _arguments: _Arguments) -> None:
    change.attempt_all(f"DROP TABLE {_quoted(*table)}")


def _update_srid(change: Change, table: Name, arguments: _Arguments) -> None:
    """Where a CHECK holds the SRID, it is changed by an UPDATE, of which row events tell."""
    name, srid = arguments["column_name"], _srid(arguments)
    known = change.catalog.get(Table, change.scope.table(table) or "")
    column = known.find(name) if known else None
    was = (column and postgis(column.type)) or Postgis("geometry", ANY_KIND, 0)
    if not (known and known.has_constraint(_srid_check(name))) and not (srid and srid == was.srid):
        using = f"ST_SetSRID({_quoted(name)}, {srid})"
        _alter(change, table, f"ALTER {_quoted(name)} TYPE {was._replace(srid=srid)} USING {using}")


def _populate(change: Change, call: Call) -> None:
    """It gives each plain `geometry` column the type of the values that it finds there."""
    flags = (each.boolean for each in (*call.positional, *call.named.values()))
    if False in flags:
        return  # it adds constraints instead
    given = call.argument(0, "tbl_oid")
    text = given.constant if given and given.cursor.holds("REGCLASS") else None
    only = change.scope.table(Cursor.over(text, change.dialect).dotted()) if text else None
    for table in _spatial_tables(change, lambda type_: str(type_) == "geometry"):
        if only in (None, table.id):
            change.lose(table.table_id, "Populate_Geometry_Columns takes its types from its rows")


_FUNCTIONS = {
    "addgeometrycolumn": _Function(("column_name", "new_srid", "new_type", "new_dim"), _add_column),
    "dropgeometrycolumn": _Function(("column_name",), _drop_column),
    "dropgeometrytable": _Function((), _drop_table),
    "updategeometrysrid": _Function(("column_name", "new_srid"), _update_srid),
}
FUNCTIONS = frozenset([*_FUNCTIONS, "populate_geometry_columns"])


def _bound(change: Change, call: Call, parameters: tuple[str, ...]) -> _Arguments:
    named = {_SYNONYMS.get(name, name): each for name, each in call.named.items()}
    positional = list(call.positional)
    if "new_dim" in parameters and positional and positional[-1].boolean is not None:
        named["use_typmod"] = positional.pop()
    places = len(positional) + len(named.keys() - {"use_typmod"}) - len(parameters)
    names = (*reversed(_PLACE[: max(places, 0)]), *parameters)
    given = dict(zip(names, positional, strict=False)) | named
    if not 1 <= places <= len(_PLACE) or given.keys() - {"use_typmod"} != set(names):
        raise Malformed(f"{call.name} is called with arguments that it does not take")
    return {name: _text(change, name, each) for name, each in given.items()}


def _text(change: Change, parameter: str, argument: Expression) -> str:
    if parameter == "use_typmod":
        return "false" if argument.boolean is False else "true"
    if argument.cursor.at("CURRENT_SCHEMA"):
        return ""
    if (constant := argument.constant) is not None:
        return constant
    text, *others = dynamic.texts(change, argument.cursor)
    return text if text and not others and RUN_TIME not in text else RUN_TIME


def _srid(arguments: _Arguments) -> int:
    if not re.fullmatch(r"-?[0-9]{1,9}", arguments["new_srid"]):
        raise Malformed("an SRID is not a whole number")
    return max(int(arguments["new_srid"]), 0)


def _srid_check(column: str) -> str:
    return f"enforce_srid_{column}"


def _spatial_tables(change: Change, wanted: Callable[[Postgis], bool]) -> list[Table]:
    return [
        table
        for table in change.catalog.mentioning(Table, "geometry")
        if table.id.startswith(change.scope.prefix())
        and any((type_ := postgis(column.type)) and wanted(type_) for column in table.columns)
    ]


def _alter(change: Change, table: Name, action: str) -> None:
    change.attempt_all(f"ALTER TABLE {_quoted(*table)} {action}")


def _lose(change: Change, table: Name, cause: str) -> None:
    if id_ := change.scope.table(table):
        change.lose(id_, cause)


def _quoted(*pieces: str) -> str:
    return ".".join('"' + piece.replace('"', '""') + '"' for piece in pieces)
