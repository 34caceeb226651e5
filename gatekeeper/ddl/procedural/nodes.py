"""The parts of a procedural block, as each dialect's reader gives them to `flow`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from gatekeeper.ddl.syntax.cursor import Cursor
from gatekeeper.ddl.syntax.lexer import Token
from gatekeeper.ddl.syntax.scripts import Statement


@dataclass(frozen=True, slots=True)
class Branch:
    condition: Cursor | None
    """None for one that cannot be told."""
    then: Sequence["Node"]
    otherwise: Sequence["Node"] = ()


@dataclass(frozen=True, slots=True)
class Block:
    body: Sequence["Node"]
    label: str | None = None
    declared: Sequence[str] = ()
    """Its own variables, which hide others of their names."""


@dataclass(frozen=True, slots=True)
class Guarded:
    body: Sequence["Node"]
    handlers: Mapping[str, Sequence["Node"]]
    """By PostgreSQL's name for the error. Those that raise again are left out."""


@dataclass(frozen=True, slots=True)
class Loop:
    """Runs until its body leaves it."""

    body: Sequence["Node"]
    label: str | None = None


@dataclass(frozen=True, slots=True)
class Jump:
    label: str | None = None
    """Of a block or a loop. None is the innermost loop."""
    again: bool = False
    """Whether it goes on with the loop's next round, instead of leaving."""


@dataclass(frozen=True, slots=True)
class Assign:
    variable: str
    expression: Cursor | None
    """None for a value that cannot be told."""


@dataclass(frozen=True, slots=True)
class Open:
    """Keeps the rows of a query, or the members of an array, for `Fetch`."""

    cursor: str
    query: Cursor | None
    dynamic: bool = False
    """The query is itself the value of this expression."""


@dataclass(frozen=True, slots=True)
class Fetch:
    cursor: str
    targets: Sequence[str]
    otherwise: Sequence["Node"] = ()
    """What runs if no row is left."""
    record: bool = False
    """The one target takes the whole row."""


@dataclass(frozen=True, slots=True)
class Execute:
    expression: Cursor


@dataclass(frozen=True, slots=True)
class Return:
    expression: Cursor | None = None


@dataclass(frozen=True, slots=True)
class Raise:
    """A script is taken to succeed, so this matters only under a handler."""


Node: TypeAlias = (
    Statement | Branch | Block | Guarded | Loop | Jump | Assign | Open | Fetch | Execute | Return
) | Raise


def while_loop(condition: Cursor | None, body: Sequence[Node], label: str | None = None) -> Loop:
    return Loop([Branch(condition, body, [Jump()])], label)


def select_into(
    query: Cursor, targets: Sequence[str], otherwise: Sequence[Node], *, record: bool = False
) -> list[Node]:
    return [Open("=INTO", query), Fetch("=INTO", targets, otherwise, record)]


def walk(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        if isinstance(node, Branch):
            yield from walk([*node.then, *node.otherwise])
        elif isinstance(node, Block | Guarded | Loop):
            yield from walk(node.body)


def acting_tokens(nodes: Sequence[Node]) -> Iterator[Token]:
    """Those of its statements, and of the expressions that may become statements."""
    for node in walk(nodes):
        if isinstance(node, Statement):
            yield from node.tokens
        elif isinstance(node, Execute | Assign) and node.expression:
            yield from node.expression.tokens
