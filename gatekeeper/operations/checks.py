"""One line of what `validate` reports."""

from collections.abc import Callable
from typing import Annotated

from gatekeeper.model.base import ABSENT_IF_EMPTY, Value
from gatekeeper.model.columns import Column
from gatekeeper.model.errors import GatekeeperError
from gatekeeper.model.findings import Finding
from gatekeeper.operations.approvals import ApprovalUse


class Check(Value):
    subject: str
    """Such as `kafka`, `source of orders` or `target of billing`."""
    status: int = 0
    """The exit status that this check alone would give."""
    note: str | None = None
    """What went wrong, or what was found."""
    findings: tuple[Finding, ...] = ()
    columns: tuple[Column, ...] | None = None
    """The fetched shape, where no contract says what is read."""
    approvals: Annotated[tuple[ApprovalUse, ...], ABSENT_IF_EMPTY] = ()
    """What has become of each finding of an entry in `approvals`."""


def attempt(subject: str, probe: Callable[[], Check]) -> Check:
    try:
        return probe().but(subject=subject)
    except GatekeeperError as error:
        return Check(subject=subject, status=error.exit_status, note=str(error))


def passed(note: str | None = None) -> Check:
    return Check(subject="", note=note)
