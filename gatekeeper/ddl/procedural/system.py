"""The rows of a server's system views, made from our catalog.

Where the server may have rows that we cannot list, such as those of indexes, a row that is not
sure stands for them. So a guard on them is left undecided, and is never decided wrongly.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from typing import TypeAlias, TypeVar

from gatekeeper.ddl.catalog.change import RUN_TIME, Change
from gatekeeper.ddl.catalog.records import Other, Table, UserType
from gatekeeper.ddl.catalog.scope import UNLISTED_PARTITION, UNNAMED_DATABASE
from gatekeeper.ddl.procedural.columns import (
    column_facts,
    column_oid,
    default_name,
    internal_name,
    type_oid,
)
from gatekeeper.ddl.procedural.values import (
    NOT_NULL,
    OTHER_CONSTRAINT,
    AtLeast,
    Cased,
    Caseless,
    Oid,
    Row,
    Value,
    either,
    is_known,
)
from gatekeeper.ddl.syntax.cursor import Cursor, keywords
from gatekeeper.ddl.syntax.grammar import named_tables
from gatekeeper.ddl.types.postgres import read_type, resolve, spelled
from gatekeeper.model.tables import Dialect
from gatekeeper.model.types import Opaque

Wanted: TypeAlias = Mapping[str, Value]
"""Facts that a query asks to be so. Rows that have others may be left out."""
Facts: TypeAlias = dict[str, Value]
_R = TypeVar("_R", Table, Other, UserType)

_UNLISTED = Oid("relation", UNLISTED_PARTITION, UNLISTED_PARTITION)
_MADE_UP = re.compile(r"(?i).*_(key|fkey|check|excl|not_null)\d*|.*__.*")
_NOT_KEPT = keywords("INDEX PROCEDURE PROC FUNCTION TRIGGER STATISTICS EXTENSION")
_FILLERS = keywords("CONCURRENTLY IF NOT EXISTS")
_TABLE_BY_VARIABLE = re.compile(r"(?i)\bTABLE\s+(IF\s+(NOT\s+)?EXISTS\s+)?(%|[\[\"]?$)")


class SystemViews:
    def __init__(self, change: Change) -> None:
        self._change, self._scope, self._catalog = change, change.scope, change.catalog
        self._postgres = change.dialect is Dialect.POSTGRES
        self._mysql = change.dialect in (Dialect.MYSQL, Dialect.MARIADB)
        self._name = Caseless if self._catalog.lower_case else Cased
        """How MySQL compares the name of a table or a database."""

    def rows(self, subject: str, wanted: Wanted) -> Iterator[Row]:
        makers: dict[str, Callable[[Wanted], Iterator[Row]]] = {
            "schema": self._schemas,
            "table": self._tables,
            "table or view": self._tables_and_views,
            "object": self._objects,
            "column": self._columns,
            "attribute": self._attributes,
            "constraint": self._constraints,
            "key": self._keys,
            "default": self._defaults,
            "child": self._children,
            "index": self._indexes,
            "key column": self._key_columns,
            "type": self._types,
            "member": self._members,
        }
        return makers[subject](wanted)

    @property
    def database(self) -> str:
        return self._name(self._scope.session.database or UNNAMED_DATABASE)

    @property
    def schema(self) -> str:
        return self._scope.pieces(("",))[1] or self.database

    def oid(self, kind: str, text: str, subject: str = "object") -> Value:
        """What `to_regclass` or `OBJECT_ID` gives for a name: null if nothing has it."""
        cursor = Cursor.over(text, self._change.dialect)
        if kind == "type" and self._postgres:
            type_, native = resolve(read_type(Cursor(cursor.tokens, cursor.dialect)))
            if not isinstance(type_, Opaque):
                return type_oid(native)
        name = cursor.dotted()
        cursor.finish()
        if kind == "schema":
            subject, wanted, fact = "schema", {"schema": name[-1]}, "namespace"
        elif self._scope.is_temporary(name) or len(name) > 2:
            return RUN_TIME
        elif kind == "type":
            schema = self._scope.pieces(name, UserType)[1] or ""
            subject, wanted, fact = "type", {"type": name[-1], "schema": schema}, "type_oid"
        else:
            schema = self._scope.pieces(name, Table, Other)[1] or ""
            wanted, fact = {"table": name[-1], "schema": schema}, "oid"
        rows = list(self.rows(subject, wanted))
        found = [row.values.get(fact, RUN_TIME) for row in rows]
        return either(found if any(row.sure for row in rows) else [*found, None])

    def _schemas(self, wanted: Wanted) -> Iterator[Row]:
        """A schema is known to exist only by what is in it."""
        if name := self._schema(wanted):
            prefix = self._scope.id((name, "t")).removesuffix("t")
            kinds = (Table, UserType, Other)
            used = name == self.schema or any(self._catalog.mentioning(k, prefix) for k in kinds)
            yield Row(self._in_schema(name), used)
        else:
            yield Row({}, sure=False)

    def _tables(self, wanted: Wanted) -> Iterator[Row]:
        for table, facts in self._found(Table, wanted):
            kind = _relkind(table) if self._postgres else "U"
            yield Row(facts | {"table_type": "BASE TABLE", "kind": kind}, not table.perhaps)

    def _tables_and_views(self, wanted: Wanted) -> Iterator[Row]:
        yield from self._tables(wanted)
        for _, facts in self._found(Other, wanted):
            types = either(["VIEW", "FOREIGN", "SEQUENCE"])
            yield Row(facts | {"table_type": types}, self._change.dialect is Dialect.MYSQL)

    def _objects(self, wanted: Wanted) -> Iterator[Row]:
        if wanted.get("oid") == _UNLISTED:
            yield Row({"oid": _UNLISTED, "table": UNLISTED_PARTITION}, sure=False)
        found = list(self._tables(wanted))
        others = ("v", "m", "S", "f") if self._postgres else ("V", "SO", "SN", "ET")
        found += [Row(f | {"kind": either(others)}) for _, f in self._found(Other, wanted)]
        oid, name = wanted.get("oid"), _text(wanted, "table")
        name = oid.text if isinstance(oid, Oid) and oid.kind == "constraint" else name
        if name and not found:
            found = [
                Row({**row.values, "table": name, "oid": row.values["constraint_oid"]})
                for row in self._constraints({"constraint": name})
                if row.sure and not self._postgres
            ]
        yield from found
        if "oid" not in wanted and not (name and (found or self._would_be_known(name))):
            unlisted = ("i", "I", "c", "t") if self._postgres else ("P", "FN", "TR", "F", "C", "D")
            yield Row({"kind": either([*unlisted, *others])}, sure=False)

    def _children(self, wanted: Wanted) -> Iterator[Row]:
        """Partitions are often made at run time, so a table may have more than we know."""
        oid = wanted.get("parent")
        parent = self._catalog.get(Table, oid.id) if isinstance(oid, Oid) else None
        if not parent or not parent.partitioned or parent.unknown:
            yield Row({}, sure=False)
            return
        for child in self._change.children(parent):
            for _, facts in self._found(Table, {"oid": Oid("relation", child.id, "")}):
                yield Row(facts | {"parent": oid}, not child.perhaps)
        yield Row({"oid": _UNLISTED, "parent": oid}, sure=False)

    def _columns(self, wanted: Wanted) -> Iterator[Row]:
        name = _text(wanted, "column")
        for table, facts in self._found(Table, wanted):
            if table.unknown:
                yield Row(facts, sure=False)
                continue
            for position, column in enumerate(table.columns, start=1):
                if not name or name.lower() == column.name.lower():
                    yield Row(facts | column_facts(table, column, position))
        for other, facts in self._found(Other, wanted):
            if name or not other.id.endswith("_seq"):
                yield Row(facts, sure=False)

    def _attributes(self, wanted: Wanted) -> Iterator[Row]:
        """With the server's own columns, and those that were dropped."""
        yield from self._columns(wanted)
        for table, facts in () if "column" in wanted else self._found(Table, wanted):
            yield Row(facts | {"position": either(range(-6, 0)), "dropped": False}, sure=False)
            yield Row(facts | {"position": AtLeast(1, (table.id, "")), "dropped": True}, sure=False)

    def _constraints(self, wanted: Wanted) -> Iterator[Row]:
        name = _constraint_name(wanted)
        anchored = "table" in wanted or "oid" in wanted
        tables = list(self._found(Table, wanted, holding=name))
        if name and not anchored:
            for each in named_tables(self._block):
                tables += self._found(Table, {"table": each[-1]})
        rows = [
            row
            for table, facts in {table.id: (table, facts) for table, facts in tables}.values()
            for row in self._constraints_of(table, facts, name)
        ]
        yield from rows
        if name and not anchored and not rows and (self._mysql or not self._would_be_known(name)):
            yield Row({}, sure=False)

    def _constraints_of(self, table: Table, facts: Facts, name: str | None) -> Iterator[Row]:
        def row(own: str, kinds: str, type_: Value, sure: bool = True) -> Row:
            kind = either(kinds.split("/")[not self._postgres].split())
            described: Facts = {"kind": kind, "constraint_type": type_}
            return Row(facts | described | _constraint_facts(table, own), sure)

        rows = []
        if table.unknown or table.key is None:
            rows.append(row(RUN_TIME, "p/PK", "PRIMARY KEY", sure=False))
        elif table.key:
            key = "PRIMARY" if self._mysql else table.key_name or NOT_NULL
            places = {c.name: n for n, c in enumerate(table.columns, start=1)}
            numbers = tuple(AtLeast(places[own], (table.id, own)) for own in table.key)
            primary = row(key, "p/PK", "PRIMARY KEY")
            rows.append(Row({**primary.values, "numbers": numbers}))
        types = either(["UNIQUE", "FOREIGN KEY", "CHECK"])
        if not table.unknown:
            rows += [row(own, "u f c x/UQ F C", types) for own in table.constraints]
            rows += [row(c.constraint, "n/D", "CHECK") for c in table.columns if c.constraint]
        names = {str(each.values["constraint"]): each for each in rows}
        if name and any(own.lower() == name.lower() for own in names):
            rows = [each for own, each in names.items() if own.lower() == name.lower()]
        elif not name or self._may_have(table, name):
            rows.append(row(OTHER_CONSTRAINT, "u f c x/UQ F C", types, sure=False))
            if not self._mysql:
                rows.append(row(RUN_TIME, "n/D", "CHECK", sure=False))
        return (r for r in rows if not name or _may_be(r.values["constraint"], name))

    def _may_have(self, table: Table, name: str) -> bool:
        """Whether a constraint that we do not list may have this name."""
        if self._mysql:
            return name.upper() != "PRIMARY"
        if table.unknown or table.seeded or not _MADE_UP.fullmatch(name):
            return bool(table.unknown or table.seeded)
        # A block that adds `t_owner_fkey` with its column does not find it where there is none.
        of_a_column = any(f"_{column.name}_" in name for column in table.columns)
        return of_a_column or not name.endswith("_fkey") or not self._would_be_known(name)

    def _keys(self, wanted: Wanted) -> Iterator[Row]:
        for row in self._constraints(wanted):
            if (kind := row.values.get("kind")) != "D":
                yield Row(row.values, row.sure and kind == "PK")

    def _indexes(self, wanted: Wanted) -> Iterator[Row]:
        for row in self._constraints(wanted):
            if row.values.get("kind") == "p":
                yield Row({**row.values, "primary": True}, row.sure)
        yield Row({"primary": False}, sure=False)

    def _defaults(self, wanted: Wanted) -> Iterator[Row]:
        name = _constraint_name(wanted)
        if name and "oid" not in wanted:
            yield from (r for r in self._constraints(wanted) if r.values.get("kind", "D") == "D")
            return
        for table, facts in self._found(Table, wanted):
            if table.unknown or any(column.nullable is None for column in table.columns):
                yield Row(facts, sure=False)
                continue
            for column in (column for column in table.columns if column.default is not None):
                own = _constraint_facts(table, default_name(column)) | {"kind": "D"}
                yield Row(facts | own | {"column_oid": column_oid(table.id, column.name)})

    def _key_columns(self, wanted: Wanted) -> Iterator[Row]:
        column = _text(wanted, "column")
        for row in self._constraints(wanted):
            oid, type_ = row.values.get("oid"), row.values.get("constraint_type")
            table = self._catalog.get(Table, oid.id) if isinstance(oid, Oid) else None
            if table and row.sure and type_ == "PRIMARY KEY":
                for position, name in enumerate(table.key or (), start=1):
                    own: Facts = {"column": Caseless(name), "position": position}
                    yield Row({**row.values, **own, "referenced_table_name": None})
            elif type_ != "CHECK" and (
                not table or not column or table.unknown or table.find(column)
            ):
                yield Row(row.values, sure=False)

    def _types(self, wanted: Wanted) -> Iterator[Row]:
        name, oid = _text(wanted, "type"), wanted.get("type_oid")
        found = list(self._user_types(wanted))
        for record, facts in found:
            kind = "e" if record.members is not None else "d" if record.base else RUN_TIME
            yield Row(facts | {"kind": kind})
        if isinstance(oid, Oid) and not found:
            yield Row({"type_oid": oid, "type": internal_name(oid)})
        elif not (found and (name or oid)) and not (name and self._would_be_known(name)):
            yield Row({}, sure=False)

    def _members(self, wanted: Wanted) -> Iterator[Row]:
        found = list(self._user_types(wanted))
        for record, facts in found:
            yield from (Row(facts | {"member": member}) for member in record.members or ())
            if record == UserType(id=record.id):
                yield Row(facts, sure=False)
        if not found or "type_oid" not in wanted:
            yield Row({}, sure=False)

    def _user_types(self, wanted: Wanted) -> Iterator[tuple[UserType, Facts]]:
        name, schema = _text(wanted, "type"), self._schema(wanted)
        if isinstance(oid := wanted.get("type_oid"), Oid):
            schema, _, name = oid.id.replace('"', "").rpartition(".")
            schema = schema or "public"
        name = name if self._postgres or not name else name.lower()
        for record, facts in self._found(UserType, {"table": name, "schema": schema}):
            own = str(facts["schema"]), str(facts["table"])
            yield record, facts | {"type": own[1], "type_oid": type_oid(spelled(own))}

    def _found(
        self, kind: type[_R], wanted: Wanted, holding: str | None = None
    ) -> Iterator[tuple[_R, Facts]]:
        """With a name and a schema it reads one record, and otherwise it searches them all."""
        name, schema, oid = _text(wanted, "table"), self._schema(wanted), wanted.get("oid")
        named = None
        if isinstance(oid, Oid):
            named = self._catalog.get(kind, oid.id)
        elif name:
            named = self._catalog.get(kind, self._scope.id((schema, name) if schema else (name,)))
        if named and (own := self._pieces(named.id)):
            yield named, self._in_schema(own[0]) | self._called(named.id, own, name)
        elsewhere = self._mysql and not self._scope.session.database and schema != self.database
        if isinstance(oid, Oid) or (name and schema and not elsewhere):
            return
        name = name and self._catalog.spelled(name)
        for record in self._catalog.mentioning(kind, name or holding or ""):
            own = self._pieces(record.id)
            if own and record != named and name in (None, own[1]):
                yield record, self._in_schema(own[0]) | self._called(record.id, own, None)

    def _called(self, id_: str, own: tuple[str, str], asked: str | None) -> Facts:
        """Where names match in any case, a table has the name by which it was found."""
        name = asked if asked and asked.lower() == own[1].lower() else own[1]
        text = spelled(own[1:] if own[0] == self.schema else own) if self._postgres else own[1]
        table = self._name(name) if self._mysql else name
        return {"table": table, "oid": Oid("relation", id_, text)}

    def _pieces(self, id_: str) -> tuple[str, str] | None:
        """The schema and the name; None for what the current database's views do not show."""
        source = f"{self._catalog.source}." if self._catalog.source else ""
        prefix = source if self._mysql else self._scope.prefix()
        pieces = id_[len(prefix) :].split(".") if id_.lower().startswith(prefix.lower()) else []
        if self._mysql and len(pieces) == 1:
            return UNNAMED_DATABASE, pieces[0]
        return (pieces[0], ".".join(pieces[1:])) if len(pieces) > 1 else None

    def _schema(self, wanted: Wanted) -> str | None:
        namespace, schema = wanted.get("namespace"), wanted.get("schema")
        if isinstance(namespace, Oid):
            return namespace.text
        return UNNAMED_DATABASE if schema == UNNAMED_DATABASE else _text(wanted, "schema")

    def _in_schema(self, name: str) -> Facts:
        return {
            "database": "def" if self._mysql else self.database,
            "schema": self._name(name) if self._mysql else name,
            "namespace": Oid("schema", name if self._postgres else name.lower(), name),
        }

    @cached_property
    def _block(self) -> Cursor:
        return Cursor(self._change.block, self._change.dialect)

    def _would_be_known(self, name: str) -> bool:
        """Not finding a name counts only if the block uses it for something that we keep.

        `IF to_regclass('x') IS NULL` is decided before `CREATE TABLE x`. It is not before
        `CREATE INDEX x`, as the catalog has no indexes.
        """
        tokens = [token for token in self._block.tokens if token.key not in _FILLERS]
        before = {
            earlier.key
            for earlier, token in pairwise(tokens)
            if token.kind in ("word", "quoted") and token.value.lower() == name.lower()
        }
        texts = [token.value for token in tokens if token.kind == "string"]
        dynamic = re.compile(rf"(?i)\b(TABLE|TYPE|CONSTRAINT)\s+\S*\b{re.escape(name)}\b")
        in_text = any(_TABLE_BY_VARIABLE.search(text) or dynamic.search(text) for text in texts)
        return _NOT_KEPT.isdisjoint(before) and bool(before or in_text)


def _constraint_name(wanted: Wanted) -> str | None:
    oid = wanted.get("constraint_oid")
    return oid.text if isinstance(oid, Oid) else _text(wanted, "constraint")


def _constraint_facts(table: Table, name: str) -> Facts:
    oid = Oid("constraint", f"{table.id}.{name}".lower(), name)
    return {"constraint": Caseless(name), "constraint_oid": oid}


def _relkind(table: Table) -> Value:
    if table.partitioned or table.partitions:
        return "p"
    return either(["r", "p"]) if table.unknown or table.seeded else "r"


def _text(wanted: Wanted, fact: str) -> str | None:
    value = wanted.get(fact)
    return value if isinstance(value, str) and is_known(value) else None


def _may_be(value: Value, name: str) -> bool:
    return not is_known(value) or str(value).lower() == name.lower()
