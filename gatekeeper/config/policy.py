"""The `policy` and `tables` sections."""

from typing import Annotated

from pydantic import BeforeValidator

from gatekeeper.model.base import Section
from gatekeeper.model.findings import Rule, Severity
from gatekeeper.model.terms import Level, OnDrift

# YAML reads a bare `off` as false.
Rules = dict[Rule, Annotated[Severity, BeforeValidator(lambda v: "off" if v is False else v)]]


class PolicySettings(Section):
    compatibility: Level = Level.BACKWARD
    on_drift: OnDrift = OnDrift.FAIL
    rules: Rules = {}
    helper_tables: tuple[str, ...] = ("_*_new", "_*_old", "_*_gho", "_*_ghc", "_*_del")
    """Patterns for the scratch tables of online schema changes, which get no verdict."""


class TableSettings(Section):
    compatibility: Level | None = None
    on_drift: OnDrift | None = None
    rules: Rules = {}
