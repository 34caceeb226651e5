"""Turns PL/pgSQL, of a DO block or of a routine, into the nodes that `flow` runs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from gatekeeper.ddl.catalog.records import Definition
from gatekeeper.ddl.postgres import postgis, relayed
from gatekeeper.ddl.postgres.calls import calls
from gatekeeper.ddl.postgres.parser import parse_block
from gatekeeper.ddl.procedural.nodes import (
    Assign,
    Block,
    Branch,
    Execute,
    Fetch,
    Guarded,
    Jump,
    Loop,
    Node,
    Open,
    Raise,
    Return,
    select_into,
    walk,
    while_loop,
)
from gatekeeper.ddl.procedural.routines import read_parameters
from gatekeeper.ddl.syntax.cursor import Cursor
from gatekeeper.ddl.syntax.expressions import spell
from gatekeeper.ddl.syntax.lexer import Unreadable
from gatekeeper.ddl.syntax.scripts import Splitter
from gatekeeper.model.tables import Dialect

Tree: TypeAlias = dict[str, Any]

_ERROR_LEVEL = 21
_CODES = {
    "42701": "duplicate_column",
    "42P07": "duplicate_table",
    "42710": "duplicate_object",
    "42P06": "duplicate_schema",
    "42723": "duplicate_function",
    "42703": "undefined_column",
    "42P01": "undefined_table",
    "42704": "undefined_object",
    "42883": "undefined_function",
    "42P16": "invalid_table_definition",
    "42501": "insufficient_privilege",
    "0A000": "feature_not_supported",
    "2BP01": "dependent_objects_still_exist",
    "42000": "others",
    "SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION": "others",
}


def read_definition(cursor: Cursor) -> Definition:
    """From what follows the routine's name."""
    definition = Definition(parameters=read_parameters(cursor.group()), language="sql")
    while not cursor.done:
        if cursor.take("RETURNS"):
            kind = cursor.key if cursor.key in ("VOID", "SETOF", "TABLE", "TRIGGER") else "value"
            definition.returns = definition.returns or kind.lower()
        elif cursor.take("LANGUAGE"):
            definition.language = cursor.next().value.lower()
        elif cursor.take("AS"):
            definition.body = cursor.string()
        elif cursor.take("BEGIN", "ATOMIC"):
            definition.body = spell(cursor.tokens[cursor.index : -1], cursor.dialect)
            break
        elif cursor.take("RETURN"):
            definition.body = f"SELECT {spell(cursor.tokens[cursor.index :], cursor.dialect)}"
            break
        else:
            cursor.skip()
    if definition.returns == "trigger":
        definition.body = ""  # no statement can call it
    return definition


def read_routine(definition: Definition) -> list[Node]:
    if definition.language == "sql":
        statements = list(Splitter(definition.body, Dialect.POSTGRES))
        if (
            statements
            and definition.returns == "value"
            and statements[-1].tokens[0].key == "SELECT"
        ):
            return [*statements[:-1], Return(Cursor(statements[-1].tokens, Dialect.POSTGRES))]
        return list(statements)
    if definition.language != "plpgsql":
        raise Unreadable("it is in a language other than PL/pgSQL")
    # The parser knows no type of the user's, and the types make no difference here.
    parameters = ", ".join(
        f"{'INOUT' if p.mode.endswith('OUT') else ''} {_quoted(p.name)} text"
        for p in definition.parameters
    )
    returns = {"value": "text", "setof": "SETOF text", "table": "SETOF text"}
    result = f"RETURNS {returns.get(definition.returns, 'void')}"
    has_outs = any(p.mode.endswith("OUT") for p in definition.parameters)
    head = f"CREATE FUNCTION f({parameters}) {'' if has_outs else result} LANGUAGE plpgsql AS"
    return _Reader(parse_block(definition.body, head)).nodes()


def read_block(body: str) -> list[Node]:
    return _Reader(parse_block(body)).nodes()


class _Reader:
    def __init__(self, function: Tree) -> None:
        self._function = function
        self._data = [datum[kind] for datum in function.get("datums", ()) for kind in datum]
        self._undeclared = [
            variable
            for datum in function.get("datums", ())
            if "lineno" in (variable := datum.get("PLpgSQL_var") or datum.get("PLpgSQL_rec") or {})
            and variable["refname"] not in ("sqlstate", "sqlerrm")
        ]
        self._loops = 0

    def nodes(self) -> list[Node]:
        action = [self._function["action"]] if "action" in self._function else []
        return [Assign("found", _sql("false")), *self._body(action)]

    def _body(self, items: list[Tree] | None) -> list[Node]:
        return [n for item in items or () for kind in item for n in self._read(kind, item[kind])]

    def _read(self, kind: str, item: Tree) -> Iterator[Node]:
        label, kind = item.get("label"), kind.removeprefix("PLpgSQL_stmt_")
        if kind not in ("perform", "call"):
            yield from _extension_calls(item.get("expr") or item.get("cond"))
        match kind:
            case "block":
                yield self._block(item)
            case "if":
                further = [each["PLpgSQL_if_elsif"] for each in item.get("elsif_list", ())]
                clauses = [(item["cond"], item.get("then_body"))]
                clauses += [(each["cond"], each.get("stmts")) for each in further]
                yield from self._branches(clauses, item.get("else_body"))
            case "case":
                if "t_expr" in item:
                    yield Assign(self._name(item.get("t_varno", 0)), _cursor(item["t_expr"]))
                whens = [each["PLpgSQL_case_when"] for each in item.get("case_when_list", ())]
                clauses = [(each["expr"], each.get("stmts")) for each in whens]
                yield from self._branches(clauses, item.get("else_stmts"))
            case "execsql" | "perform" | "call":
                yield from self._statement(_text(item.get("sqlstmt") or item["expr"]), item)
            case "assign":
                cursor = _cursor(item["expr"])
                variable = cursor.name()
                whole = cursor.take(":", "=") or cursor.take("=")
                yield Assign(variable, cursor if whole else None)
                if not whole and cursor.take("."):  # the first name may be a block's label
                    yield Assign(cursor.name(), None)
            case "dynexecute":
                if targets := _targets(item.get("target")):
                    yield Open("=INTO", _cursor(item["query"]), dynamic=True)
                    yield Fetch("=INTO", targets, _nulls(targets), _is_record(item["target"]))
                yield Execute(_cursor(item["query"]))
            case "return":
                result = _sql(self._name(item["retvarno"])) if "retvarno" in item else None
                yield Return(_cursor(item["expr"]) if "expr" in item else result)
            case "exit":
                jump = Jump(label, again=not item.get("is_exit"))
                yield Branch(_cursor(item["cond"]), [jump]) if "cond" in item else jump
            case "raise" | "assert" | "return_next":
                # These matter for the functions that they call.
                given = [*item.get("params", ()), item.get("cond"), item.get("expr")]
                yield from (Assign("=unused", _cursor(each)) for each in given if each)
                if item.get("elog_level") == _ERROR_LEVEL or kind == "assert":
                    yield Raise() if kind == "raise" else Branch(None, [Raise()])
            case "return_query" if "query" in item:
                yield from Splitter(_text(item["query"]), Dialect.POSTGRES)
            case "loop":
                yield Loop(self._body(item.get("body")), label)
            case "while":
                yield while_loop(_cursor(item["cond"]), self._body(item.get("body")), label)
            case "fors" | "dynfors" | "forc" | "fori" | "foreach_a":
                yield from self._each(kind, item)
            case "getdiag":
                for each in item.get("diag_items", ()):
                    yield Assign(self._name(each["PLpgSQL_diag_item"].get("target", 0)), None)
            case "fetch":
                yield from (Assign(name, None) for name in (*_targets(item.get("target")), "found"))

    def _block(self, item: Tree) -> Node:
        """The tree has all variables in one list. Each is of the first block to begin after it."""
        own = [each for each in self._undeclared if each["lineno"] <= item.get("lineno", 0)]
        self._undeclared = [each for each in self._undeclared if each not in own]
        counts = Counter(variable["refname"] for variable in own)
        body = self._body(item.get("body"))
        # One that no node sets is there to be set in a way that is not followed.
        used = {name for node in walk(body) for name in _set_by(node)}
        initial = [
            Assign(each["refname"], _cursor(each["default_val"]))
            if "default_val" in each
            else Assign(each["refname"], _sql("NULL") if each["refname"] in used else None)
            for each in own
        ]
        if repeated := [name for name, count in counts.items() if count > 1]:
            # On one line, which of two variables of one name is meant cannot be told.
            body = [n for node in body for n in (*(Assign(name, None) for name in repeated), node)]
        handlers = dict(self._handlers(item))
        guarded: list[Node] = [Guarded(body, handlers)] if handlers else body
        return Block([*initial, *guarded], item.get("label"), list(counts))

    def _handlers(self, block: Tree) -> Iterator[tuple[str, list[Node]]]:
        listed = block.get("exceptions", {}).get("PLpgSQL_exception_block", {}).get("exc_list", ())
        for handler in (entry["PLpgSQL_exception"] for entry in reversed(listed)):
            action = self._body(handler.get("action"))
            for condition in () if Raise() in action else handler["conditions"]:
                name = condition["PLpgSQL_condition"]["condname"]
                yield _CODES.get(name.upper(), name), action

    def _branches(
        self, clauses: list[tuple[Tree, list[Tree] | None]], otherwise: list[Tree] | None
    ) -> list[Node]:
        read = [(_cursor(condition), self._body(then)) for condition, then in clauses]
        nodes = self._body(otherwise)
        for condition, then in reversed(read):
            nodes = [Branch(condition, then, nodes)]
        return nodes

    def _statement(self, text: str, item: Tree) -> Iterator[Node]:
        targets, query = _targets(item.get("target")), _sql(text)
        if targets or query.at("SELECT"):
            yield Assign("found", _sql("true"))
            missing = [*_nulls(targets), Assign("found", _sql("false"))]
            yield from select_into(query, targets, missing, record=_is_record(item.get("target")))
        elif query.key in ("INSERT", "UPDATE", "DELETE", "MERGE", "WITH"):
            yield Assign("found", None)
        yield from Splitter(text, Dialect.POSTGRES)

    def _each(self, kind: str, item: Tree) -> Iterator[Node]:
        query, targets = None, _targets(item.get("var")) or [self._name(item.get("varno", 0))]
        if kind == "fori" and not item.keys() & {"step", "reverse"}:
            query = _sql(f"generate_series({_text(item['lower'])}\n, {_text(item['upper'])}\n)")
        elif kind == "foreach_a":
            array = _text(item["expr"])
            query = _sql(array if item.get("slice") else f"unnest({array}\n)")
        elif "query" in item:
            query = _cursor(item["query"])
        self._loops += 1
        name = f"={self._loops}"
        yield Open(name, query, dynamic=kind == "dynfors")
        fetch = Fetch(name, targets, [Jump()], _is_record(item.get("var")))
        yield Loop([fetch, *self._body(item.get("body"))], item.get("label"))
        yield Assign("found", None)

    def _name(self, number: int) -> str:
        return str(self._data[number].get("refname", ""))


def _extension_calls(expression: Tree | None) -> Iterator[Node]:
    """As in `said := AddGeometryColumn(...)`, whose DDL only a statement is searched for."""
    if expression and any(calls(_cursor(expression), postgis.FUNCTIONS | relayed.FUNCTIONS)):
        yield from Splitter(f"SELECT {_text(expression)}", Dialect.POSTGRES)


def _set_by(node: Node) -> Sequence[str]:
    if isinstance(node, Fetch):
        return node.targets
    return [node.variable] if isinstance(node, Assign) else []


def _targets(target: Tree | None) -> list[str]:
    (own,) = (target or {"": {}}).values()
    if "fields" in own:
        return [field["name"] for field in own["fields"]]
    return [own["refname"]] if own else []


def _is_record(target: Tree | None) -> bool:
    return "PLpgSQL_rec" in (target or ())


def _nulls(targets: list[str]) -> list[Node]:
    return [Assign(target, _sql("NULL")) for target in targets]


def _quoted(name: str) -> str:
    return name and '"' + name.replace('"', '""') + '"'


def _text(expression: Tree) -> str:
    return str(expression["PLpgSQL_expr"]["query"])


def _cursor(expression: Tree) -> Cursor:
    return _sql(_text(expression))


def _sql(text: str) -> Cursor:
    return Cursor.over(text, Dialect.POSTGRES)
