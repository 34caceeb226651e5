"""MySQL's stored programs: their definitions, and their bodies as the nodes that `flow` runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from gatekeeper.ddl.catalog.records import Definition
from gatekeeper.ddl.procedural.nodes import (
    Assign,
    Block,
    Branch,
    Fetch,
    Guarded,
    Jump,
    Loop,
    Node,
    Open,
    Raise,
    Return,
    select_into,
    while_loop,
)
from gatekeeper.ddl.procedural.routines import read_parameters
from gatekeeper.ddl.syntax.cursor import Cursor, keywords
from gatekeeper.ddl.syntax.expressions import spell
from gatekeeper.ddl.syntax.lexer import Malformed, tokenize
from gatekeeper.ddl.syntax.scripts import Statement
from gatekeeper.model.limits import MAX_DEPTH

COMPOUND = keywords("IF CASE LOOP WHILE REPEAT")

_TRAITS = keywords(
    """COMMENT LANGUAGE SQL NOT DETERMINISTIC CONTAINS NO READS MODIFIES DATA SECURITY DEFINER
    INVOKER"""
)
_ENDS = keywords("END ELSE ELSEIF WHEN UNTIL")
_NO_ROW = "no_data"
_ERRORS = {
    **dict.fromkeys(("1050", "42S01"), ("duplicate_table",)),
    **dict.fromkeys(("1051", "1146", "42S02"), ("undefined_table",)),
    **dict.fromkeys(("1060", "42S21"), ("duplicate_column",)),
    **dict.fromkeys(("1054", "42S22"), ("undefined_column",)),
    **dict.fromkeys(("1091", "42000"), ("undefined_column", "unknown_index")),
    **dict.fromkeys(("1329", "02000", "FOUND"), (_NO_ROW,)),
    "SQLEXCEPTION": ("others",),
    "SQLWARNING": (),
}


def read_definition(cursor: Cursor) -> Definition:
    """From what follows the routine's name."""
    parameters = read_parameters(cursor.group())
    if returns := cursor.take("RETURNS"):
        while not (cursor.done or cursor.key in ("BEGIN", "RETURN") or cursor.peek(1).key == ":"):
            cursor.skip()
    while cursor.key in _TRAITS or cursor.peek().kind == "string":
        cursor.next()
    body = spell(cursor.tokens[cursor.index :], cursor.dialect)
    return Definition(parameters=parameters, returns="value" * returns, body=body)


def read_nodes(cursor: Cursor) -> list[Node]:
    nodes = _Reader(cursor).statements()
    cursor.finish()
    return nodes


def read_select(cursor: Cursor, otherwise: Sequence[Node] = ()) -> list[Node]:
    """From past the SELECT: one that sets variables, with INTO at any place or with one `:=`."""
    tokens = cursor.tokens
    if cursor.peek(1).key == ":" and sum(token.key == ":" for token in tokens) == 1:
        query = Cursor([tokens[0], *tokens[cursor.index + 3 :]], cursor.dialect)
        return select_into(query, [cursor.name()], ())
    cursor.until(("INTO",))
    start = cursor.index
    if not cursor.take("INTO") or cursor.key in ("OUTFILE", "DUMPFILE"):
        return []
    targets = _names(cursor)
    query = Cursor([*tokens[:start], *tokens[cursor.index :]], cursor.dialect)
    return select_into(query, targets, otherwise)


@dataclass(slots=True)
class _Reader:
    """For one block. A block within it gets a copy, with what has been declared so far."""

    cursor: Cursor
    depth: int = 0
    handlers: dict[str, Sequence[Node]] = field(default_factory=dict)
    conditions: dict[str, list[str]] = field(default_factory=dict)
    queries: dict[str, Cursor] = field(default_factory=dict)
    label: str = ""
    declared: list[str] = field(default_factory=list)

    def statements(self) -> list[Node]:
        nodes: list[Node] = []
        while not self.cursor.done and self.cursor.key not in _ENDS:
            nodes += [] if self.cursor.take(";") else self._statement()
        return nodes

    def _statement(self) -> list[Node]:
        cursor, label = self.cursor, None
        if self.depth > MAX_DEPTH:
            raise Malformed(f"blocks are nested over the limit of {MAX_DEPTH} deep")
        if cursor.peek(1).key == ":":
            label = cursor.name().lower()
            cursor.next()
        if cursor.key not in COMPOUND and not cursor.at("BEGIN"):
            return self._declare() if cursor.take("DECLARE") else self._simple(cursor.until((";",)))
        word, inner = cursor.next().key, replace(self, depth=self.depth + 1)
        nodes = inner._block(label) if word == "BEGIN" else inner._compound(word, label)
        cursor.expect("END", *[word] * (word != "BEGIN"))
        if label and cursor.peek().value.lower() == label:
            cursor.next()
        return nodes

    def _block(self, label: str | None) -> list[Node]:
        self.cursor.take("NOT", "ATOMIC")
        self.label, self.declared = label or f"block {self.depth}", []
        self.handlers, self.queries = dict(self.handlers), dict(self.queries)
        return [Block(self.statements(), self.label, self.declared)]

    def _compound(self, word: str, label: str | None) -> list[Node]:
        cursor = self.cursor
        if word == "IF":
            return self._branches("ELSEIF", None)
        if word == "CASE":
            subject = self._expression("WHEN")
            return self._branches("WHEN", subject if subject.tokens else None)
        if word == "WHILE":
            return [while_loop(self._expression("DO"), self.statements(), label)]
        body = self.statements()
        if word == "REPEAT":
            cursor.expect("UNTIL")
            body.append(Branch(self._expression("END"), [Jump()]))
            cursor.index -= 1
        return [Loop(body, label)]

    def _branches(self, further: str, subject: Cursor | None) -> list[Node]:
        cursor = self.cursor
        clauses: list[tuple[Cursor, list[Node]]] = []
        while not clauses or cursor.take(further):
            test = self._expression("THEN")
            if subject:
                opening, between, closing = (tokenize(t, cursor.dialect) for t in ("(", ")=(", ")"))
                test.tokens = [*opening, *subject.tokens, *between, *test.tokens, *closing]
            clauses.append((test, self.statements()))
        nodes = self.statements() if cursor.take("ELSE") else []
        for test, then in reversed(clauses):
            nodes = [Branch(test, then, nodes)]
        return nodes

    def _expression(self, end: str) -> Cursor:
        """Moves past the word that ends it, which a CASE within it may have too."""
        cursor, start, cases = self.cursor, self.cursor.index, 0
        while cases or not cursor.at(end):
            cases += cursor.at("CASE") - (cursor.at("END") and cases > 0)
            cursor.skip()
        expression = cursor.since(start)
        cursor.next()
        return expression

    def _declare(self) -> list[Node]:
        cursor = self.cursor
        if cursor.peek(1).key == "HANDLER":
            self._handler()
            return []
        names = _names(cursor)
        rest = cursor.until((";",))
        if rest.take("CURSOR", "FOR"):
            self.queries[names[0].lower()] = rest
        elif rest.take("CONDITION", "FOR"):
            self.conditions[names[0].upper()] = self._errors(rest)
        else:
            self.declared += names
            rest.until(("DEFAULT",))
            value = rest if rest.take("DEFAULT") else Cursor.over("NULL", cursor.dialect)
            return [Assign(name, value) for name in names]
        return []

    def _handler(self) -> None:
        cursor = self.cursor
        leaves = cursor.next().key != "CONTINUE"
        cursor.expect("HANDLER", "FOR")
        errors = self._errors(cursor)
        while cursor.take(","):
            errors += self._errors(cursor)
        start = cursor.index
        body = replace(self, handlers={})._statement()
        if not {"SIGNAL", "RESIGNAL"} & {token.key for token in cursor.since(start).tokens}:
            self.handlers |= dict.fromkeys(errors, (*body, *[Jump(self.label)] * leaves))

    def _errors(self, cursor: Cursor) -> list[str]:
        while cursor.take_any(("SQLSTATE", "VALUE", "NOT")):
            pass
        name = cursor.next().value.upper()
        return list(self.conditions.get(name, _ERRORS.get(name, [f"error {name}"])))

    def _simple(self, own: Cursor) -> list[Node]:
        statement = Statement(0, "", list(own.tokens))
        no_row = self.handlers.get(_NO_ROW, ())
        match own.next().key:
            case "LEAVE" | "ITERATE" as verb:
                return [Jump(own.name().lower(), again=verb == "ITERATE")]
            case "RETURN":
                return [Return(own)]
            case "SIGNAL" | "RESIGNAL":
                return [Raise()]
            case "OPEN":
                name = own.name().lower()
                return [Open(f"={name}", self.queries.get(name))]
            case "FETCH":
                _ = own.take("NEXT"), own.take("FROM")
                name = own.name()
                own.expect("INTO")
                return [Fetch(f"={name}", _names(own), no_row)]
            case "GET":
                equals = (n for n, token in enumerate(own.tokens) if token.key == "=")
                return [Assign(own.tokens[n - 1].value, None) for n in equals]
            case "SELECT" if no_row and (nodes := read_select(own, no_row)):
                return nodes
        handlers = {name: nodes for name, nodes in self.handlers.items() if name != _NO_ROW}
        if statement.tokens[0].key == "CALL" and handlers:
            # What a call did before it failed stands, so where it stops cannot be followed.
            handlers = {f"error {name}": nodes for name, nodes in handlers.items()}
        return [Guarded([statement], handlers)] if handlers else [statement]


def _names(cursor: Cursor) -> list[str]:
    names = [cursor.name()]
    while cursor.take(","):
        names.append(cursor.name())
    return names
