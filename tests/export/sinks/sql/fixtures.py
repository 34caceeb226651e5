"""Databases that a module's tests share, and empty in turn: making one takes longer than a test."""

from contextlib import ExitStack
from functools import cache

import pytest

from tests.export.sinks.sql.mart import Mart
from tests.stack.databases import DIALECTS


@pytest.fixture(scope="module")
def databases(stack):
    with ExitStack() as cleanup:
        yield cache(lambda dialect, role: cleanup.enter_context(stack.database(dialect)))


def emptied(database):
    if database.dialect == "postgres":
        database.execute("DROP SCHEMA public CASCADE", "CREATE SCHEMA public")
    else:
        database.execute(f"DROP DATABASE {database.name}", f"CREATE DATABASE {database.name}")
    return database


@pytest.fixture
def between(databases, tmp_path):
    def mart(source, target, **settings):
        ends = emptied(databases(source, "source")), emptied(databases(target, "target"))
        return Mart(*ends, tmp_path, settings)

    return mart


@pytest.fixture(params=["postgres", "mysql"])
def mart(request, between):
    """From PostgreSQL."""
    return between("postgres", request.param)


also_mariadb = pytest.mark.parametrize("mart", DIALECTS, indirect=True)
