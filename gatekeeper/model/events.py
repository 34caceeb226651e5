"""What the decider is told: the records of the observations topic."""

from enum import StrEnum
from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from gatekeeper.model.base import ABSENT_IF_EMPTY, Value
from gatekeeper.model.columns import ColumnSet, TypeText
from gatekeeper.model.contents import Tally
from gatekeeper.model.excerpts import Excerpt
from gatekeeper.model.outlines import Facts, Outline, Paths
from gatekeeper.model.positions import Position
from gatekeeper.model.record_keys import RecordKey
from gatekeeper.model.routes import Route
from gatekeeper.model.tables import Dialect, TableId
from gatekeeper.model.translations import WireSchema


class Rewrite(StrEnum):
    """How a statement changed a column's stored values, for which no row events are sent."""

    COMPUTED = "computed"
    TRUNCATED = "truncated"
    REPLACED = "replaced"
    """The column was dropped, and another took its name."""
    ROUNDED = "rounded"
    """Within one transaction, the column passed through a type that holds less."""
    RESCALED = "rescaled"
    """A decimal was defined anew, and no route had told its scale."""
    RELABELLED = "relabelled"
    """A member of the column's enum was renamed."""
    UNSEEN = "unseen"
    """The table was written anew by a statement whose text is not known."""


Rewritten = Annotated[dict[str, Rewrite], ABSENT_IF_EMPTY]
"""By the names that the columns have after the statement."""


class TableEvent(Value):
    table: TableId
    position: Position
    ddl: str | None = None
    """The statement behind it, for people to read."""
    partial: Annotated[bool, ABSENT_IF_EMPTY] = False
    """The record did not name the database, so `table` may be short of a known table's id."""
    writes: Annotated[int | None, Field(exclude_if=lambda count: count is None)] = None
    """A count that rises whenever the statement's transaction may have written to the table. If
    two statements of one transaction have the same, no row was written between them."""


class Sighting(TableEvent):
    """The table had this whole shape at this position."""

    kind: Literal["sighting"] = "sighting"
    route: Route
    shape: ColumnSet
    renames: dict[str, str] = {}
    """Old column names to new ones, where the statement says so."""
    rewritten: Rewritten = {}
    backfilled: Annotated[tuple[str, ...], ABSENT_IF_EMPTY] = ()
    """Columns that, if they are new, came with a value for the rows before them."""
    expressions: Annotated[dict[str, str], ABSENT_IF_EMPTY] = {}
    """A digest for each column that the statement defines as generated, if `shape` is a tool's.
    It is empty for one that it defines anew as a plain column."""
    period: Annotated[tuple[str, ...], ABSENT_IF_EMPTY] = ()
    """The first and last column of MariaDB's system period, if `shape` is a tool's."""
    encodings: Annotated[dict[str, TypeText], ABSENT_IF_EMPTY] = {}
    """How rows will carry the columns for which that depends on how the type was spelled."""
    snapshot: Annotated[bool, ABSENT_IF_EMPTY] = False
    """The connector read it from the catalog, and nobody ran the statement."""
    renamed_from: Annotated[TableId | None, ABSENT_IF_EMPTY] = None
    """The table's id before the statement, if that was another."""
    dialect: Dialect | None = None
    """Set where `native` types are in this dialect, so that later DDL can be folded on top."""
    schema_id: str | None = None
    """How rows name this shape: a registry id or GUID."""
    wire_schema: Annotated[WireSchema, ABSENT_IF_EMPTY] = ()
    """Of a JSON row, which has no id to find its schema by."""
    adopt: bool = False
    """Seed a baseline with it, and ignore it if the table has one."""
    partitions: Annotated[tuple[TableId, ...] | None, Field(exclude_if=lambda p: p is None)] = None
    """All of the table's partitions, at any depth, from a statement that knows them."""
    partition: Annotated[bool, ABSENT_IF_EMPTY] = False
    """It is of a row of one of the table's partitions."""
    excerpt: Annotated[Excerpt | None, ABSENT_IF_EMPTY] = None
    """Set for a row that may leave columns out."""
    record_key: RecordKey = None
    beside: Annotated[tuple[ColumnSet, ...], ABSENT_IF_EMPTY] = ()
    """The decider adds these: the shapes of the other shards whose rows share a topic with it."""
    before: Annotated[ColumnSet | None, ABSENT_IF_EMPTY] = None
    """Beside `writes`: the shape that the statement found, with no columns if it made the table."""
    republished: Annotated[bool, ABSENT_IF_EMPTY] = False
    """Its transaction has put back all that it unpublished, but for what is told after this."""
    reported: Annotated[bool, ABSENT_IF_EMPTY] = False
    """The decider sets it where signatures are asked for and none vouches for this. It then ends
    no hold."""


class Dropped(TableEvent):
    kind: Literal["dropped"] = "dropped"
    renamed_to: TableId | None = None
    """Set if it was renamed away, which may be the first half of a swap."""


class Unfollowed(TableEvent):
    """The table changed in a way that could not be read."""

    kind: Literal["unfollowed"] = "unfollowed"
    cause: str
    rewritten: Rewritten = {}


class RowsRemoved(TableEvent):
    """Rows went with no delete events: a truncate, or a dropped partition."""

    kind: Literal["rows-removed"] = "rows-removed"


class RowsAdded(TableEvent):
    """Rows came with no insert events: an attached or exchanged partition."""

    kind: Literal["rows-added"] = "rows-added"


class Identity(Value):
    """PostgreSQL's replica identity: what an update or a delete tells of the row as it was."""

    kind: Literal["default", "index", "full", "nothing", "unknown"] = "default"
    """It is unknown if DDL text never showed it, or its index."""
    columns: tuple[str, ...] = ()
    """Of the key or the index, by the names that they have after the statement."""


class IdentityChanged(TableEvent):
    kind: Literal["identity-changed"] = "identity-changed"
    before: Identity
    after: Identity


class Unpublished(TableEvent):
    """The table, or some of its columns, rows or operations, left the stream."""

    kind: Literal["unpublished"] = "unpublished"
    cause: str
    """Such as `it was set UNLOGGED`. It quotes no row filter, which may hold a literal."""
    columns: tuple[str, ...] = ()
    """Empty unless only these left."""


class VersioningChanged(TableEvent):
    """MariaDB began or ceased to keep old rows, which changes a key that no catalog shows whole."""

    kind: Literal["versioning-changed"] = "versioning-changed"
    versioned: bool


StreamEvent: TypeAlias = RowsRemoved | RowsAdded | IdentityChanged | Unpublished | VersioningChanged
"""The table keeps its shape, and yet its stream no longer tells what it told."""


class DatabaseDropped(Value):
    kind: Literal["database-dropped"] = "database-dropped"
    database: str
    """The start of its tables' ids, such as `shop.sales`."""
    position: Position
    ddl: str | None = None


class Gap(Value):
    """Records of a DDL topic were deleted unread, so any table of the source may have changed."""

    kind: Literal["gap"] = "gap"
    position: Position
    """Of the last of them, in Kafka."""
    first: int
    """The offset of the first."""


class Script(Value):
    """DDL that came as text alone, to be folded onto the source's catalog."""

    kind: Literal["script"] = "script"
    id: str
    """The same on every delivery. Folding is not idempotent, so a script is applied once."""
    dialect: Dialect
    database: str | None = None
    ddl: str
    position: Position
    fallback: tuple[Sighting, ...] = ()
    """What the tool itself says of the tables, used for those that the text leaves unknown."""
    found: Annotated[dict[TableId, ColumnSet], ABSENT_IF_EMPTY] = {}
    """What the tool says that they were before it."""
    omits_generated: Annotated[bool, ABSENT_IF_EMPTY] = False
    """The tool's rows may lack generated columns, as TiCDC's lack the virtual ones."""
    digest: Annotated[str | None, ABSENT_IF_EMPTY] = None
    """Tells this text from another under the same id, where blanking has changed `ddl`."""
    unnamed: Annotated[bool, ABSENT_IF_EMPTY] = False
    """Its sender gave it no id, so only its own record can ever bring this one again."""


class ContentsSighting(Value):
    """What a row showed inside one of its columns that its reader did not know to be usual."""

    kind: Literal["contents"] = "contents"
    table: TableId
    position: Position
    partial: Annotated[bool, ABSENT_IF_EMPTY] = False
    column: str
    event_type: str = ""
    facts: Facts = Outline()
    tallies: Annotated[dict[str, Tally], ABSENT_IF_EMPTY] = {}
    """By partition, the rows that were read before it. They tell whether learning is over."""
    gone: Paths = ()
    returned: Paths = ()
    reported: Annotated[bool, ABSENT_IF_EMPTY] = False
    """As a `Sighting`'s."""


class Command(Value):
    kind: Literal["accept", "pause", "resume", "forget"]
    table: TableId
    actor: str
    reason: str | None = None
    fingerprint: str | None = None
    """On an accept, the shape that the operator saw."""
    revision: int | None = None
    """The revision that the operator saw. The command is refused at any other."""
    only: Literal["present", "earlier"] | None = None
    """Whether an accept is of the present shape, or admits an earlier one. Null is either."""
    consumer: str | None = None
    """Admit an earlier shape's rows for this consumer alone, and in spite of its contract."""
    change: Annotated[str | None, ABSENT_IF_EMPTY] = None
    """The id of the change that the operator saw. Refused if the table's is another."""


Event = Annotated[
    Sighting
    | ContentsSighting
    | Dropped
    | Unfollowed
    | StreamEvent
    | DatabaseDropped
    | Gap
    | Script
    | Command,
    Field(discriminator="kind"),
]


class Inquiry(Value):
    """Which arguments of these routines may bear on a shape? The others need not be sent."""

    dialect: Dialect
    routines: tuple[str, ...]
    """By the last part of each name, in capitals."""


class Observation(Value):
    """Events of one source, in order. Keyed by `source`, and decided in one transaction."""

    version: Literal[1] = 1
    source: str
    events: tuple[Event, ...]
    request: str | None = None
    """Set by a sender that waits for the `Reply` with this id."""
    transaction: Annotated[str | None, ABSENT_IF_EMPTY] = None
    """The source's transaction, if one more observation will tell of its end."""
    commits: Annotated[bool, ABSENT_IF_EMPTY] = False
    """This is that one."""
    inquiry: Annotated[Inquiry | None, ABSENT_IF_EMPTY] = None
    """Sent with no events, and answered by the reply."""


class Reply(Value):
    """The decider's answer to an observation that asked for one."""

    version: Literal[1] = 1
    request: str
    tables: dict[TableId, int] = {}
    """The tables that got a new revision, with its number."""
    causes: Annotated[dict[TableId, str], ABSENT_IF_EMPTY] = {}
    """The `cause` in the history of each revision that a command made."""
    refusal: str | None = None
    omitted: Annotated[int | None, ABSENT_IF_EMPTY] = None
    """How many tables are left out, the first to be decided, for want of room in one record."""
    routines: Annotated[dict[str, tuple[str, ...]], ABSENT_IF_EMPTY] = {}
    """For an inquiry: those that may bear on a shape, each with the inputs that do."""


class DeadLetter(Value):
    """Where an unreadable record is, and why. The record itself stays where it was."""

    version: Literal[1] = 1
    topic: str
    partition: int
    offset: int
    cause: str
    table: TableId | None = None
