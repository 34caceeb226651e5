"""The terms of every table."""

import hashlib
from collections.abc import Iterable
from datetime import datetime
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import Field

from gatekeeper.model.approvals import Approval
from gatekeeper.model.base import ABSENT_IF_EMPTY, Value
from gatekeeper.model.contents import Inside
from gatekeeper.model.findings import Rule, Severity
from gatekeeper.model.helpers import is_helper_table
from gatekeeper.model.sources import is_among
from gatekeeper.model.tables import TableId, is_named, usual_topics
from gatekeeper.model.terms import Consumer, Level, OnDrift, Terms
from gatekeeper.model.translations import Fill
from gatekeeper.policy.paths import with_paths_apart


class Override(Value):
    pattern: str
    level: Level | None = None
    on_drift: OnDrift | None = None
    rules: dict[Rule, Severity] = {}
    filtered_columns: tuple[str, ...] = ()
    partial_rows: bool | None = None
    owner: str | None = None
    inside: Annotated[tuple[str, ...] | None, Field(exclude_if=lambda names: names is None)] = None
    learning_rows: Annotated[int | None, ABSENT_IF_EMPTY] = None
    absent_rows: Annotated[int | None, ABSENT_IF_EMPTY] = None
    placeholder: Annotated[str | None, ABSENT_IF_EMPTY] = None

    @cached_property
    def of_inside(self) -> dict[str, object]:
        """What it sets of `Inside`, apart from the columns."""
        names = {"learning_rows", "absent_rows", "placeholder"}
        return self.model_dump(include=names, exclude_none=True)


class RelayTerms(Value):
    """A relay names topics, and is a consumer of every table whose rows they carry."""

    topics: tuple[str, ...]
    translates: bool = False
    fill: dict[str, dict[str, Fill]] = {}
    """By table pattern."""

    def consumer(self, table: TableId, declared: Consumer) -> Consumer:
        matching = (fill for pattern, fill in self.fill.items() if fnmatchcase(table, pattern))
        fill = {column: value for each in matching for column, value in each.items()}
        return declared.but(translates=self.translates, fill=fill)


class Rulebook(Value):
    version: Literal[1] = 1
    edition: int = 5
    """Rises when verdicts gain members, so that an upgrade publishes every table's again."""
    defaults: Terms = Field(default_factory=Terms)
    overrides: tuple[Override, ...] = ()
    consumers: dict[TableId, dict[str, Consumer]] = {}
    families: dict[str, dict[str, Consumer]] = {}
    """As `consumers`, by table pattern."""
    relays: dict[str, RelayTerms] = {}
    approvals: tuple[Approval, ...] = ()
    helper_tables: tuple[str, ...] = ()
    lower_case: Annotated[tuple[str, ...], ABSENT_IF_EMPTY] = ()
    """The sources whose ids are in lower case."""

    def declared(self, table: TableId) -> dict[str, Consumer]:
        """The consumers whose entries name the table, by its id or by a pattern."""
        families = (of for pattern, of in self.families.items() if is_named(table, [pattern]))
        return {n: c for of in (*families, self.consumers.get(table, {})) for n, c in of.items()}

    def reads_apart(self, member: TableId, table: TableId) -> bool:
        """Whether someone reads a partition or a shorter id of the table, and not the table."""
        return not self.declared(member).keys() <= self.declared(table).keys()

    def terms(self, table: TableId, topics: Iterable[str] = (), *, whole: bool = True) -> Terms:
        """`topics` are where its rows were seen, since a router may have sent them anywhere.

        A partition is not `whole`: its documents are held against its table's outlines alone.
        """
        consumers = self.declared(table)
        topics = [*usual_topics(table), *topics] if self.relays else []
        for name, relay in self.relays.items():
            if name in consumers or any(is_among(topic, relay.topics) for topic in topics):
                consumers[name] = relay.consumer(
                    table, consumers.get(name, Consumer(by_topic=True))
                )
        approvals = [approval for approval in self.approvals if is_named(table, approval.tables)]
        if inside := self.inside(table) if whole else None:
            consumers = {name: with_paths_apart(c, inside) for name, c in consumers.items()}
        terms = self.defaults.but(
            consumers=consumers,
            approvals=approvals,
            partial_rows=self.has_partial_rows(table),
            inside=inside,
        )
        for override in self.overrides:
            if fnmatchcase(table, override.pattern):
                terms = terms.but(
                    level=override.level or terms.level,
                    on_drift=override.on_drift or terms.on_drift,
                    rules=terms.rules | override.rules,
                    filtered_columns=terms.filtered_columns + override.filtered_columns,
                    owner=override.owner or terms.owner,
                )
        return terms

    def has_partial_rows(self, table: TableId) -> bool:
        """Apart from `terms`, since the scanner asks it of every row."""
        said = (o for o in reversed(self.overrides) if o.partial_rows is not None)
        matching = (bool(o.partial_rows) for o in said if fnmatchcase(table, o.pattern))
        return next(matching, self.defaults.partial_rows)

    def inside(self, table: TableId) -> Inside | None:
        """The columns of all the entries that match, since the last that names none."""
        said: dict[str, object] = {}
        named: tuple[str, ...] = ()
        for override in (o for o in self.overrides if fnmatchcase(table, o.pattern)):
            if override.inside is not None:
                named = tuple(dict.fromkeys(named + override.inside)) if override.inside else ()
                said["columns"] = named
            said |= override.of_inside
        return Inside.model_validate(said) if said else None

    def as_of(self, today: datetime) -> Self:
        """For a ledger that is given no clock."""
        return self.but(defaults=self.defaults.but(today=today))

    def is_helper(self, table: TableId) -> bool:
        return is_helper_table(table, self.helper_tables)


def digest(value: Value) -> str:
    """Changes whenever the value does."""
    return hashlib.sha256(value.model_dump_json().encode()).hexdigest()[:16]
