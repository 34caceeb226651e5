"""What is remembered of one table: its record in the state topic."""

from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from itertools import takewhile
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import InstanceOf

from gatekeeper.model.base import ABSENT_IF_EMPTY, Value
from gatekeeper.model.columns import ColumnSet, TypeText
from gatekeeper.model.contents import Contents, Tally
from gatekeeper.model.events import (
    IdentityChanged,
    RowsAdded,
    Sighting,
    Unpublished,
    VersioningChanged,
)
from gatekeeper.model.findings import Finding, Rule
from gatekeeper.model.positions import Position
from gatekeeper.model.record_keys import RecordKey
from gatekeeper.model.routes import Knowledge, Route
from gatekeeper.model.tables import TableId
from gatekeeper.model.terms import Level
from gatekeeper.model.translations import WireSchema
from gatekeeper.model.verdicts import Action, Cause, Stretch, Subject
from gatekeeper.policy.rulebook import digest

_NOTHING = Knowledge(-1, "names", "reads")

StreamChange: TypeAlias = RowsAdded | IdentityChanged | Unpublished | VersioningChanged


class Standing(StrEnum):
    HELD = "held"
    """It has breaking findings, or is yet to be judged."""
    PASSED = "passed"
    TOLERATED = "tolerated"
    """It has breaking findings, which `on_drift` let through."""
    ACCEPTED = "accepted"
    ADMITTED = "admitted"
    """Its rows were let through after it was over. It never was the baseline."""


OPEN = (Standing.HELD, Standing.TOLERATED)
"""The standings that an accept would change."""


_ANSWERED = (Standing.ACCEPTED, Standing.ADMITTED)


class Joining(Value):
    """A table's rows came to a topic whose readers know another shape."""

    topic: str
    shape: str


class Era(Value):
    """A stretch of a table's history in which its shape did not change."""

    shape: str | None = None
    """The fingerprint of all that is known of it. None if the table was dropped or lost."""
    route: Route | None = None
    """The route that knew most when `shape` was put together."""
    views: dict[Route, str] = {}
    """The fingerprint under which each route saw it."""
    former: tuple[str, ...] = ()
    """What `shape` was before a better route sharpened it. An operator may have seen those."""
    starts: tuple[Position, ...]
    """The earliest sighting in each log, the most telling first."""
    ddl: str | None = None
    incidents: tuple[Finding, ...] = ()
    """What no comparison of shapes would find: a drop, a truncate, DDL that was not followed."""
    findings: tuple[Finding, ...] = ()
    standing: Standing = Standing.HELD
    renames: Annotated[dict[str, str], ABSENT_IF_EMPTY] = {}
    """What the statement that began it renamed."""
    rewritten: Annotated[tuple[str, ...], ABSENT_IF_EMPTY] = ()
    """The columns whose stored values that statement changed."""
    stream: Annotated[tuple[StreamChange, ...], ABSENT_IF_EMPTY] = ()
    """What that statement did to the table's stream, as each route told it."""
    first_row: Annotated[Position | None, ABSENT_IF_EMPTY] = None
    """Of an era that rows made: the earliest of them, even after a statement moves its start."""
    encodings: Annotated[dict[str, TypeText], ABSENT_IF_EMPTY] = {}
    """Those that its statement foretold. They are in no shape, as no fingerprint covers them."""
    presumed: Annotated[bool, ABSENT_IF_EMPTY] = False
    """Its rows carry a column unexpectedly, and a statement may yet come before `first_row`."""
    cleared: Annotated[tuple[str, ...], ABSENT_IF_EMPTY] = ()
    """The columns whose harm had been let through when a better route reopened it."""
    record_key: RecordKey = None
    by_updates: Annotated[bool, ABSENT_IF_EMPTY] = False
    """Nothing has shown it but rows that may leave columns out."""
    carried: Annotated[tuple[str, ...], ABSENT_IF_EMPTY] = ()
    """The columns of the partial row that began it. The others are taken from the era before."""
    breached: Annotated[tuple[str, ...], ABSENT_IF_EMPTY] = ()
    """The consumers whose contracts it broke in its own time."""
    waived: Annotated[tuple[str, ...], ABSENT_IF_EMPTY] = ()
    """Those for whom an operator admitted its rows by name, whatever their contracts say."""
    spent: Annotated[tuple[str, ...], ABSENT_IF_EMPTY] = ()
    """The keys of the approvals that it used, which stand if a better route reopens it."""
    by_approval: Annotated[bool, ABSENT_IF_EMPTY] = False
    """No operator saw it, so what a better route tells of it must be approved too."""
    joining: Annotated[Joining | None, ABSENT_IF_EMPTY] = None
    """It is judged against that shape, and not against the table's own past."""
    inherited: Annotated[tuple[str, ...], ABSENT_IF_EMPTY] = ()
    """The fingerprints that its verdict told before the state was lost. Their columns are gone."""

    @cached_property
    def stored(self) -> str:
        return self.model_dump_json(exclude_none=True)

    @cached_property
    def last_told(self) -> list[tuple[object, Stretch]]:
        """For `stretches` alone: what it last made of this era, and from what else."""
        return []

    @cached_property
    def stated(self) -> bool:
        """Whether a statement began it, so that the first of `starts` is exact."""
        return not self.views or any(route.knows.statements for route in self.views)

    @property
    def stood(self) -> bool:
        """Whether it became the baseline."""
        return bool(self.shape) and self.standing not in (Standing.HELD, Standing.ADMITTED)

    @property
    def lacks_by_updates(self) -> bool:
        """Whether its dropped columns may only have been left out of updates."""
        return self.by_updates and any(f.rule is Rule.COLUMN_DROPPED for f in self.findings)

    @property
    def lost(self) -> bool:
        return self.had(Rule.SHAPE_UNKNOWN) and self.standing not in _ANSWERED

    @property
    def name(self) -> str:
        """What an accept must quote. An incident makes it differ from the shape's fingerprint."""
        if self.shape and not self.lost:
            return self.shape
        start = self.starts[0].but(record=None, record_ms=None)
        return digest(Era(starts=(start,), shape=self.shape, incidents=self.incidents))

    @property
    def knows(self) -> Knowledge:
        """What `route` knows. An era that no route has described knows nothing."""
        return self.route.knows if self.route else _NOTHING

    def had(self, rule: str) -> bool:
        return any(incident.rule == rule for incident in self.incidents)

    @cached_property
    def fingerprints(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, (self.shape, *self.views.values()))))


class Unregistered(Value):
    """A baseline that the registry has yet to hear of."""

    shape: str
    forced: bool


class Occasion(Value):
    """Why a table's state changed."""

    cause: Cause
    news: bool = False
    """It earns a revision even if nobody's action changes."""
    actor: str | None = None
    reason: str | None = None
    approved: tuple[Finding, ...] = ()


class Published(Value):
    """Enough of the last verdict to tell whether the next one differs."""

    revision: int = 0
    actions: dict[str, Action] = {}
    digest: str = ""
    at: datetime | None = None
    paused_since: datetime | None = None


class Archived(Value):
    """Fingerprints that have left the verdict, and that have the same writers."""

    writers: tuple[str, ...]
    fingerprints: str
    """Between spaces: one text costs a step next to nothing, however many it holds."""

    def has(self, fingerprint: str) -> bool:
        return fingerprint in self.fingerprints and fingerprint in self.fingerprints.split()


class RowCount(Tally):
    """A partition's rows so far. `first` is where its latest reader began."""

    before: int
    """How many of them lie before that."""


class LearntContents(Contents):
    read: Annotated[dict[str, RowCount], ABSENT_IF_EMPTY] = {}
    """By partition, until learning is over."""
    named: Annotated[bool, ABSENT_IF_EMPTY] = False
    """It is judged because the config names its column, and not because of the rows' format."""


class TableState(Value):
    version: Literal[1] = 1
    table: TableId
    source: str
    shapes: dict[str, InstanceOf[ColumnSet]] = {}
    """By fingerprint. Every other field names shapes that way, so each is stored once."""
    eras: tuple[Era, ...] = ()
    """Oldest first; the last is the present."""
    retired: dict[str, tuple[str, ...]] = {}
    """The admissions of eras that were trimmed away."""
    retired_rows: Annotated[tuple[tuple[Route, str, str], ...], ABSENT_IF_EMPTY] = ()
    """How the last of those eras' rows looked: a route, its fingerprint, and the era's shape."""
    archive: Annotated[tuple[Archived, ...], ABSENT_IF_EMPTY] = ()
    """The oldest of the admissions. None of them is among `shapes`."""
    baseline: str | None = None
    lineage: tuple[str, ...] = ()
    """The baselines before it, for the transitive levels."""
    renames: dict[str, str] = {}
    """From the baseline's column names to the present ones."""
    warnings: tuple[Finding, ...] = ()
    """Breaking findings that moved the baseline and that nobody has accepted."""
    manual_pause: Finding | None = None
    routes: tuple[Route, ...] = ()
    filtered: tuple[str, ...] = ()
    """The columns that the config says its rows leave out."""
    period: Annotated[tuple[str, ...], ABSENT_IF_EMPTY] = ()
    """The first and last column of its period, if MariaDB versions it by declared ones."""
    last_statement: Position | None = None
    last_row: Position | None = None
    statements: tuple[str, ...] = ()
    """Digests of the latest statements, which tell one that is sent again from a new one."""
    restarts: tuple[Position, ...] = ()
    """The first thing seen each time that the source's log was numbered anew."""
    partitions: dict[TableId, Position | None] = {}
    """With where each one left the table, if it has."""
    aliases: dict[str, str] = {}
    """From the fingerprints of rows that mislead to the ones under which the eras know them."""
    schema_ids: dict[str, str] = {}
    wire_schemas: dict[str, WireSchema] = {}
    """By the fingerprints of JSON rows, so that a relay can go on writing an earlier one."""
    topics: tuple[str, ...] = ()
    """Where its rows were seen, which tells the relays that copy it."""
    kin: tuple[str, ...] = ()
    spent: tuple[str, ...] = ()
    """The keys of the approvals that it has used, oldest first."""
    early: tuple[Sighting, ...] = ()
    """What rows showed, and is not judged until the statement that may explain it."""
    midway: Sighting | None = None
    """A statement that is not judged until the next one, which should finish its work."""
    pieced: Annotated[bool, ABSENT_IF_EMPTY] = False
    """Its first shape is put together from updates, so it may have more columns than that."""
    has_excerpts: Annotated[bool, ABSENT_IF_EMPTY] = False
    """Some of its rows have left columns out."""
    contents: Annotated[tuple[LearntContents, ...], ABSENT_IF_EMPTY] = ()
    lost_outlines: Annotated[tuple[str, ...], ABSENT_IF_EMPTY] = ()
    forgotten: bool = False
    subject: Subject | None = None
    subject_level: Level | None = None
    registered: str | None = None
    unregistered: tuple[Unregistered, ...] = ()
    outage: str | None = None
    unstored: Annotated[str | None, ABSENT_IF_EMPTY] = None
    """Why the registry lacks the baseline, which stands all the same."""
    published: Published | None = None
    unpublished: Occasion | None = None
    """Set while the verdict of a change waits for the registry's answer."""

    @property
    def stored(self) -> str:
        """Its JSON. A step changes one shape or era of dozens, and the rest keep their texts."""
        shapes = ",".join(f'"{name}":{shape.stored}' for name, shape in self.shapes.items())
        eras = ",".join(era.stored for era in self.eras)
        rest = self.model_dump_json(exclude_none=True, exclude={"shapes", "eras"})
        return f'{rest[:-1]},"shapes":{{{shapes}}},"eras":[{eras}]}}'

    @property
    def present(self) -> Era:
        return self.eras[-1]

    @property
    def has_statements(self) -> bool:
        return any(route.knows.statements for route in self.routes)

    @property
    def has_rows(self) -> bool:
        return any(route.knows.rows for route in self.routes)

    @property
    def unsent(self) -> tuple[str, ...]:
        """The columns that rows may lack: the filtered, and those that left the publication."""
        return (*self.filtered, *self.withheld(len(self.eras) - 1))

    def withheld(self, index: int) -> list[str]:
        """The columns that had left the publication by that era, and that no row has had since."""
        left: list[str] = []
        for era in self.eras[: index + 1]:
            if not (left or era.stream):
                continue
            left = [era.renames.get(name, name) for name in left]
            if left and era.first_row:
                rows = (self.shapes[view] for route, view in era.views.items() if route.knows.rows)
                back = {name for shape in rows for name in shape.by_name}
                left = [name for name in left if name not in back]
            left += (
                n for told in era.stream if isinstance(told, Unpublished) for n in told.columns
            )
        return left

    @property
    def hold_start(self) -> int:
        """The index of the first era of the present hold; with none, that of the present."""
        index = len(self.eras) - 1
        while index and self.eras[index].standing is self.eras[index - 1].standing is Standing.HELD:
            index -= 1
        return index

    def joining(self, index: int) -> Joining | None:
        """What the era is judged against, if no era since the joining has become the baseline."""
        since = takewhile(lambda era: not era.stood, reversed(self.eras[:index]))
        return next((era.joining for era in (self.eras[index], *since) if era.joining), None)

    def encodings(self, index: int) -> dict[str, TypeText]:
        """As the last statement up to that era foretold them."""
        return next((era.encodings for era in self.eras[index::-1] if era.encodings), {})

    def with_aliases(self, fingerprints: Iterable[str]) -> tuple[str, ...]:
        own = dict.fromkeys(fingerprints)
        return (
            *own,
            *(alias for alias, of in self.aliases.items() if of in own and alias not in own),
        )

    def knowing(self, *shapes: ColumnSet) -> Self:
        known = {shape.fingerprint: shape for shape in shapes}
        return self.recalling(*known).but(shapes=self.shapes | known)

    def recalling(self, *fingerprints: str) -> Self:
        """With those of these that are in the archive back among the retired."""
        back = {n: group.writers for group in self.archive for n in fingerprints if group.has(n)}
        if not back:
            return self
        left = ((s, [n for n in s.fingerprints.split() if n not in back]) for s in self.archive)
        archive = [group.but(fingerprints=" ".join(names)) for group, names in left if names]
        return self.but(archive=archive, retired=self.retired | back)

    def with_era(self, index: int, **changes: object) -> Self:
        eras = list(self.eras)
        eras[index] = eras[index].but(**changes)
        return self.but(eras=eras)
