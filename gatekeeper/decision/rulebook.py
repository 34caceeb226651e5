"""The terms of every table."""

import hashlib
from fnmatch import fnmatchcase

from pydantic import Field

from gatekeeper.model.base import Value
from gatekeeper.model.findings import Rule, Severity
from gatekeeper.model.tables import TableId
from gatekeeper.model.terms import Consumer, Level, OnDrift, Terms


class Override(Value):
    pattern: str
    level: Level | None = None
    on_drift: OnDrift | None = None
    rules: dict[Rule, Severity] = {}


class Rulebook(Value):
    defaults: Terms = Field(default_factory=Terms)
    overrides: tuple[Override, ...] = ()
    consumers: dict[TableId, dict[str, Consumer]] = {}
    helper_tables: tuple[str, ...] = ()

    def terms(self, table: TableId) -> Terms:
        level, on_drift, rules = self.defaults.level, self.defaults.on_drift, self.defaults.rules
        for override in self.overrides:
            if fnmatchcase(table, override.pattern):
                level = override.level or level
                on_drift = override.on_drift or on_drift
                rules = rules | override.rules
        consumers = self.consumers.get(table, {})
        return Terms(level=level, on_drift=on_drift, rules=rules, consumers=consumers)

    def is_helper(self, table: TableId) -> bool:
        name = table.rpartition(".")[2]
        return any(fnmatchcase(name, pattern) for pattern in self.helper_tables)


def digest(value: Value) -> str:
    """Changes whenever the value does."""
    return hashlib.sha256(value.model_dump_json().encode()).hexdigest()[:16]
