import pytest

from gatekeeper.ddl.hints import Hints, hints
from gatekeeper.model.tables import Dialect


@pytest.mark.parametrize(
    ("dialect", "text", "table"),
    [
        ("mysql", "ALTER TABLE t CHANGE a b int, MODIFY c int", "s.d.t"),
        (
            "mysql",
            "ALTER TABLE u RENAME COLUMN a TO x; ALTER TABLE u CHANGE x b int, RENAME t",
            "s.d.t",
        ),
        ("postgres", "ALTER TABLE t RENAME a TO b", "s.d.public.t"),
        ("sqlserver", "EXEC sp_rename 't.a', 'b', 'COLUMN'", "s.d.dbo.t"),
    ],
)
def test_column_renames_need_no_catalog(dialect, text, table):
    found = hints(text, Dialect(dialect), source="s", database="d")
    assert found.column_renames == {table: {"a": "b"}}


def test_a_swap_leaves_out_its_spare_name():
    found = hints("RENAME TABLE a TO spare, b TO a, spare TO b", Dialect.MYSQL)
    assert found.table_renames == {"a": "b", "b": "a"}


def test_text_that_cannot_be_read_gives_no_hint_and_hides_none():
    text = "N/A; ALTER TABLE t DROP PARTITION p; DROP SCHEMA d; 'unclosed"
    assert hints(text, Dialect.MYSQL, source="s") == Hints({}, {}, ("s.d",), ("s.t",))
