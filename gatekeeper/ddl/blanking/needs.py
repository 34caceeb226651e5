"""Works out which literals of a script or a routine may bear on a shape.

A literal is needed where it is part of a definition, or where it flows into one: through a variable
into dynamic DDL, into a condition that guards DDL, or into a routine that does either. Whatever is
not found to be needed is blanked, and the fold takes a blank for a value that only the server
knows. So a flow that is missed here ends in doubt, and never in a wrong shape.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from enum import IntEnum
from typing import TypeAlias

from gatekeeper.ddl.blanking import definitions, flows, texts
from gatekeeper.ddl.blanking.clauses import (
    CONDITIONS,
    Tokens,
    clauses,
    closing,
    guarded,
    items,
    key_at,
    lexed,
    reach,
)
from gatekeeper.ddl.blanking.edits import LITERALS, MYSQL, Edit, blanks, edited, requoted
from gatekeeper.ddl.blanking.routines import RoutineText, in_outline, read_routine
from gatekeeper.ddl.dialects import statements
from gatekeeper.ddl.postgres import postgis, relayed
from gatekeeper.ddl.postgres.calls import Expression
from gatekeeper.ddl.procedural.evaluation import is_builtin
from gatekeeper.ddl.procedural.history import ID_COLUMNS, read_rows
from gatekeeper.ddl.procedural.routines import RESULT
from gatekeeper.ddl.syntax.cursor import Cursor, keywords
from gatekeeper.ddl.syntax.expressions import spell
from gatekeeper.ddl.syntax.grammar import ROUTINES, read_head
from gatekeeper.ddl.syntax.lexer import BLANK, Token, Unreadable
from gatekeeper.ddl.syntax.scripts import DATA, Statement, edits_a_catalog
from gatekeeper.model.limits import MAX_DEPTH
from gatekeeper.model.tables import Dialect

Inputs: TypeAlias = Mapping[str, Sequence[str]]
"""The routines that may bear on a shape, by their last names in capitals. Each has the inputs that
do: parameters, by name and as `$1`, the last also as `$+1`; and variables of the connection."""

_DDL_VERBS = keywords("CREATE ALTER DROP RENAME")
_FOLLOWED = keywords("TABLE TYPE DOMAIN INDEX VIEW SEQUENCE SCHEMA DATABASE PUBLICATION SYNONYM")
_SETTINGS = keywords("SEARCH_PATH SCHEMA SQL_GENERATE_INVISIBLE_PRIMARY_KEY")
_GRAMMAR = keywords("SQLSTATE LANGUAGE COLLATE ESCAPE UESCAPE")
"""The string that follows is a word of the language."""
_NO_FUNCTIONS = CONDITIONS | keywords(
    """SELECT PERFORM FROM WHERE ON JOIN AS IN ANY SOME ALL EXISTS VALUES ARRAY THEN ELSE BETWEEN BY
    DEFAULT FOR RETURN EXEC EXECUTE IMMEDIATE DISTINCT HAVING UNION LIMIT TOP LATERAL IS"""
)
_NO_VALUES = keywords("NULL DEFAULT OUT OUTPUT RECOMPILE")
_SYSTEM_PROCEDURES = {
    "SP_RENAME": ("$1", "$2", "$3", "@OBJNAME", "@NEWNAME", "@OBJTYPE"),
    "SP_EXECUTESQL": ("$1", "@STMT", "@STATEMENT"),
    "SP_MSFOREACHTABLE": ("$1", "@COMMAND1"),
}
_OF_AN_OBJECT = re.compile(
    r"@(?:\w*_)?(?:DB|DATABASE|SCHEMA|TABLE|TBL|COLUMN|COL|INDEX)_?(?:NAME)?"
)
"""A later script of the connection may read such a variable, as it may one that holds SQL."""
_EFFECT = "=EFFECT"
"""Stands among the variables for whatever a block does to tables."""


class _Need(IntEnum):
    NOTHING = 0
    STATEMENTS = 1
    """The strings that are SQL. The fold gleans those even from what it cannot work out."""
    ALL = 2


class Needs:
    """Of one script, block or routine: what shares its variables."""

    def __init__(
        self, text: str, dialect: Dialect, routines: dict[str, Sequence[str]], depth: int = 0
    ) -> None:
        self._text, self._dialect, self._routines, self._depth = text, dialect, routines, depth
        self.instead: dict[int, str | None] = {}
        """By a literal's offset, what to write for it; None to keep it."""
        self.heeded: list[Token] = []
        """Words too, so that a hole among them is known to matter."""
        self.wanted: set[str] = set()
        """The variables that matter."""
        self.matters = False
        """Whether it may change a table, or asks the catalog."""
        self.called: set[str] = set()
        """The routines that it gives values to, and that nothing is known of."""
        self._flows: list[flows.Flow] = []
        self._conditions: list[flows.Flow] = []
        """Each bears on the variables that are set under it."""
        self._lasting = dialect in MYSQL
        """Whether its `@variables` may outlive it, as those of MySQL's routines do."""
        self._begun: dict[str, str] = {}
        """The variables that hold the start of a statement that changes no table."""
        self._quiet: str | None = None
        """The last text that was put together, if it is such a statement."""

    def edits(self) -> list[Edit]:
        return list(blanks(self._text, self._dialect, self.instead))

    def read_script(self) -> "Needs":
        found = list(statements(self._text, self._dialect))
        if not self._depth:
            self._lasting = len(found) == 1
        for statement in found:
            if statement.tokens and statement.tokens[0].key.startswith("\\"):
                continue
            tokens = statement.tokens
            verb, _, kind = read_head(Cursor(tokens, self._dialect))
            if kind in ROUTINES and verb != "DROP":
                self._routine(tokens, kind)
            elif verb in _DDL_VERBS and self._dialect is not Dialect.SQLSERVER:
                self._clause(tokens)
            else:
                self._read(tokens)
            if statement.fault and self._depth and self.matters:  # A later piece may close it.
                self.instead[len(self._text) - len(statement.unread.lstrip())] = None
        return self._settled()

    def read_body(self, tokens: Tokens, results: Iterable[str] = ()) -> "Needs":
        self._read(tokens)
        return self._settled(results)

    def _read(self, tokens: Tokens) -> None:
        """A condition is needed only if something that it guards is, which a CREATE ROLE is not."""
        block, handled = list(clauses(tokens, self._dialect)), flows.has_a_handler(tokens)
        bearings: list[frozenset[str]] = []
        while (index := len(bearings)) < len(block):
            if self._runs_quietly(block[index : index + 2]):
                bearings += [frozenset()] * 2
                continue
            clause, before, self.matters = block[index], self.matters, False
            self._clause(clause)
            acts = self.matters or flows.jumps(clause, handled=handled)
            bearings.append(flows.assigned(clause, self._dialect).union([_EFFECT] * acts))
            self.matters |= before
        for index, clause in enumerate(block):
            if key_at(clause, 0) in CONDITIONS:
                within = guarded(block, index)
                on = [_EFFECT] if within is None else (each for n in within for each in bearings[n])
                self._conditions.append(flows.Flow(frozenset(on), clause))

    def _runs_quietly(self, pair: Sequence[Tokens]) -> bool:
        """Reads the two if one puts a statement that changes no table in a variable, and the other
        runs it. The same variable may hold DDL elsewhere, on which neither bears."""
        if not (flow := flows.run_at_once(pair, self._dialect)):
            return False
        trial = self._within(self._text)
        trial._expression(flow.source, _Need.ALL)
        if not trial._quiet or trial.matters or trial.wanted - {"="}:  # That of `:=`.
            return False
        for clause in pair:
            self._plain(clause)
        self._expression(flow.source, _Need.ALL)
        self._flows.append(flow)  # A later clause may add to it.
        return True

    def _settled(self, results: Iterable[str] = ()) -> "Needs":
        """Follows what is wanted back to where it comes from."""
        while True:
            if self.matters:
                self.wanted.update((_EFFECT, *results))
            conditions, due = self._due(self._conditions), self._due(self._flows)
            if not (conditions or due):
                return self
            for condition in conditions:
                self._expression(condition.source, _Need.ALL)
            for flow in due:
                self._quiet = None
                self._expression(flow.source, _Need.ALL)
                for target in flow.targets:
                    self._begun[target] = self._quiet or ""

    def _due(self, waiting: list[flows.Flow]) -> list[flows.Flow]:
        """Takes out those that lead to what is wanted."""
        due = [flow for flow in waiting if not self.wanted.isdisjoint(flow.targets)]
        waiting[:] = [flow for flow in waiting if self.wanted.isdisjoint(flow.targets)]
        return due

    def _clause(self, tokens: Tokens) -> None:
        if not tokens:
            return
        cursor = Cursor(tokens, self._dialect)
        verb, _, kind = read_head(cursor)
        if verb in DATA and key_at(tokens, 1) not in (":", "="):
            self._data(tokens)
            return
        self._plain(tokens)
        if kind in ROUTINES and verb != "DROP":
            self._routine(tokens, kind)
        elif verb in _DDL_VERBS or verb in ("TRUNCATE", "USE") or texts.HOLE.upper() in verb:
            self._definition(tokens, kind)
        elif verb == "DO" and self._dialect is Dialect.POSTGRES:
            self._routine(tokens, "DO")
        elif verb in ("CALL", "EXEC", "EXECUTE", "PREPARE") or verb.startswith("SP_"):
            self._runs(tokens)
        elif verb == "SET" and _SETTINGS & {token.key.removeprefix("@@") for token in tokens[:5]}:
            self._keep(next(items(tokens)) if self._dialect in MYSQL else tokens)
        else:
            self._evaluates(tokens)

    def _data(self, tokens: Tokens) -> None:
        """Rows of the catalog and of a migrations' history are no data."""
        statement = Statement(0, spell(tokens[:8], self._dialect), list(tokens))
        if edits_a_catalog(statement, self._dialect) or read_rows(statement, self._dialect):
            self.matters = True
            self._keep(tokens)
            self.wanted.update(token.key for token in tokens)
        else:
            self._keep([t for n, t in enumerate(tokens) if definitions.is_a_size(tokens, n)])

    def _plain(self, tokens: Tokens) -> None:
        """Blanks each literal but those without which the clause would not parse."""
        for index, token in enumerate(tokens):
            if token.kind not in LITERALS or token.start in self.instead:
                continue
            before = key_at(tokens, index - 1)
            word = before in _GRAMMAR or (before, key_at(tokens, index - 2)) == (
                "VALUE",
                "SQLSTATE",
            )
            plain = token.kind == "number" and (
                len(token.value) <= definitions.SMALL
                or definitions.is_a_size(tokens, index)
                or ".." in self._text[max(token.start - 1, 0) : token.end + 1]
            )
            # PL/pgSQL counts the fields of a message against its arguments.
            message = tokens[0].key == "RAISE" and index <= 2
            fields = token.value.replace("%%", "").count("%") if message else 0
            self.instead[token.start] = None if word or plain else f"'{BLANK}{' %' * fields}'"

    def _definition(self, tokens: Tokens, kind: str) -> None:
        for token, written in definitions.needed(tokens, kind, self._dialect, self._text):
            self.instead[token.start] = written
            self.heeded += [token] * (written is None)
        if not kind or kind in _FOLLOWED or kind in ROUTINES:
            self.matters = True
            self.heeded += (token for token in tokens if token.kind not in LITERALS)

    def _evaluates(self, tokens: Tokens) -> None:
        """A condition, an assignment, or a query that may call something."""
        if flows.makes_a_table(tokens, self._dialect, in_a_block=bool(self._depth)):
            self._definition(tokens, "TABLE")
        calls = any(self._is_known(tokens, index) for index in range(len(tokens)))
        self._expression(tokens, _Need.ALL if calls else _Need.NOTHING)
        for flow in flows.of(tokens, self._dialect):
            self._flows.append(flow)
            # Only where it may be needed, as 'Use code 1234' reads like SQL too.
            strings = (t.value for t in flow.source if t.kind == "string" and self._lasting)
            sql = any(map(texts.is_statement, strings))
            lasting = (target for target in flow.targets if target.startswith("@"))
            self.wanted.update(each for each in lasting if sql or _OF_AN_OBJECT.fullmatch(each))

    def _runs(self, tokens: Tokens) -> None:
        verb, postgres = tokens[0].key, self._dialect is Dialect.POSTGRES
        if verb == "PREPARE" and postgres:
            return
        if verb == "CALL":
            self._blank_rows(tokens)
            self._expression(tokens[1:], _Need.NOTHING)
            if tokens[-1].key != ")":
                self._arguments(tokens[-1].value.upper(), [])
        elif self._dialect is Dialect.SQLSERVER and key_at(tokens, 1) != "(":
            name, arguments = flows.executed(tokens)
            self._blank_rows(arguments)
            for *_, word in filter(None, items(arguments)):  # A bare word stands for itself.
                if (
                    word.kind in ("word", "quoted")
                    and word.key[:1] != "@"
                    and word.key not in _NO_VALUES
                ):
                    self.instead[word.start] = f"'{BLANK}'"
            self._arguments(name, list(items(arguments)))
        elif postgres or key_at(tokens, 1) in ("(", "IMMEDIATE") or verb == "PREPARE":
            start = {"PREPARE": 3, "EXECUTE": 1 + (key_at(tokens, 1) == "IMMEDIATE")}.get(verb, 1)
            self._quiet = None
            self._expression(
                tokens[start : reach(tokens, start, keywords("USING INTO AT"))], _Need.ALL
            )
            self.matters |= not self._quiet

    def _routine(self, tokens: Tokens, kind: str) -> None:
        self._plain(tokens[: reach(tokens, 0, keywords("BEGIN AS"))])
        routine = None
        with suppress(Unreadable):
            routine = read_routine(tokens, kind, self._dialect)
        if not routine or self._depth > MAX_DEPTH // 8:
            self._plain(tokens)
            return
        if routine.quoted:
            self._plain(tokens)
        self._keep(routine.names)
        body = self._body(routine)
        self.called |= body.called
        self.matters |= body.matters and kind == "DO"
        self.heeded += body.heeded if not routine.quoted else [routine.quoted] * body.matters
        for place, (name, default) in enumerate(routine.parameters, start=1):
            if {name, f"${place}"} & body.wanted:
                self._expression(default, _Need.ALL)
        if body.matters and routine.name:
            own = inputs_of(body, [name for name, _ in routine.parameters])
            self._routines[routine.name] = sorted({*self._routines.get(routine.name, ()), *own})

    def _body(self, routine: RoutineText) -> "Needs":
        results = (RESULT, *routine.outputs)
        if not (string := routine.quoted):
            body = self._within(self._text).read_body(routine.body, results)
            self.instead |= body.instead
            return body
        if routine.language not in ("sql", "plpgsql"):
            self._rewrite(string, in_outline(string.value))
            return self._within("")
        body = self._within(string.value).read_body(lexed(string.value, self._dialect), results)
        self._rewrite(string, edited(string.value, body.edits()))
        return body

    def _within(self, text: str) -> "Needs":
        return Needs(text, self._dialect, self._routines, self._depth + 1)

    def _expression(self, tokens: Tokens, need: _Need) -> None:
        if key_at(tokens, 0) in DATA:
            self._blank_rows(tokens)
        asks, rows_from = flows.sources(tokens, self._dialect)
        if asks:
            need, self.matters = _Need.ALL, True
        index = 0
        while index < len(tokens):
            token, end = tokens[index], index + 1
            need = _Need.NOTHING if index >= rows_from else need
            opens = key_at(tokens, end) == "(" and token.kind in ("word", "quoted")
            if token.key == "(" or (opens and token.key not in _NO_FUNCTIONS):
                opening = index + (token.key != "(")
                end = closing(tokens, opening) + 1
                self._group(tokens, index, tokens[opening + 1 : end - 1], need)
            elif need and (pieces := self._started(texts.joined(tokens[index:end]))):
                end = max(end, texts.operand_end(tokens, index))
                self._statement([*pieces, *texts.joined(tokens[index:end])[len(pieces) :]])
            elif need is _Need.ALL or self._is_a_migration(tokens, index):
                self._keep([token])
                self.wanted.add(token.value.upper() if token.kind not in LITERALS else "")
            index = end

    def _group(self, tokens: Tokens, index: int, inside: Tokens, need: _Need) -> None:
        """Parentheses, after the name of a function or by themselves."""
        name, arguments = tokens[index].value.upper(), list(items(inside))
        if name == "(" or key_at(tokens, index - 1) in ("AS", "::", "INTO"):
            self._expression(inside, need)
        elif name.lower() in relayed.DBLINK:
            self._dblink(arguments)
        elif name.lower() in postgis.FUNCTIONS | relayed.FUNCTIONS:
            self.matters = True
            self._expression(inside, _Need.ALL)
        elif name == "SET_CONFIG" and inside and inside[0].value == "search_path":
            self._keep(inside)
        elif name in self._routines or not is_builtin(name):
            self._arguments(name, arguments, min(need, _Need.STATEMENTS))
        elif need and (pieces := self._started(texts.of_call(name, arguments))):
            self._statement(pieces)
        elif name == "REPLACE" and len(arguments) == 3:
            self._filled(arguments[0], arguments[1], arguments[2], need=need)
        else:
            self._expression(inside, need)

    def _arguments(
        self, routine: str, arguments: Sequence[Tokens], gleaned: _Need = _Need.NOTHING
    ) -> None:
        inputs = self._routines.get(routine, _SYSTEM_PROCEDURES.get(routine))
        if inputs is None:
            # MySQL's also read the variables of the connection.
            given = arguments or (self._dialect in MYSQL and "@" in self._text)
            self.called.update([routine] * bool(given))
            for argument in arguments:  # A later script may define it, to run what it is given.
                ddl = any(map(texts.is_for_a_table, argument))
                self._expression(argument, _Need.STATEMENTS if ddl else gleaned)
            return
        self.matters = True
        self.wanted.update(name for name in inputs if name.startswith("@"))
        # The last parameter of PostgreSQL's may be VARIADIC, and take all that are left.
        last = max((int(name[2:]) for name in inputs if name.startswith("$+")), default=None)
        for place, argument in enumerate(arguments, start=1):
            place = min(place, last or place)
            named = key_at(argument, 1) in ("=", ":")
            needed = (argument[0].value.upper() if named else f"${place}") in inputs
            self._expression(argument, _Need.ALL if needed else _Need.NOTHING)

    def _filled(self, template: Tokens, field: Tokens, value: Tokens, *, need: _Need) -> None:
        """A statement that changes no table is as quiet with its field left in."""
        self._quiet = None
        self._expression(template, need)
        if self._quiet and [token.kind for token in field] == ["string"]:
            self._rewrite(field[0], f"{BLANK} field")
        else:
            for argument in (field, value):
                self._expression(argument, need)

    def _dblink(self, arguments: Sequence[Tokens]) -> None:
        """Of a connection string, where it leads."""
        given = [each for each in arguments if Expression(each).boolean is None]
        for argument in arguments:
            if given and argument is not given[-1] and argument is given[0]:
                for token in (token for token in argument if token.kind == "string"):
                    self._rewrite(token, relayed.whereabouts(token.value))
            else:
                self._expression(argument, _Need.ALL)

    def _started(self, pieces: list[texts.Piece]) -> list[texts.Piece]:
        """The pieces, if they start a statement or go on with one that changes no table."""
        if pieces and pieces[0].string:
            return pieces if texts.is_statement("".join(p.text for p in pieces[:3]) + " ") else []
        variable = pieces[0].hole if pieces else ()
        begun = self._begun.get(variable[0].value.upper()) if len(variable) == 1 else None
        return [texts.Piece(begun), *pieces[1:]] if begun else []

    def _statement(self, pieces: list[texts.Piece]) -> None:
        if self._depth > MAX_DEPTH // 8:
            return
        text = texts.Text(pieces)
        inner = self._within(text.text).read_script()
        self.called |= inner.called
        self.matters |= inner.matters
        self.wanted.update(name for name in inner.wanted if name.startswith("@"))
        for string, value in text.strings(inner.edits()).items():
            self._rewrite(string, value)
        for hole, span in text.holes():
            heeded = any(t.start < span.stop and span.start < t.end for t in inner.heeded)
            self._expression(hole, _Need.ALL if heeded else _Need.NOTHING)
        self._quiet = None if inner.matters else text.text

    def _is_known(self, tokens: Tokens, index: int) -> bool:
        return key_at(tokens, index + 1) == "(" and tokens[index].value.upper() in self._routines

    def _is_a_migration(self, tokens: Tokens, index: int) -> bool:
        return key_at(tokens, index - 1) == "=" and tokens[index - 2].value.lower() in ID_COLUMNS

    def _blank_rows(self, tokens: Tokens) -> None:
        """Here even a small number is a value."""
        for index, token in enumerate(tokens):
            if token.kind == "number" and not definitions.is_a_size(tokens, index):
                self.instead[token.start] = f"'{BLANK}'"

    def _keep(self, tokens: Tokens) -> None:
        self.heeded += tokens
        self.instead |= dict.fromkeys(token.start for token in tokens)

    def _rewrite(self, string: Token, value: str) -> None:
        written = self._text[string.start : string.end]
        same = value == string.value
        self.instead[string.start] = None if same else requoted(written, value, self._dialect)


def inputs_of(body: Needs, parameters: Sequence[str]) -> set[str]:
    """As `Inputs` has them."""
    inputs = {name for name in body.wanted if name.startswith("@")} - set(parameters)
    for place, name in enumerate(parameters, start=1):
        if {name, f"${place}"} & body.wanted:
            inputs |= {name, f"${place}", *[f"$+{place}"] * (place == len(parameters))}
    return inputs
