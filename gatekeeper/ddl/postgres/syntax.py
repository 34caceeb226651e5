"""The statements that the PostgreSQL parser gives, in terms that owe nothing to its library."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal, TypeAlias

from gatekeeper.ddl.catalog.records import IdentityKind
from gatekeeper.ddl.syntax.cursor import Name
from gatekeeper.ddl.types.postgres import Declared


@dataclass(slots=True)
class Constraint:
    kind: Literal["key", "unique", "not null", "other"]
    name: str
    """Empty if the server is left to choose it."""
    columns: list[str]
    index: str = ""
    """The unique index that gives it its columns."""
    included: list[str] = field(default_factory=list)
    deferrable: bool = False


@dataclass(slots=True)
class Definition:
    name: str
    declared: Declared | None
    """None where it only adds to a column that the table gets from elsewhere."""
    default: str | None = None
    generated: str | None = None
    identity: bool = False
    constraints: list[Constraint] = field(default_factory=list)


@dataclass(slots=True)
class Like:
    table: Name
    defaults: bool
    generated: bool
    indexes: bool


@dataclass(slots=True)
class CreateTable:
    name: Name
    if_absent: bool
    elements: list[Definition | Constraint | Like]
    parents: list[Name]
    partition: bool
    of_type: Name | None
    unlogged: bool = False
    partitioned: bool = False


class Verb(Enum):
    """In the order in which the server carries out the actions of one statement."""

    DROP_COLUMN = auto()
    DROP_CONSTRAINT = auto()
    DROP_NOT_NULL = auto()
    DROP_DEFAULT = auto()
    DROP_EXPRESSION = auto()
    SET_TYPE = auto()
    ADD_COLUMN = auto()
    SET_EXPRESSION = auto()
    ADD_CONSTRAINT = auto()
    SET_DEFAULT = auto()
    SET_IDENTITY = auto()
    SET_LOGGED = auto()
    SET_UNLOGGED = auto()
    RENAME_COLUMN = auto()
    RENAME_CONSTRAINT = auto()
    ATTACH = auto()
    DETACH = auto()
    INHERIT = auto()
    NO_INHERIT = auto()
    RENAME = auto()
    SET_SCHEMA = auto()

    @property
    def rank(self) -> int:
        """The drops are one pass, in which they run as they are written."""
        return max(self.value, Verb.DROP_EXPRESSION.value)


@dataclass(slots=True)
class Action:
    verb: Verb
    name: str = ""
    """Of the column, constraint or index."""
    text: str = ""
    """A new name, or an expression."""
    definition: Definition | None = None
    constraint: Constraint | None = None
    table: Name = ()
    """The partition or the parent."""
    conditional: bool = False
    casts: tuple[Declared, ...] | None = ()
    """What USING casts the column to. None if it does anything else."""
    identity: IdentityKind = "default"


@dataclass(slots=True)
class Alter:
    """Of a table, a sequence, an index or a type, with only the actions that can matter."""

    name: Name
    actions: list[Action]
    if_exists: bool = False
    only: bool = False


@dataclass(slots=True)
class CreateType:
    name: Name
    members: list[str] | None = None
    base: Declared | None = None
    attributes: list[Definition] | None = None


@dataclass(slots=True)
class AlterEnum:
    name: Name
    member: str
    old: str | None
    """Set on a rename."""
    neighbour: str | None
    after: bool
    if_absent: bool


@dataclass(slots=True)
class PublishedTable:
    name: Name
    only: bool
    columns: list[str]
    row_filter: str | None


@dataclass(slots=True)
class Publish:
    """CREATE or ALTER PUBLICATION."""

    name: str
    verb: Literal["create", "add", "drop", "set", "configure"]
    all_tables: bool
    tables: list[PublishedTable]
    schemas: list[str | None]
    """None is the current one."""
    options: dict[str, str]


Syntax: TypeAlias = CreateTable | Alter | CreateType | AlterEnum | Publish
