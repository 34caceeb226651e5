"""Guards, routines and tables made from queries, against the catalogs of real servers."""

from collections import defaultdict

import pytest

from gatekeeper.ddl.native import column_type
from gatekeeper.model.tables import Dialect
from tests.ddl import guarded
from tests.ddl.folding import Folder
from tests.stack.test_ddl_fold import MYSQL_COLUMNS, POSTGRES_COLUMNS

pytestmark = pytest.mark.stack

POSTGRES = [guarded.asking("postgres", guarded.POSTGRES_CONDITIONS), *guarded.POSTGRES_SCRIPTS]
MYSQL = [guarded.asking("mysql", guarded.MYSQL_CONDITIONS), *guarded.MYSQL_SCRIPTS]
CASES = [
    pytest.param(dialect, setup, script, id=f"{dialect}-{n}")
    for dialect, setup, scripts in (
        ("postgres", guarded.POSTGRES_SETUP, POSTGRES),
        ("mysql", guarded.MYSQL_SETUP, MYSQL),
        ("mariadb", guarded.MYSQL_SETUP, MYSQL),
    )
    for n, script in enumerate(scripts)
]


@pytest.mark.parametrize(("dialect", "setup", "script"), CASES)
def test_a_guarded_script_leaves_the_fold_and_the_server_alike(stack, dialect, setup, script):
    postgres = dialect == "postgres"
    unlogged = [] if postgres else ["SET sql_log_bin = 0"]
    with stack.database(dialect) as database:
        query = (POSTGRES_COLUMNS if postgres else MYSQL_COLUMNS).format("")
        rows = database.execute(*unlogged, setup, script, query)
    real = defaultdict(list)
    for table, name, type_text, nullable, *_ in rows:
        real[table].append((name, column_type(Dialect(dialect), type_text)[1], bool(nullable)))

    folder = Folder(dialect)
    folder.run(setup, script)
    assert not {table: cause for table, cause in folder.tables.items() if isinstance(cause, str)}
    assert folder.tables.keys() == real.keys()
    for table, shape in folder.tables.items():
        assert list(shape.by_name) == [name for name, *_ in real[table]], table
        for column, (name, native, nullable) in zip(shape.columns, real[table], strict=True):
            assert column.native in (native, None), (table, name)
            assert column.nullable in (nullable, None), (table, name)


@pytest.mark.parametrize(("dialect", "script"), guarded.UNFORESEEN)
def test_a_drop_that_cannot_be_foreseen_is_not_missed(stack, dialect, script):
    postgres = dialect == "postgres"
    setup = guarded.POSTGRES_SETUP if postgres else f"SET sql_log_bin = 0; {guarded.MYSQL_SETUP}"
    with stack.database(dialect) as database:
        query = (POSTGRES_COLUMNS if postgres else MYSQL_COLUMNS).format("")
        assert "body" not in [name for _, name, *_ in database.execute(setup, script, query)]

    folder = Folder(dialect)
    folder.run(setup, script)
    unknown = [table for table, cause in folder.tables.items() if isinstance(cause, str)]
    assert unknown == ["public.t" if postgres else "t"]
