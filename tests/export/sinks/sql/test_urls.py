"""A target's password is never shown, whatever is in it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatekeeper.config.sections import Config
from gatekeeper.export.definition import Definition
from gatekeeper.export.sinks.connect import open_sink
from gatekeeper.model.errors import InputError


def export(to, **more):
    orders = {"url": "sqlite:///unread.db", "table": "orders", "format": "sql", "to": to} | more
    return Definition.of(Config.model_validate({"exports": {"orders": orders}}), "orders")


def test_the_place_is_the_database_and_the_table():
    to = "postgresql://loader:pw@warehouse:5432/mart?sslmode=require"
    assert export(to, into="a.b").place == "postgresql://warehouse:5432/mart/a.b"


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("/?#@:&=[] %\n", max_size=2), max_size=4).map("SECRET".join))
def test_the_place_has_no_piece_of_the_password(password):
    for to in (
        f"postgresql://u:{password}@h/db",
        f"postgresql://u@h/db?password={password}",
        f"host=h password={password}",
    ):
        assert "SECRET" not in export(to).place


@pytest.mark.parametrize("password", ["1/SECRET", "a@SECRET", "1?SECRET", "1#SECRET"])
def test_a_url_that_a_driver_would_misread_is_refused_before_it_connects(password, monkeypatch):
    monkeypatch.delattr("gatekeeper.databases.postgres.writer.PostgresWriter")
    with pytest.raises(InputError, match="percent-encode") as refusal:
        open_sink(export(f"postgresql://localhost:{password}@127.0.0.1:1/db"))
    assert "SECRET" not in str(refusal.value)


def test_sqlite_is_no_target():
    with pytest.raises(InputError, match="postgresql://"):
        open_sink(export("sqlite:///mart.db"))
