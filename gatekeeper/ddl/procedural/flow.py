"""Runs procedural SQL: the branch that is certain, or else every branch under doubt."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

from gatekeeper.ddl.catalog.change import MANY_STATEMENTS, MAX_STEPS, RUN_TIME, Change, MayFail
from gatekeeper.ddl.catalog.records import Table
from gatekeeper.ddl.procedural import dynamic, failures, history, variables
from gatekeeper.ddl.procedural.evaluation import Evaluator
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
    acting_tokens,
    walk,
)
from gatekeeper.ddl.procedural.results import merged
from gatekeeper.ddl.procedural.routines import RESULT
from gatekeeper.ddl.procedural.values import Row, Value, either, is_known, is_true, options
from gatekeeper.ddl.syntax.cursor import Cursor
from gatekeeper.ddl.syntax.expressions import read_expression
from gatekeeper.ddl.syntax.grammar import named_tables
from gatekeeper.ddl.syntax.lexer import Malformed, Unreadable
from gatekeeper.ddl.syntax.scripts import Statement

Exits: TypeAlias = frozenset[Jump | Return | None]
"""The ways in which nodes may end. None is by going on to the next."""

_ON: Exits = frozenset([None])
_UNDECIDED = "it has DDL under a condition that the catalog cannot decide"
_HIDDEN = "it has DDL in a block that hides its own failure"
_PATIENCE = MAX_STEPS // 10
"""After so many steps, a loop's further rounds are taken under doubt."""
_SURE = "=sure"
"""Stands among the values of a row that waits in a cursor."""


def run(change: Change, nodes: Sequence[Node]) -> None:
    outer, change.block = change.block, list(acting_tokens(nodes))
    try:
        _run(change, nodes)
    except RecursionError:
        raise Malformed("a block is nested too deep") from None
    finally:
        change.block = outer


def _run(change: Change, nodes: Sequence[Node]) -> Exits:
    for n, node in enumerate(nodes, start=1):
        exits = _step(change, node)
        if None not in exits:
            return exits
        if exits != _ON:
            rest, left = partial(_run, change, nodes[n:]), partial(exits.difference, _ON)
            return _one_of(change, _UNDECIDED, rest, left)
    return _ON


def _one_of(change: Change, cause: str, *branches: Callable[[], Exits]) -> Exits:
    return frozenset().union(*variables.one_of(change, cause, branches))


def _step(change: Change, node: Node) -> Exits:
    change.spend()
    match node:
        case Statement():
            change.attempt(node)
        case Assign(variable, expression):
            value = Evaluator(change).of(expression) if expression else RUN_TIME
            variables.assign(change, variable, value)
        case Execute(expression):
            dynamic.execute(change, dynamic.texts(change, expression))
        case Open():
            variables.assign(change, node.cursor, _opened(change, node))
        case Raise() if change.caught:
            raise MayFail(_HIDDEN)
        case Return(expression):
            if expression:
                variables.assign(change, RESULT, Evaluator(change).of(expression))
            return frozenset([Return()])
        case Jump():
            return frozenset([node])
        case Branch():
            return _branch(change, node)
        case Block():
            return _block(change, node)
        case Loop():
            return _loop(change, node)
        case Fetch():
            return _fetch(change, node)
        case Guarded():
            return _guarded(change, node)
    return _ON


def _branch(change: Change, branch: Branch) -> Exits:
    then, otherwise = (partial(_run, change, nodes) for nodes in (branch.then, branch.otherwise))
    if branch.condition and (guard := history.read_guard(change, branch.condition)):
        if guard.is_recorded:
            return otherwise() if guard.negated else then()
        if guard.negated:
            return guard.apply(then) or _ON
    holds = is_true(Evaluator(change).of(branch.condition)) if branch.condition else None
    if holds is None:
        return _one_of(change, _UNDECIDED, partial(_given, change, branch), otherwise)
    exits = then() if holds else otherwise()
    _note_skipped(change, branch.otherwise if holds else branch.then)
    return exits


def _given(change: Change, branch: Branch) -> Exits:
    """Under `IF name IS NOT NULL`, it is not."""
    held = variables.held(change.scope)
    match [token.key for token in branch.condition.tokens] if branch.condition else []:
        case [name, "IS", "NOT", "NULL"] if name in held:
            held[name] = either(value for value in options(held[name]) if value is not None)
    return _run(change, branch.then)


def _note_skipped(change: Change, nodes: Sequence[Node]) -> None:
    """A guard takes a table that was never seen to be absent, as `IF EXISTS` does."""
    for node in walk(nodes):
        if isinstance(node, Statement) and node.tokens[0].key == "ALTER":
            for name in named_tables(Cursor(node.tokens, change.dialect))[:1]:
                if (id_ := change.scope.table(name)) and not change.catalog.has(Table, id_):
                    change.effects.skipped.append(id_)


def _block(change: Change, block: Block) -> Exits:
    held = variables.held(change.scope)
    names = [name.upper() for name in block.declared]
    hidden = {name: held[name] for name in names if name in held}
    try:
        exits = _run(change, block.body)
    finally:
        for name in names:
            held.pop(name, None)
        held.update(hidden)
    leaves = Jump(block.label) if block.label else None
    return frozenset(None if each == leaves else each for each in exits)


def _loop(change: Change, loop: Loop) -> Exits:
    """Round by round for as long as it is certain to go on, and then under doubt."""
    again = {None, Jump(again=True), Jump(loop.label, again=True)}
    enough = len(change.followed) + MANY_STATEMENTS
    while True:
        exits = _run(change, loop.body)
        if exits - again or change.steps > _PATIENCE or len(change.followed) > enough:
            break
    if exits & again:
        exits |= _further_rounds(change, loop)
    if exits <= again:
        raise MayFail(_HIDDEN) if change.caught else Malformed("a loop never ends")
    leaves = {Jump(), Jump(loop.label)}
    return frozenset(None if each in leaves else each for each in exits - again)


def _further_rounds(change: Change, loop: Loop) -> Exits:
    """Any number of them. So a variable that a round changes may hold anything in the next."""
    held = variables.held(change.scope)
    exits: Exits = frozenset()
    changing: set[str] = set()
    while True:
        before = dict(held)
        exits |= _one_of(change, _UNDECIDED, partial(_run, change, loop.body), frozenset)
        changed = {name for name in held if held[name] != before.get(name)} - changing
        if not changed:
            return exits
        changing |= changed
        for name in changed:
            if not any(map(variables.is_sql, options(held[name]))):
                variables.assign(change, name, RUN_TIME)


def _opened(change: Change, node: Open) -> Value:
    query = node.query
    if query and node.dynamic:
        text = Evaluator(change).of(query)
        query = (
            Cursor.over(text, change.dialect) if isinstance(text, str) and is_known(text) else None
        )
    if not query:
        return RUN_TIME
    # The calls in a lone query are made by the statement that follows this node.
    rows = Evaluator(change, calls=node.cursor != "=INTO").rows(read_expression(query))
    lone = node.cursor == "=INTO" and len(rows) > 1
    return tuple({_SURE: row.sure, **row.values} for row in ([merged(rows)] if lone else rows))


def _fetch(change: Change, node: Fetch) -> Exits:
    waiting = variables.held(change.scope).get(node.cursor.upper(), RUN_TIME)
    rows = [Row({}, sure=False)]
    if isinstance(waiting, tuple):
        kept = [each for each in waiting if isinstance(each, Mapping)]
        rows = [Row({k: v for k, v in r.items() if k != _SURE}, bool(r[_SURE])) for r in kept]
    if not rows:
        return _run(change, node.otherwise)
    if rows[0].sure and isinstance(waiting, tuple):
        variables.assign(change, node.cursor, waiting[1:])
        return _take(change, node, rows[0])
    # Any of those that are left may come next, and the cursor stays where it is.
    take = partial(_take, change, node, merged(rows))
    if list(node.otherwise) == [Jump()]:
        return take() | {Jump()}
    return _one_of(change, _UNDECIDED, take, partial(_run, change, node.otherwise))


def _take(change: Change, node: Fetch, row: Row) -> Exits:
    values: list[Value] = list(row.values.values())
    if node.record:
        values = [either(values) if list(row.values) == [""] else row.values]
    elif any(name.startswith("*") for name in row.values):
        values = []
    for n, target in enumerate(node.targets):
        variables.assign(change, target, values[n] if n < len(values) else RUN_TIME)
    return _ON


def _guarded(change: Change, block: Guarded) -> Exits:
    handlers = block.handlers
    try:
        with failures.watching(change, handlers.keys()):
            return _run(change, block.body)
    except MayFail:
        pass
    except Unreadable as error:
        handler = handlers.get(error.condition or "", handlers.get("others"))
        if handler is None or not error.condition:
            raise
        _note_skipped(change, block.body)
        return _run(change, handler)
    branches = (partial(_run, change, nodes) for nodes in (block.body, *handlers.values()))
    return _one_of(change, _HIDDEN, *branches)
