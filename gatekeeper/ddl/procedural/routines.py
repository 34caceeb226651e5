"""Procedures and functions. One that may matter to a table is kept, and run when called."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from gatekeeper.ddl.catalog.change import MANY_STATEMENTS, RUN_TIME, Change
from gatekeeper.ddl.catalog.records import Definition, Parameter, Routine
from gatekeeper.ddl.catalog.scope import Scope
from gatekeeper.ddl.procedural import variables
from gatekeeper.ddl.procedural.values import Value, either, is_known
from gatekeeper.ddl.syntax.cursor import Cursor, Name
from gatekeeper.ddl.syntax.expressions import Constant, listed, read_expression
from gatekeeper.ddl.syntax.grammar import named_tables
from gatekeeper.ddl.syntax.lexer import Token, Unreadable, tokenize
from gatekeeper.ddl.syntax.scripts import Statement
from gatekeeper.model.errors import InputError
from gatekeeper.model.tables import Dialect

RESULT = "=RESULT"
"""The variable that RETURN sets."""
UNSEEN_SQL = "=UNSEEN"
"""The variable that is true once the routine has run a text of which nothing is known."""

_ACTS = re.compile(
    r"(?i)\b(?:alter|create|drop|rename|truncate|exec|execute|sp_rename)\b"
    # PostgreSQL's catalog is edited, or an extension is asked to run DDL.
    r"|\b(?:update|delete\s+from|insert\s+into)\s+\"?pg_"
    r"|geometry_?(?:columns?|srid|table)\s*\(|\brun_(?:command_)?on_|replicate_ddl|\bdblink"
)
_LOGS = re.compile(r"(?i)migration_?id|migrations_?history")
"""Entity Framework wraps even the INSERT into its history in a procedure."""
_ASKS = re.compile(r"(?i)information_schema|\bpg_[a-z]|to_reg|\bsys\.")
_RESHAPES = re.compile(r"(?i)\b(?:alter|drop|rename)\s+table\b")
_DELEGATES = re.compile(r"(?i)\b(?:call|perform)\b")
_SETS = re.compile(r"(?i)\b(?:set|into) @|, @\S+ =|@\S+ :")
"""A variable of MySQL's connection, which a later guard may ask."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Body(Statement):
    """A routine as it is called, for its dialect to read and run."""

    definition: Definition


class Argument(NamedTuple):
    value: Value
    name: str | None = None
    """Of the parameter, if the call gives it."""
    variable: str | None = None
    """That it was given in, and that an OUT parameter sets."""


def define(change: Change, name: Name, definition: Definition) -> None:
    routine = _get(change.scope, name, existing=False) or Routine(id=change.scope.id(name).lower())
    overloads = routine.definitions if change.dialect is Dialect.POSTGRES else []
    routine.definitions = [each for each in overloads if each.types != definition.types]
    tokens = _tokens(definition.body, change.dialect)
    words = " ".join(token.value for token in tokens if token.kind != "string")
    definition.acts = not tokens or any(each.search(words) for each in (_ACTS, _LOGS))
    definition.calls = list(dict.fromkeys(_names_called(tokens, change.dialect)))
    delegates = _DELEGATES.search(words) or any(_has_body(change, n) for n in definition.calls)
    sets = change.dialect in (Dialect.MYSQL, Dialect.MARIADB) and _SETS.search(words)
    if definition.body and (definition.acts or delegates or sets or _ASKS.search(words)):
        routine.definitions.append(definition)
    elif routine.definitions or (definition.calls and change.dialect is Dialect.POSTGRES):
        # A call of this one is then not taken for a call of another, and if what it calls is
        # later given DDL, that is not missed.
        routine.definitions.append(definition.model_copy(update={"body": "", "acts": False}))
    _save(change, routine)


def rename(change: Change, name: Name, parameters: Cursor | None, new_name: Name) -> None:
    if not (old := _get(change.scope, name)):
        return
    drop(change, name, parameters)
    left = kept.definitions if (kept := _get(change.scope, name)) else []
    for definition in [each for each in old.definitions if each not in left] or left:
        new = _get(change.scope, new_name) or Routine(id=change.scope.id(new_name).lower())
        new.definitions.append(definition)
        _save(change, new)


def drop(change: Change, name: Name, parameters: Cursor | None = None) -> None:
    if routine := _get(change.scope, name):
        # A type has several spellings, so among overloads one that matches none drops none.
        types = Definition(parameters=read_parameters(parameters)).types if parameters else []
        others = [each for each in routine.definitions if each.types != types]
        alone = len(routine.definitions) == 1 and len(routine.definitions[0].types) == len(types)
        routine.definitions = [] if alone or not parameters else others
        _save(change, routine)


def read_parameters(cursor: Cursor) -> list[Parameter]:
    parameters = []
    for item in listed(cursor):
        mode = item.take_any(("IN", "OUT", "INOUT", "VARIADIC")) or "IN"
        declared = item.until(("=", "DEFAULT"))
        words = [token.value.lower() for token in declared.tokens]
        named = len(words) > 1 and words[1] not in ("(", "[", ".", "precision", "varying")
        parameter = Parameter(name=declared.name() if named else "", mode=mode)
        parameter.type = " ".join(words[named:])
        if item.tokens[-1:] and item.tokens[-1].key in ("OUT", "OUTPUT"):
            parameter.mode = "INOUT"
        if item.take_any(("=", "DEFAULT")):
            parameter.optional = True
            default = read_expression(item)
            parameter.default = default.value if isinstance(default, Constant) else RUN_TIME
        parameters.append(parameter)
    return parameters


def is_seen(change: Change, name: Name) -> bool:
    return _get(change.scope, name) is not None


def _has_body(change: Change, name: Name) -> bool:
    routine = _get(change.scope, name)
    return routine is not None and (
        not routine.definitions or any(d.body for d in routine.definitions)
    )


def has_effects(change: Change, name: Name) -> bool:
    """Whether it may run DDL, or calls one that may."""
    pending, met = [name], {name}
    while pending:
        routine = _get(change.scope, pending.pop())
        if routine and not routine.definitions:
            return True  # as the first release stored it
        for definition in routine.definitions if routine else ():
            if definition.acts:
                return True
            pending += [called for called in definition.calls if called not in met]
            met.update(definition.calls)
    return False


def called_in(scope: Scope, tokens: Sequence[Token]) -> Iterator[tuple[Name, Routine]]:
    """The routines that we keep, of those that these tokens call."""
    for name in _names_called(tokens, scope.dialect):
        if routine := _get(scope, name):
            yield name, routine


def meaning(scope: Scope, statement: Statement) -> list[object]:
    """What a statement does beyond its words: two of `CALL step()` may run different bodies."""
    verb = statement.tokens[0].key if statement.tokens else ""
    if verb not in ("CALL", "SELECT", "EXEC", "EXECUTE"):
        return []
    names = (variables.prepared(token.value) for token in statement.tokens[1:2])
    texts = [held for name in names if (held := scope.session.variables.get(name))]
    return [*texts, *(routine.model_dump() for _, routine in called_in(scope, statement.tokens))]


def may_call(change: Change, tokens: Sequence[Token]) -> None:
    """For text that cannot be worked out, in which a routine may run with any arguments."""
    for name, _ in called_in(change.scope, tokens):
        if has_effects(change, name):
            perhaps_call(change, name, None)


def perhaps_call(change: Change, name: Name, arguments: Sequence[Argument] | None) -> None:
    runs: list[Callable[[], Value]] = [partial(call, change, name, arguments), lambda: None]
    cause = f"the routine {name[-1]} may be called, and it has DDL for the table"
    variables.one_of(change, cause, runs)


def call(change: Change, name: Name, arguments: Sequence[Argument] | None) -> Value:
    """Runs the routine and gives its result. One that was never seen changes no table."""
    # One that calls itself five times would be run 5**8 times before the depth stopped it.
    runaway = change.calls > 1 and len(change.followed) > MANY_STATEMENTS
    try:
        if not runaway or has_effects(change, name):
            return _call(change, name, arguments)
    except (Unreadable, InputError):
        if has_effects(change, name):
            raise
    _forget_outputs(change, arguments)
    return RUN_TIME  # only its results are lost


def _call(change: Change, name: Name, arguments: Sequence[Argument] | None) -> Value:
    routine = _get(change.scope, name)
    runs = [
        partial(_run, change, name, routine, definition, given)
        for definition in (routine.definitions if routine else ())
        if routine and (given := _matched(change, definition, arguments)) is not None
    ]
    if len(runs) > 1:
        cause = f"one of the routines named {name[-1]} is called, and has DDL for the table"
        return either(variables.one_of(change, cause, runs))
    if runs:
        return runs[0]()
    if routine:
        _lose_tables(change, name, routine)
    _forget_outputs(change, arguments)
    return RUN_TIME


def _forget_outputs(change: Change, arguments: Sequence[Argument] | None) -> None:
    """Any variable that a routine is given may be for an OUT parameter."""
    for name in filter(None, (argument.variable for argument in arguments or ())):
        if name.upper() in variables.held(change.scope):
            variables.assign(change, name, RUN_TIME)


def _run(
    change: Change,
    name: Name,
    routine: Routine,
    definition: Definition,
    given: Mapping[int, Argument],
) -> Value:
    own: dict[str, Value] = {RESULT: RUN_TIME, UNSEEN_SQL: False}
    for n, parameter in enumerate(definition.parameters):
        value = given[n].value if n in given else parameter.default
        own |= dict.fromkeys((parameter.name, f"${n + 1}"), value)
    if not definition.body:
        with change.deeper(call=True):
            _perhaps_call_all(change, definition)
        return RUN_TIME
    with variables.frame(change, own) as left, change.deeper(call=True):
        try:
            change.follow(Body(change.line, definition.body, [], definition=definition))
        except Unreadable as error:
            if change.handles(error):
                raise
            if not routine.tables and _RESHAPES.search(definition.body):
                raise Unreadable(f"the routine {name[-1]} cannot be followed: {error}") from None
            left |= {each.upper(): RUN_TIME for each in own if each != UNSEEN_SQL}
            _lose_tables(change, name, routine)
            _perhaps_call_all(change, definition)
    if left[UNSEEN_SQL] is not False:
        if not all(is_known(argument.value) for argument in given.values()):
            raise Unreadable("it runs SQL that is put together at run time")
        _lose_tables(change, name, routine)
    for n, argument in given.items():
        if argument.variable and (parameter := definition.parameters[n]).mode.endswith("OUT"):
            variables.assign(change, argument.variable, left[parameter.name.upper()])
    return left[RESULT]


def _perhaps_call_all(change: Change, definition: Definition) -> None:
    for called in (each for each in definition.calls if has_effects(change, each)):
        perhaps_call(change, called, None)


def _matched(
    change: Change, definition: Definition, arguments: Sequence[Argument] | None
) -> dict[int, Argument] | None:
    """The argument for each parameter, by its position; None if the call does not fit."""
    parameters = definition.parameters
    if arguments is None:
        return dict.fromkeys(range(len(parameters)), Argument(RUN_TIME))
    results = definition.returns and change.dialect is Dialect.POSTGRES
    open_ = [n for n, p in enumerate(parameters) if not (results and p.mode == "OUT")]
    if parameters and parameters[-1].mode == "VARIADIC":
        rest = tuple(argument.value for argument in arguments[len(open_) - 1 :])
        arguments = [*arguments[: len(open_) - 1], Argument(rest)]
    places = {parameters[n].name.lower(): n for n in open_}
    given = {
        places.get(argument.name.lower(), -1) if argument.name else n: argument
        for n, argument in zip(open_, arguments, strict=False)
    }
    missing = any(n not in given and not parameters[n].optional for n in open_)
    return None if missing or -1 in given or len(given) < len(arguments) else given


def _lose_tables(change: Change, name: Name, routine: Routine) -> None:
    for table in routine.tables:
        if id_ := change.scope.table(table):
            change.lose(id_, f"the routine {name[-1]} is called, and it has DDL for the table")


def _get(scope: Scope, name: Name, *, existing: bool = True) -> Routine | None:
    if len(name) > (2 if scope.dialect in (Dialect.MYSQL, Dialect.MARIADB) else 3):
        return None
    return scope.catalog.get(Routine, scope.id(name, *[Routine] * existing).lower())


def _save(change: Change, routine: Routine) -> None:
    names = (
        name
        for each in routine.definitions
        if each.acts
        for name in _tables(each.body, change.dialect)
    )
    routine.tables = [name for name in dict.fromkeys(names) if not change.scope.is_temporary(name)]
    if routine.definitions:
        change.catalog.put(routine)
    else:
        change.catalog.remove(Routine, routine.id)


def _names_called(tokens: Sequence[Token], dialect: Dialect) -> Iterator[Name]:
    for index, token in enumerate(tokens):
        cursor = Cursor(tokens, dialect)
        cursor.index = index
        if token.kind in ("word", "quoted") and (before := cursor.peek(-1).key) != ".":
            with suppress(Unreadable):
                name = cursor.dotted()
                if cursor.at("(") or before in ("CALL", "EXEC", "EXECUTE"):
                    yield name


def _tokens(text: str, dialect: Dialect) -> Sequence[Token]:
    try:
        return tokenize(text, dialect)
    except Unreadable:
        return ()


def _tables(text: str, dialect: Dialect, *, within: bool = False) -> list[Name]:
    """Those that a body has DDL for, in the open or in its strings."""
    cursor = Cursor(_tokens(text, dialect), dialect)
    strings = (token.value for token in cursor.tokens if token.kind == "string" and not within)
    own = named_tables(cursor) if not cursor.at("SELECT") or within else []
    return own + [name for string in strings for name in _tables(string, dialect, within=True)]
