"""Works out expressions, and queries on the system views, without the server."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from gatekeeper.ddl.catalog.change import RUN_TIME, Change, MayFail
from gatekeeper.ddl.procedural import functions, routines, variables
from gatekeeper.ddl.procedural.results import (
    AGGREGATE,
    aggregated,
    arranged,
    as_scalar,
    exists,
    gleaned,
    in_order,
)
from gatekeeper.ddl.procedural.system import SystemViews
from gatekeeper.ddl.procedural.values import (
    NOT_NULL,
    Oid,
    Row,
    Value,
    as_number,
    as_text,
    either,
    is_known,
    is_true,
    lifted,
    options,
    truth,
)
from gatekeeper.ddl.procedural.views import View, view_named
from gatekeeper.ddl.syntax.cursor import Cursor, Name, keywords
from gatekeeper.ddl.syntax.expressions import (
    Apply,
    Cast,
    Constant,
    Expression,
    Reference,
    Select,
    Source,
    Unread,
    read_expression,
)
from gatekeeper.ddl.syntax.lexer import BLANK, Unreadable
from gatekeeper.model.tables import Dialect

_DATABASE = keywords("DATABASE CURRENT_DATABASE CURRENT_CATALOG DB_NAME")
_SCHEMA = keywords("SCHEMA CURRENT_SCHEMA SCHEMA_NAME")
_LOOKUPS = {
    "TO_REGCLASS": "relation",
    "REGCLASS": "relation",
    "OBJECT_ID": "relation",
    "TO_REGTYPE": "type",
    "REGTYPE": "type",
    "TYPE_ID": "type",
    "TO_REGNAMESPACE": "schema",
    "REGNAMESPACE": "schema",
    "SCHEMA_ID": "schema",
}
_OTHER_BUILTINS = keywords("IF IIF CAST SCHEMA_NAME COLUMNPROPERTY COL_NAME COL_LENGTH")
_TEXTS = keywords("TEXT NAME VARCHAR NVARCHAR SYSNAME SQL_IDENTIFIER")
_INTEGERS = keywords("INT INTEGER INT4 INT8 BIGINT SMALLINT SIGNED")
_ANCHORS = {"table", "oid", "parent", "type", "type_oid", "constraint"}
"""The facts by which a view's rows are found without reading them all."""
_ANY_ROWS = (Row({}, sure=False),)

_Bound = dict[str, Mapping[str, Value]]
"""A row of each of a query's sources, by its alias."""


def is_builtin(name: str) -> bool:
    """Whether a function's result may be worked out. Of any other, the arguments do not matter."""
    own = name in _LOOKUPS or name in _OTHER_BUILTINS
    return own or functions.is_function(name) or bool(AGGREGATE.fullmatch(name))


@dataclass(frozen=True, slots=True)
class Evaluator:
    change: Change
    calls: bool = True
    """Whether a routine that may change a table is run. If not, its result is not known."""
    sure: bool = True
    """Whether the server is certain to come to the expression."""
    bound: Sequence[_Bound] = ()
    """For each query that it stands in, from the innermost."""
    group: Sequence[tuple[_Bound, bool]] = ()
    """The rows that an aggregate is taken over."""

    def of(self, cursor: Cursor) -> Value:
        return self.value(read_expression(cursor))

    def value(self, expression: Expression) -> Value:
        self.change.spend()
        match expression:
            case Constant(constant):
                return RUN_TIME if str(constant).strip() == BLANK else constant
            case Reference(name):
                return self._reference(name)
            case Cast(operand, type_):
                value, cursor = self.value(operand), Cursor(type_, self._dialect)
                if cursor.key in _INTEGERS and self._dialect is Dialect.POSTGRES:
                    # It is no text that would make the script fail.
                    fit = [each for each in options(value) if "'::" not in as_text(each)]
                    value = either(fit) if fit else RUN_TIME
                return lifted(partial(self._cast, cursor), value)
            case Select():
                return as_scalar(self.rows(expression))
            case Unread(tokens):
                if self.calls:
                    routines.may_call(self.change, tokens)
                return gleaned(tokens)
            case Apply():
                return self._apply(expression)

    def rows(self, query: Expression) -> Sequence[Row]:
        if isinstance(query, Select):
            return self._select(query)
        if isinstance(query, Apply) and query.operator == "VALUES":
            lists = (row.operands for row in query.operands if isinstance(row, Apply))
            return [
                Row({f"column{n}": self.value(e) for n, e in enumerate(row, start=1)})
                for row in lists
            ]
        value = self.value(query)
        if isinstance(value, tuple):
            return [Row({"": member}) for member in value]
        return [Row({"": value if variables.is_sql(value) else RUN_TIME}, sure=False)]

    @property
    def _dialect(self) -> Dialect:
        return self.change.dialect

    @property
    def _doubting(self) -> "Evaluator":
        return replace(self, sure=False)

    def _reference(self, name: Name) -> Value:
        *owner, last = (piece.lower() for piece in name)
        held = variables.held(self.change.scope)
        variable = not owner and last.upper() in held
        if variable and self._dialect is not Dialect.POSTGRES:
            return held[last.upper()]  # MySQL lets it hide a column
        for level in self.bound:
            if owner and owner[-1] in level:
                return level[owner[-1]].get(last, RUN_TIME)
            if not owner and (found := [row[last] for row in level.values() if last in row]):
                return found[0]
            if not owner and not all(level.values()):
                break  # it may be a column of a table that we cannot read
        if variable:
            return held[last.upper()]
        if owner:
            return lifted(partial(_field, last), held.get(owner[-1].upper(), RUN_TIME))
        builtin = last in ("current_schema", "current_catalog")
        return self._builtin(last.upper(), []) if builtin else RUN_TIME

    def _apply(self, call: Apply) -> Value:
        match call.operator, call.operands:
            case _ if call.window:
                return RUN_TIME
            case "CASE" | "IF" | "IIF", [test, then, *rest] if rest:
                otherwise = Apply("CASE", rest) if len(rest) > 1 else rest[0]
                if (holds := is_true(self._doubting.value(test))) is not None:
                    return self.value(then if holds else otherwise)
                return either(map(self._doubting.value, (then, otherwise)))
            case "EXISTS", [query]:
                return exists(self.rows(query))
            case "ARRAY", [Select() as query]:
                rows = self.rows(query)
                return aggregated("ARRAY_AGG", rows, None, ordered=True) if rows else ()
            case "ARRAY", members:
                return tuple(map(self.value, members))
            case "IN", [subject, members]:
                return self._among(self.value(subject), members)
            case "=" | "<>" | "!=", [left, right]:
                return self._compare(call.operator, self.value(left), self.value(right))
            case name, [_, *_] if AGGREGATE.fullmatch(name):
                return self._aggregate(call)
        if call.function and routines.is_seen(self.change, call.function):
            return self.call(call)
        lazy = self._doubting if call.operator in ("AND", "OR", "COALESCE") else self
        return self._builtin(call.operator, list(map(lazy.value, call.operands)))

    def call(self, call: Apply) -> Value:
        arguments = []
        for operand in call.operands:
            named = None
            match operand:
                case Apply("=>", [Constant(str(name)), given]):
                    named, operand = name, given
            variable = operand.name[-1] if isinstance(operand, Reference) else None
            arguments.append(routines.Argument(self.value(operand), named, variable))
        if not routines.has_effects(self.change, call.function) or (self.calls and self.sure):
            return routines.call(self.change, call.function, arguments)
        if self.calls:
            routines.perhaps_call(self.change, call.function, arguments)
        return RUN_TIME

    def _builtin(self, name: str, arguments: list[Value]) -> Value:
        views = SystemViews(self.change)
        match arguments:
            case [] if name in _DATABASE | _SCHEMA:
                return views.database if name in _DATABASE else views.schema
            case [Oid("schema", _, text)] if name == "SCHEMA_NAME":
                return text
            case [given] if name in _LOOKUPS:
                return lifted(partial(self._oid, _LOOKUPS[name]), given)
            case [given, str(kind)] if name == "OBJECT_ID":
                subject = "table" if kind.strip().upper() == "U" else "object"
                return lifted(partial(self._oid, "relation", subject=subject), given)
            case [Oid(), str(own), "ColumnId"] if name == "COLUMNPROPERTY" and is_known(own):
                rows = views.rows("column", {"oid": arguments[0], "column": own})
                return as_scalar([_only("column_oid", row, RUN_TIME) for row in rows])
            case [_, Oid("column", _, text)] if name == "COL_NAME":
                return text
            case [table, column] if name == "COL_LENGTH":
                return lifted(self._column_bytes, self._builtin("OBJECT_ID", [table, "U"]), column)
        return functions.apply(self._dialect, name, arguments)

    def _oid(self, kind: str, name: Value, subject: str = "object") -> Value:
        if name is None or isinstance(name, Oid):
            return name
        if not isinstance(name, str) or not is_known(name):
            return RUN_TIME
        try:
            return SystemViews(self.change).oid(kind, name, subject)
        except Unreadable:
            return RUN_TIME

    def _column_bytes(self, table: Value, column: Value) -> Value:
        if table is None or not isinstance(table, Oid) or not is_known(column):
            return table and RUN_TIME
        rows = SystemViews(self.change).rows("column", {"oid": table, "column": column})
        return as_scalar([_only("bytes", row, NOT_NULL) for row in rows])

    def _cast(self, type_: Cursor, value: Value) -> Value:
        name = next((t.key for t in reversed(type_.tokens) if t.kind == "word"), "")
        if value is None or (isinstance(value, tuple) and name in _TEXTS):
            return value
        if name in _LOOKUPS:
            oid = self._oid(_LOOKUPS[name], value)
            if "undefined_table" in self.change.caught and name == "REGCLASS":
                if oid is None:
                    raise Unreadable("there is no such table", "undefined_table")
                if None in options(oid) or oid == RUN_TIME:
                    raise MayFail("it names an object of which the catalog cannot tell")
            return RUN_TIME if oid is None else oid  # the server would have raised an error
        if (name in _TEXTS and len(type_.tokens) == 1) or name == "MAX":
            return as_text(value)
        if name in ("BOOL", "BOOLEAN"):
            return truth(value)
        if name in _INTEGERS and (number := as_number(value)) is not None:
            return int(number)
        return value if name == "OID" and isinstance(value, Oid) else RUN_TIME

    def _compare(self, operator: str, left: Value, right: Value) -> Value:
        """A name stands for its object, as it does in a parameter of the type `regclass`."""
        if isinstance(left, Oid) and isinstance(right, str):
            right = self._oid(left.kind, right) or RUN_TIME
        return functions.apply(self._dialect, operator, [left, right])

    def _among(self, value: Value, members: Expression) -> Value:
        def tested(value: Value) -> Value:
            tests = [(self._compare("=", value, as_scalar([Row(r.values)])), r.sure) for r in rows]
            answers = [test if sure or test is False else RUN_TIME for test, sure in tests]
            return functions.apply(self._dialect, "OR", [False, *answers])

        rows = self.rows(members)
        return lifted(tested, value)

    def _aggregate(self, call: Apply) -> Value:
        first, *rest = call.operands
        first = Constant(1) if first == Reference(("*",)) else first
        outer, results = replace(self, bound=self.bound[1:], group=()), []
        for row, sure in self.group:
            at = outer._at(row, sure)
            keys = [at.value(key) for key, _ in call.order]
            results.append((keys, Row({"": at.value(first)}, sure)))
        ordered = in_order(results, call.order)
        rows = ordered or [row for _, row in results]
        separator = self.value(rest[0]) if rest else ","
        return aggregated(call.operator, rows, separator, ordered=bool(ordered))

    def _at(self, row: _Bound, sure: bool = False) -> "Evaluator":
        return replace(self, bound=(row, *self.bound), sure=self.sure and sure)

    def _select(self, query: Select) -> Sequence[Row]:
        words = {token.key for item in query.items for token in item.tokens}
        unread = any(isinstance(item.expression, Unread) for item in query.items)
        hidden = unread and any(AGGREGATE.fullmatch(word) for word in words)
        if hidden or query.common or query.further - {"GROUP", "HAVING", "ON", "FOR", "OFFSET"}:
            return [Row({"": self.value(Unread(query.tokens))}, sure=False)]
        matches = list(self._join(query, query.sources, {}, True))
        if query.further - {"FOR"}:  # each row stands for the groups that it may be in
            groups = [(row, False, [(row, False)]) for row, _ in matches]
        elif any(_aggregates(item.expression) for item in query.items):
            groups = [({"": {}}, True, matches)]
        else:
            groups = [(row, sure, []) for row, sure in matches]
        results = []
        for row, sure, group in groups:
            at = replace(self._at(row, sure), group=group)
            keys = [at._doubting.value(key) for key, _ in query.order]
            results += [(keys, each) for each in at._project(query, row, sure)]
        limit = self.value(query.limit) if query.limit else None
        return arranged(results, query, limit)

    def _project(self, query: Select, row: _Bound, sure: bool) -> list[Row]:
        values: dict[str, Value] = {}
        for item in query.items:
            match item.expression:
                case Reference((*owner, "*")):
                    chosen = (r for a, r in row.items() if not owner or a == owner[-1].lower())
                    # The order of a view's columns is not known, so none can be had by position.
                    values |= {f"*{len(values)}": RUN_TIME}
                    values |= {name: value for each in chosen for name, value in each.items()}
                case Apply("UNNEST" | "GENERATE_SERIES") as call:
                    if len(query.items) > 1:
                        return list(_ANY_ROWS)
                    name = (item.alias or call.operator).lower()
                    return [Row({name: r.values[""]}, sure and r.sure) for r in self.rows(call)]
                case expression:
                    own = expression.name[-1] if isinstance(expression, Reference) else ""
                    name = (item.alias or own).lower()
                    values[f"{len(values)}" if name in values else name] = self.value(expression)
        return [Row(values, sure)]

    def _join(
        self, query: Select, pending: Sequence[Source], row: _Bound, sure: bool
    ) -> Iterator[tuple[_Bound, bool]]:
        """Each combination of rows that may meet the conditions, and whether it is sure to."""
        self.change.spend()
        conditions = [query.where, *(s.on for s in query.sources if s.join == "INNER")]
        if any(source.merged or source.join in ("RIGHT", "FULL") for source in pending):
            yield {source.alias.lower(): {} for source in pending}, False
            return
        if not pending:
            holds = self._at(row)._all(conditions)
            yield from [] if holds is False else [(row, sure and bool(holds))]
            return
        at = self._at(row | {source.alias.lower(): _blank(source) for source in pending}, not row)
        free = pending if all(source.join == "INNER" for source in pending) else pending[:1]
        wishes = [(source, at._wanted(source, [*conditions, source.on])) for source in free]
        source, wanted = next((w for w in wishes if _ANCHORS & w[1].keys()), wishes[0])
        rest, alias = [other for other in pending if other is not source], source.alias.lower()
        found = [(row | {alias: r.values}, r.sure) for r in at._rows_of(source, wanted)]
        if source.join == "LEFT":
            tests = [(each, certain, self._at(each)._all([source.on])) for each, certain in found]
            found = [(each, certain and bool(t)) for each, certain, t in tests if t is not False]
            if not any(certain for _, certain in found):
                found.append((row | {alias: dict.fromkeys(_blank(source))}, not found))
        for each, certain in found:
            yield from self._join(query, rest, each, sure and certain)

    def _all(self, conditions: Sequence[Expression | None]) -> bool | None:
        answers = {is_true(self.value(each)) for each in conditions if each}
        return False if False in answers else None if None in answers else True

    def _wanted(self, source: Source, conditions: Sequence[Expression | None]) -> dict[str, Value]:
        """The facts that the conditions pin down, as `table_name = 't'` does."""
        view, wanted = _view_of(source), {}
        held = variables.held(self.change.scope)
        for name, other in _equalities(conditions) if view else ():
            *owner, column = (piece.lower() for piece in name)
            own = owner[-1] == source.alias.lower() if owner else column.upper() not in held
            if view and own and (fact := view.facts.get(column)):
                value = replace(self, calls=False).value(other)
                if fact in ("oid", "parent") and isinstance(value, str):
                    value = self._oid("relation", value)
                if value is None or is_known(value) or value == SystemViews(self.change).database:
                    wanted[fact] = value
        return wanted

    def _rows_of(self, source: Source, wanted: Mapping[str, Value]) -> Sequence[Row]:
        if view := _view_of(source):
            if None in wanted.values():
                return []
            return [
                Row({c: row.values.get(fact, RUN_TIME) for c, fact in view.facts.items()}, row.sure)
                for row in SystemViews(self.change).rows(view.subject, wanted)
            ]
        if isinstance(source.relation, Reference):
            dual = source.relation.name[-1].lower() == "dual" and self._dialect != Dialect.POSTGRES
            return [Row({"": None})] if dual else _ANY_ROWS
        lone = isinstance(source.relation, Apply) and source.relation.operator != "VALUES"
        names = [name.lower() for name in source.columns or ([source.alias] if lone else [])]
        return [_renamed(row, names) for row in self.rows(source.relation)]


def _renamed(row: Row, names: list[str]) -> Row:
    names = [*names, *list(row.values)[len(names) :]]
    return Row(dict(zip(names, row.values.values(), strict=False)), row.sure)


def _only(fact: str, row: Row, otherwise: Value) -> Row:
    return Row({"": row.values.get(fact, otherwise)}, row.sure)


def _field(name: str, record: Value) -> Value:
    if isinstance(record, Mapping):
        return record.get(name, RUN_TIME)
    return None if record is None else RUN_TIME


def _view_of(source: Source) -> View | None:
    return view_named(source.relation.name) if isinstance(source.relation, Reference) else None


def _blank(source: Source) -> dict[str, Value]:
    view = _view_of(source)
    return dict.fromkeys(view.facts if view else (), RUN_TIME)


def _equalities(conditions: Sequence[Expression | None]) -> Iterator[tuple[Name, Expression]]:
    for condition in conditions:
        match condition:
            case Apply("AND", terms):
                yield from _equalities(terms)
            case Apply("=", [left, right]):
                pairs = ((left, right), (right, left))
                yield from ((one.name, other) for one, other in pairs if isinstance(one, Reference))


def _aggregates(expression: Expression) -> bool:
    match expression:
        case Apply(name, operands, window=False):
            return bool(AGGREGATE.fullmatch(name)) or any(map(_aggregates, operands))
        case Cast(operand):
            return _aggregates(operand)
    return False
