"""DDL that is not written where it runs: in strings, in variables and in routines' bodies."""

from functools import partial

from gatekeeper.ddl.catalog.change import RUN_TIME, Change
from gatekeeper.ddl.procedural import routines, variables
from gatekeeper.ddl.procedural.evaluation import Evaluator
from gatekeeper.ddl.procedural.values import Value, as_text, options
from gatekeeper.ddl.syntax.cursor import Cursor
from gatekeeper.ddl.syntax.expressions import Apply, Reference, read_expression
from gatekeeper.ddl.syntax.lexer import Unreadable


def texts(change: Change, expression: Cursor) -> list[str]:
    """What an expression may come to. One text alone is certain."""
    return texts_of(Evaluator(change).of(expression))


def texts_of(value: Value) -> list[str]:
    return ["" if option is None else as_text(option) for option in options(value)]


def execute(change: Change, candidates: list[str]) -> None:
    """Follows a text that is certain. Of the others, it finds which tables they would change."""
    if any(text.lstrip().startswith(RUN_TIME) for text in candidates):
        if routines.UNSEEN_SQL not in variables.held(change.scope):
            raise Unreadable("it runs SQL that is put together at run time")
        variables.assign(change, routines.UNSEEN_SQL, True)
        return
    runs = [partial(change.attempt_all, text) for text in candidates]
    with change.deeper():
        if len(runs) == 1:
            runs[0]()
        else:
            variables.one_of(change, "dynamic SQL may have changed it", runs)


def assign(change: Change, variable: str, expression: Cursor) -> None:
    variables.assign(change, variable, Evaluator(change).of(expression))


def call(change: Change, cursor: Cursor) -> None:
    """For what follows CALL."""
    match read_expression(cursor):
        case Apply(function=[_, *_]) as expression:
            Evaluator(change).call(expression)
        case Reference(name):
            routines.call(change, name, [])
        case _:
            routines.may_call(change, cursor.tokens)


def run_query(change: Change, query: Cursor) -> None:
    """For the sake of the routines that it calls."""
    called = routines.called_in(change.scope, query.tokens)
    if any(routines.has_effects(change, name) for name, _ in called):
        Evaluator(change).rows(read_expression(Cursor(query.tokens, query.dialect)))
