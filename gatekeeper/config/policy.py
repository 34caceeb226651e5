"""The `policy` and `tables` sections."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field, PositiveInt

from gatekeeper.config.consumers import Owner
from gatekeeper.model.base import Section, with_known_keys
from gatekeeper.model.findings import Rule, Severity
from gatekeeper.model.helpers import HELPER_TABLES
from gatekeeper.model.rules import Trait
from gatekeeper.model.terms import Level, OnDrift

_ADJUSTABLE = [rule.value for rule in Rule if Trait.FIXED not in rule.traits]
# Helm, like most YAML tools, turns a bare `off` into false.
_Setting = Annotated[Severity, BeforeValidator(lambda given: "off" if given is False else given)]
Rules = Annotated[
    dict[Rule, _Setting],
    BeforeValidator(lambda given: {} if given is None else with_known_keys(given, _ADJUSTABLE)),
]
PlaceholderText = Annotated[str, Field(pattern=re.compile(r"^(hex:([0-9a-fA-F]{2})+|(?!hex:).+)$"))]


class PolicySettings(Section):
    compatibility: Level = Level.BACKWARD
    on_drift: OnDrift = OnDrift.FAIL
    rules: Rules = {}
    helper_tables: tuple[str, ...] = HELPER_TABLES
    """Patterns for the scratch tables of online schema changes, which get no verdict."""


class TableSettings(Section):
    compatibility: Level | None = None
    on_drift: OnDrift | None = None
    rules: Rules = {}
    filtered_columns: tuple[str, ...] = ()
    """Columns that the connector leaves out of rows, so that their absence is no drop."""
    partial_rows: bool | None = None
    """Updates leave out the columns that they did not change, so that their absence is no drop."""
    inside: tuple[str, ...] | None = None
    """JSON columns whose contents are judged. An empty list turns that off for documents too."""
    learning_rows: PositiveInt | None = None
    """How many rows show what is usual inside them. 1,000 by default."""
    absent_rows: PositiveInt | None = None
    """How many rows on end must lack a field that was always there, for it to be reported."""
    placeholder: PlaceholderText | None = None
    """The connector's `unavailable.value.placeholder`, which is no document."""
    owner: Owner | None = None
    """The team to tell when it is held."""
