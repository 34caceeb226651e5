"""The `approvals` section."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from gatekeeper.config.consumers import Tables, entries
from gatekeeper.model.approvals import Approval
from gatekeeper.model.base import Section, with_known_keys
from gatekeeper.model.rules import Rule, Trait
from gatekeeper.model.type_text import parse_type
from gatekeeper.policy.approvals import as_outcome

_APPROVABLE = [rule.value for rule in Rule if Trait.OUTLASTS_ACCEPT not in rule.traits]


def _approvable(rule: object) -> object:
    if rule == Rule.CONTRACT:
        raise ValueError("no approval overrides a contract; edit that consumer's entry instead")
    with_known_keys({str(rule): None}, _APPROVABLE)
    return rule


def _last_moment(until: object) -> datetime:
    """Not left to pydantic, to which 20270131 is a number of seconds."""
    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(str(until)), time.max, UTC)
    try:
        moment = datetime.fromisoformat(str(until))
    except ValueError:
        raise ValueError("expected a day such as 2027-01-31, or 2027-01-31T18:00+01:00") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


_Until = Annotated[datetime, BeforeValidator(_last_moment, json_schema_input_type=date | datetime)]


class ApprovedFinding(Section):
    rule: Annotated[Rule, BeforeValidator(_approvable)]
    column: str | None = None
    """As the finding has it: the old name of a renamed column."""
    to: str | None = None
    """The new type, kind of value, name or key. Left out, any will do."""

    @model_validator(mode="after")
    def _could_be_found(self) -> Self:
        if Trait.OF_A_TABLE in self.rule.traits and self.column is not None:
            raise ValueError(f"{self.rule} is about a whole table, so leave `column` out")
        if Trait.OF_A_TABLE not in self.rule.traits and not (
            self.column or self.rule in (Rule.LEVEL, Rule.UNPUBLISHED)
        ):
            raise ValueError(f"say which `column` {self.rule} is approved for")
        _ = self.outcome
        return self

    @property
    def outcome(self) -> str | None:
        """`to`, as a finding spells it."""
        if self.to is None or self.rule is Rule.COLUMN_RENAMED:
            return self.to
        if self.rule is Rule.KEY_CHANGED:
            return f"({', '.join(name.strip() for name in self.to.strip('()').split(','))})"
        if Trait.OF_A_TYPE not in self.rule.traits:
            raise ValueError(f"{self.rule} has no new type, name or key, so leave `to` out")
        return as_outcome(self.to) if self.rule is Rule.TYPE_CHANGED else str(parse_type(self.to))


class ApprovalSettings(Section):
    table: Tables
    findings: Annotated[tuple[ApprovedFinding, ...], Field(min_length=1)]
    """Each is spent by itself, once on each table."""
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]
    """It is kept in the table's history."""
    until: _Until | None = None
    """The last day, or moment, on which the change may be made. In UTC unless it has a zone."""

    def approvals(self) -> Iterator[Approval]:
        for finding in self.findings:
            yield Approval(
                tables=entries(self.table),
                rule=finding.rule,
                column=finding.column,
                to=finding.outcome,
                reason=self.reason,
                until=self.until,
            )
