"""An export into a scratch database, on local state."""

from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from gatekeeper.config.sections import Config
from gatekeeper.export.definition import Definition
from gatekeeper.export.run import run_export
from gatekeeper.export.sinks.connect import open_sink
from gatekeeper.export.sinks.sql.fit import Unfit
from gatekeeper.gate.gate import Gate
from tests.stack.databases import Database


@dataclass
class Mart:
    """`orders` of the source goes to `orders` of the target. The gate lets every change pass."""

    source: Database
    target: Database
    home: Path
    settings: dict = field(default_factory=dict)

    @property
    def postgres(self):
        return self.target.dialect == "postgres"

    def given(self, **settings):
        export = {
            "url": self.source.url,
            "table": "orders",
            "format": "sql",
            "to": self.target.url,
            "on_drift": "warn",
        }
        orders = export | self.settings | settings
        return {"state_dir": str(self.home / "state"), "exports": {"orders": orders}}

    def export(self, options=None, **settings):
        config = Config.model_validate(self.given(**settings))
        with Gate(config, "orders") as gate:
            return run_export(config, "orders", gate, **{"wait": False} | (options or {}))

    def sink(self, **settings):
        config = Config.model_validate(self.given(**settings))
        return closing(open_sink(Definition.of(config, "orders")))

    def rows(self, columns="*"):
        return self.target.execute(f"SELECT {columns} FROM orders ORDER BY 1, 2")

    def is_equal(self, columns="*"):
        return self.rows(columns) == self.source.execute(
            f"SELECT {columns} FROM orders ORDER BY 1, 2"
        )

    def mend(self, reason, **settings):
        """The export is held with its rows untouched, and goes on after what it advises."""
        before = self.rows()
        with pytest.raises(Unfit, match=reason) as held:
            self.export(**settings)
        assert self.rows() == before
        self.target.execute(*str(held.value).partition("run there:\n")[2].splitlines())
        return self.export(**settings)

    def tables(self):
        schema = "'public'" if self.postgres else "DATABASE()"
        listing = f"SELECT table_name FROM information_schema.tables WHERE table_schema = {schema}"
        return sorted(name for (name,) in self.target.execute(listing))
