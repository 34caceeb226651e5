"""What the decider publishes: each table's present verdict, and its history."""

from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import Annotated, Final, Literal, Self

from pydantic import BeforeValidator, ValidationError

from gatekeeper.model.base import ABSENT_IF_EMPTY, Open, Value
from gatekeeper.model.columns import AnyType, Column, ColumnSet, any_type
from gatekeeper.model.contents import Inside, JudgedContents
from gatekeeper.model.findings import Finding, Severity
from gatekeeper.model.positions import CLOCK, Position
from gatekeeper.model.record_keys import RecordKey
from gatekeeper.model.routes import Route
from gatekeeper.model.tables import TableId
from gatekeeper.model.translations import Translation, WireSchema

ANYONE: Final = "*"
"""Stands for every consumer that the config does not list."""

MAX_TOPICS: Final = 16

_UNREADABLE: Final = "verdict-unreadable"


def _with_any_type(column: object) -> object:
    return column | {"type": any_type(column.get("type"))} if isinstance(column, dict) else column


_Column = Annotated[Column, BeforeValidator(_with_any_type)]


class Action(StrEnum):
    PAUSE = "pause"
    RESUME = "resume"


class BlockedShape(Value):
    """An earlier shape that was never admitted for these consumers. Its rows may be in Kafka."""

    fingerprint: str
    consumers: tuple[str, ...]
    findings: tuple[Finding, ...]
    since: Position | None = None
    until: Position | None = None
    """Where it was first seen, and where the next shape was. Null if that is no longer kept."""


class Stretch(Value):
    """One era of a table: a stretch of its history in which its shape did not change."""

    name: str
    """The fingerprint that a command quotes for it."""
    starts: tuple[Position, ...] = ()
    """Where it was first seen in each log. It ends where a later era starts."""
    stated: bool = False
    """The first of `starts` is a statement's, so no row before that is in this era."""
    fingerprints: tuple[str, ...] | None
    """Every judged fingerprint that its rows may have. Null if its shape is unknown."""
    shows: Annotated[tuple[int, ...], ABSENT_IF_EMPTY] = ()
    """Which of the verdict's `row_columns` its rows may have."""
    record_key: RecordKey = None
    """The columns of its records' keys, for a table whose DDL is not watched."""
    consumers: tuple[str, ...]
    """Who may write its rows. For anyone else it is a refused range of positions."""
    renames: Annotated[dict[str, str], ABSENT_IF_EMPTY] = {}
    """What the statement that began it renamed."""
    rewritten: Annotated[tuple[str, ...], ABSENT_IF_EMPTY] = ()
    """The columns whose stored values that statement changed."""
    added: Annotated[tuple[_Column, ...], ABSENT_IF_EMPTY] = ()
    """The columns that the era before lacked, as they first were."""
    recounted: Annotated[dict[str, int], ABSENT_IF_EMPTY] = {}
    """The times that its rows count in a new unit, each with the digits of the one before."""
    outgoing: Annotated[dict[str, AnyType | None], ABSENT_IF_EMPTY] = {}
    """The declared types that the next era does not have under these names. Null if undeclared."""
    outgoing_key: Annotated[tuple[str, ...], ABSENT_IF_EMPTY] = ()
    """Its primary key, if the next era has another."""
    translations: Annotated[dict[str, Translation], ABSENT_IF_EMPTY] = {}
    """The relays that may write them in an earlier shape, and how."""

    def may_show(self, fingerprint: str | None) -> bool:
        if self.fingerprints is None:
            return True
        return fingerprint in self.fingerprints if fingerprint else bool(self.fingerprints)


class Subject(Value):
    """Where a baseline is registered."""

    name: str
    version: int
    id: int
    generation: int = 1


class Verdict(Value):
    version: Literal[1] = 1
    table: TableId
    source: str
    """The key under which to send observations about this table."""
    revision: int
    """Rises by one with each verdict. A record that only adds knowledge repeats it."""
    action: Action
    """For a consumer that `consumers` does not list."""
    findings: tuple[Finding, ...] = ()
    consumers: dict[str, Action] = {}
    by_topic: Annotated[tuple[str, ...], ABSENT_IF_EMPTY] = ()
    """The relays that are among `consumers` only because their topics carry the table."""
    translated: Annotated[tuple[str, ...], ABSENT_IF_EMPTY] = ()
    """The relays that `resume` only because they write the present shape as an earlier one."""
    untranslatable: Annotated[dict[str, str], ABSENT_IF_EMPTY] = {}
    """Why each of these relays is paused, although it would translate."""
    admitted: dict[str, tuple[str, ...]] = {}
    """The judged fingerprints but the oldest, and who may write each; `*` is the unlisted ones."""
    fingerprint: str
    """Names the present state of the table. An accept quotes it."""
    current: tuple[str, ...] = ()
    """The fingerprints under which the routes know the present shape."""
    columns: tuple[_Column, ...] | None = None
    """Null if the table is dropped or of unknown shape."""
    key: tuple[str, ...] | None = None
    carried: Annotated[dict[str, AnyType], ABSENT_IF_EMPTY] = {}
    """The types in which rows send those of `columns` that they do not send as declared."""
    baseline: tuple[_Column, ...] | None = None
    """The shape that the findings compare with, where that is not the present one."""
    position: Position | None = None
    """Where the present shape began."""
    held_from: Position | None = None
    """Where the first unaccepted breaking change is. Rows before it may still be drained."""
    ddl: str | None = None
    routes: tuple[Open[Route], ...] = ()
    schema_ids: dict[str, str] = {}
    """The registry ids that rows carry, each with its fingerprint."""
    wire_schemas: Annotated[dict[str, WireSchema], ABSENT_IF_EMPTY] = {}
    """By fingerprint, the schemas inside earlier JSON rows that a translation needs."""
    partial_rows: Annotated[bool, ABSENT_IF_EMPTY] = False
    """Its updates leave out the columns that they did not change."""
    row_columns: Annotated[tuple[_Column, ...], ABSENT_IF_EMPTY] = ()
    """Each judged form of each column, if some rows leave columns out. Untyped if none was seen."""
    inside: Annotated[Inside | None, ABSENT_IF_EMPTY] = None
    """Null if the config says nothing of the contents of its columns."""
    contents: Annotated[tuple[JudgedContents, ...], ABSENT_IF_EMPTY] = ()
    by_contents: Annotated[tuple[str, ...], ABSENT_IF_EMPTY] = ()
    """Who is paused only for what some documents hold, and may be given the others."""
    lost_outlines: Annotated[tuple[str, ...], ABSENT_IF_EMPTY] = ()
    """The columns whose outlines, if they had any, `recover` could not find. An accept ends it."""
    blocked: tuple[BlockedShape, ...] = ()
    eras: tuple[Stretch, ...] = ()
    """Oldest first, and the last is the present. Empty from a worker of the first release."""
    restarts: Annotated[tuple[Position, ...], ABSENT_IF_EMPTY] = ()
    """The first thing seen each time that the source's log was numbered anew."""
    partitions: Annotated[dict[TableId, Position | None], ABSENT_IF_EMPTY] = {}
    """The tables whose rows are this one's, each with where it ceased to be so, if it has."""
    topics: Annotated[tuple[str, ...], ABSENT_IF_EMPTY] = ()
    """Where its rows were seen: the latest 16. A row that a router sends elsewhere is news."""
    kin: Annotated[tuple[str, ...], ABSENT_IF_EMPTY] = ()
    """Keys that it shares with the shards whose rows a router sends to the same topic."""
    owner: Annotated[str | None, ABSENT_IF_EMPTY] = None
    owners: Annotated[dict[str, str], ABSENT_IF_EMPTY] = {}
    """Of the consumers that have one."""
    spent: Annotated[tuple[str, ...], ABSENT_IF_EMPTY] = ()
    """The keys of the approvals that this table has used."""
    forgotten: Annotated[bool, ABSENT_IF_EMPTY] = False
    """The table is retired. Treat it as one with no verdict."""
    subject: Subject | None = None
    at: datetime | None = None
    """When this revision was decided. Null in a replay, which has no clock."""
    paused_since: datetime | None = None
    """Since when some consumer has been paused without a break."""

    @classmethod
    def read(cls, table: TableId, record: str | bytes) -> Self:
        """Never raises: a record that cannot be read pauses its own table, and says so."""
        try:
            return cls.model_validate_json(record)
        except ValidationError as error:
            problem = error.errors(include_input=False)[0]
            where = ".".join(map(str, problem["loc"])) or "the record"
            finding = Finding(
                rule=_UNREADABLE,
                severity=Severity.BREAKING,
                message=f"its verdict cannot be read by this release ({where}: {problem['type']})",
                hint="Upgrade this reader. The table's next verdict may also end it.",
            )
        source = table.partition(".")[0]
        known = {"table": table, "source": source, "revision": 0, "fingerprint": ""}
        held = {"action": Action.PAUSE, "findings": (finding,)}
        # Only a history entry has a cause.
        return cls.model_validate(known | held | {"cause": "unreadable"})

    @cached_property
    def text(self) -> str:
        """As its topic has it."""
        return self.model_dump_json()

    @property
    def readable(self) -> bool:
        """False for what `read` gives in place of a record."""
        return not any(finding.rule == _UNREADABLE for finding in self.findings)

    @property
    def has_statements(self) -> bool:
        """Whether the table's DDL is watched."""
        return any(isinstance(route, Route) and route.knows.statements for route in self.routes)

    @property
    def paused(self) -> bool:
        """Whether anyone is paused."""
        return Action.PAUSE in (self.action, *self.consumers.values())

    def action_for(self, consumer: str | None) -> Action:
        return self.consumers.get(consumer or ANYONE, self.action)

    def admits(self, fingerprint: str, consumer: str | None) -> bool:
        """Whether the shape is admitted for the consumer, who must also not be paused to write."""
        return self.name_for(consumer) in self.admitted.get(fingerprint, ())

    def name_for(self, consumer: str | None) -> str:
        return consumer if consumer is not None and consumer in self.consumers else ANYONE

    def causes(self, consumer: str | None) -> list[Finding]:
        """The breaking findings that may pause it. Of those inside a column, just those that do."""
        name = self.name_for(consumer)
        return [
            finding
            for finding in self.findings
            if finding.breaking and finding.consumer in (None, consumer)
            if not finding.inside or any(each.stops(name, finding) for each in self.contents)
        ]

    def shown_in(self, era: Stretch) -> list[Column]:
        return [self.row_columns[index] for index in era.shows]

    def completed(self, excerpt: ColumnSet, era: Stretch) -> ColumnSet:
        """A row of the era, with the columns that it left out. Untyped, if no row has had one."""
        typed = any(column.type for column in excerpt.columns)
        columns: dict[str, Column] = {}
        for column in self.shown_in(era):
            if column.name not in columns or columns[column.name].type is None:
                columns[column.name] = column if typed else Column(name=column.name)
        return excerpt.but(columns=tuple((columns | excerpt.by_name).values()))

    @cached_property
    def stretches(self) -> tuple[Stretch, ...]:
        """`eras`, or the little that a verdict of the first release tells of them."""
        if self.eras:
            return self.eras
        earlier = (
            Stretch(name=shape, fingerprints=(shape,), consumers=names)
            for shape, names in self.admitted.items()
        )
        start = self.held_from
        unseen = start and (self.has_statements or start.log == CLOCK or self.columns is None)
        present = Stretch(
            name=self.fingerprint,
            starts=(start,) if start else (),
            stated=self.has_statements and start is not None,
            fingerprints=None if unseen else self.current,
            consumers=(ANYONE, *self.consumers),
        )
        return *earlier, present


Cause = Literal[
    "baseline", "change", "accept", "admit", "pause", "resume", "forget", "config", "registry"
]


class HistoryEntry(Verdict):
    """A revision as it was first published, with what led to it."""

    cause: Open[Cause]
    actor: str | None = None
    reason: str | None = None
    paused_before: tuple[str, ...] = ()
    """Who was paused in the revision before, so that this record alone shows what changed."""
    approved: Annotated[tuple[Finding, ...], ABSENT_IF_EMPTY] = ()
    """The findings that approvals accepted, which no earlier revision need have shown."""
    abridged: Annotated[bool, ABSENT_IF_EMPTY] = False
    """Of `eras`, `admitted`, `blocked` and `schema_ids` it has only the latest.

    Of an outline, every entry has only the paths that are held."""
    previous_at: Annotated[datetime | None, ABSENT_IF_EMPTY] = None
    """The `at` of the revision before, by which a reader finds that one in the topic."""


class Heartbeat(Value):
    """A decider owns this partition and can commit to it."""

    version: Literal[1] = 1
    partition: int
    at: datetime
    next_offset: int | None = None
    """The first of the partition's observations that was still undecided."""
    tables: Annotated[int | None, ABSENT_IF_EMPTY] = None
    """How many had a state at the commit before. `recover` knows by it that it found them all."""
