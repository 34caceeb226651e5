"""No SQL Server is at hand, so these expectations are model-labelled."""

from pathlib import Path

import pytest

from gatekeeper.model.errors import InputError
from gatekeeper.model.types import Sized
from tests.ddl.folding import Folder, folded, show

TABLE = (
    "CREATE TABLE t (id int CONSTRAINT pk PRIMARY KEY, a varchar(9) NOT NULL DEFAULT 'x', b int)"
)
ID, A, B = "id int key", "a varchar(9) not null = x", "b int"


def test_a_management_studio_script_is_followed_to_its_end():
    folder = Folder("sqlserver")
    folder.run((Path(__file__).parent / "scripts/sqlserver.sql").read_text(encoding="utf-8"))
    assert folder.shown() == {
        "Shop.dbo.Orders": "Id int key, Total decimal(10,2) not null = -1.5, Remark nvarchar(max), "
        "Phone phone not null, Paid bit not null = false, Doubled None, "
        "From datetime2(7) not null, To datetime2(7) not null, "
        "Placed datetime not null = getdate(), Ref varchar(8) not null",
        "Shop.sales.OrderLines": "OrderId int key, No] tinyint key = 1, Sku varchar(12)",
    }
    assert folder.tables["Shop.dbo.Orders"].by_name["Phone"].type == Sized("string", 25)


@pytest.mark.parametrize(
    ("change", "columns"),
    [
        (
            "ALTER TABLE t ADD n int, CONSTRAINT c CHECK (n > 0), m bit",
            [ID, A, B, "n int", "m bit"],
        ),
        ("ALTER TABLE T ALTER COLUMN A nvarchar(20)", [ID, "a nvarchar(20) = x", B]),
        ("ALTER TABLE t ALTER COLUMN b ADD SPARSE ALTER TABLE t DROP COLUMN b", [ID, A]),
        ("ALTER TABLE t DROP COLUMN IF EXISTS z, b, CONSTRAINT PK", ["id int not null", A]),
        ("ALTER TABLE t DROP CONSTRAINT DF__t__a__5EBF139D", [ID, "a varchar(9) not null", B]),
        ("ALTER TABLE t DROP CONSTRAINT IF EXISTS FK_elsewhere", [ID, A, B]),
        ("ALTER TABLE t SET (LOCK_ESCALATION = TABLE) ALTER TABLE t DROP COLUMN a", [ID, B]),
        ("EXEC sp_rename 'pk', 'k2' ALTER TABLE t DROP k2", ["id int not null", A, B]),
        ("EXEC sp_rename 't.b', 'two words'", [ID, A, "two words int"]),
        ("EXEC ('ALTER TABLE t ' + 'DROP COLUMN b')", [ID, A]),
        ("DECLARE @s nvarchar(99) = N'ALTER TABLE t DROP COLUMN b' EXEC (@s)", [ID, A]),
        ("BEGIN TRAN ALTER TABLE t DROP COLUMN b ROLLBACK", [ID, A, B]),
        ("IF OBJECT_ID('t', 'U') IS NOT NULL RETURN DROP TABLE t", [ID, A, B]),
        ("IF OBJECT_ID('u') IS NOT NULL DROP TABLE u ELSE ALTER TABLE t DROP COLUMN a", [ID, B]),
        ("IF @x = 1 CREATE INDEX i ON t (b) ELSE PRINT 'no'", [ID, A, B]),
        (
            "IF EXISTS (SELECT 1 FROM sys.columns c JOIN sys.tables o ON o.object_id = c.object_id"
            " WHERE o.name = 't' AND c.name = 'B') ALTER TABLE t DROP COLUMN b",
            [ID, A],
        ),
        (
            "DECLARE @var0 sysname; SELECT @var0 = [d].[name] FROM [sys].[default_constraints] [d]"
            " INNER JOIN [sys].[columns] [c] ON [d].[parent_column_id] = [c].[column_id]"
            " AND [d].[parent_object_id] = [c].[object_id]"
            " WHERE ([d].[parent_object_id] = OBJECT_ID(N'[t]') AND [c].[name] = N'a');"
            " IF @var0 IS NOT NULL EXEC(N'ALTER TABLE [t] DROP CONSTRAINT [' + @var0 + '];');",
            [ID, "a varchar(9) not null", B],
        ),
    ],
)
def test_a_change_is_followed(change, columns):
    assert folded("sqlserver", TABLE, change) == {"dbo.t": ", ".join(columns)}


@pytest.mark.parametrize(
    "change",
    [
        "IF @x = 1 ALTER TABLE t DROP COLUMN b",
        "IF @x = 1 RETURN; ALTER TABLE t DROP COLUMN b",
        "GOTO done; DROP TABLE t; done: PRINT 1",
        "WHILE @n < 2 BEGIN ALTER TABLE t ADD n int END",
        "EXEC ('ALTER TABLE t DROP CONSTRAINT ' + @name)",
        "CREATE PROC p AS IF @@ROWCOUNT > 0 ALTER TABLE t ADD n int\nGO\nEXEC p",
        "ALTER TABLE t ADD n int NOT",
        "ALTER TABLE t ADD n",
        "ALTER TABLE t ALTER COLUMN b",
        "ALTER TABLE t ALTER COLUMN b bigint, c int",
        "ALTER TABLE t MODIFY b bigint",
        "BEGIN ALTER TABLE t ADD n int",
        "EXEC sp_rename 't.z', 'y', 'COLUMN'",
    ],
)
def test_a_change_that_is_not_certain_leaves_the_table_unknown(change):
    assert folded("sqlserver", TABLE, change)["dbo.t"].startswith("? line ")


@pytest.mark.parametrize(
    "script", ["SET NOCOUNT ON ALTR TABLE t ADD n int", "EXEC sp_MSforeachtable 'DROP TABLE ?'"]
)
def test_ddl_that_names_no_table_for_certain_is_an_error(script):
    with pytest.raises(InputError, match="line 1: "):
        folded("sqlserver", script)


def test_a_table_keeps_the_spelling_of_its_definition():
    folder = Folder("sqlserver", "Shop")
    _, event = folder.run("CREATE TABLE Orders (Id int)", "ALTER TABLE shop..ORDERS ADD n int")
    assert (event.table, show(event.shape)) == ("Shop.dbo.Orders", "Id int, n int")


def test_select_into_copies_nullability_and_no_key():
    tables = folded("sqlserver", TABLE, "SELECT TOP 0 id, a AS c INTO u FROM t")
    assert tables["dbo.u"] == "id int not null, c varchar(9) not null"


@pytest.mark.parametrize("go", ["GO;", "go ;", "GO 2; -- twice", "GO /* next */", "  Go;\r"])
def test_a_batch_may_end_with_go_and_a_semicolon(go):
    batches = "CREATE TABLE t (a int)", "CREATE VIEW v AS SELECT 1 a", "ALTER TABLE t ADD b int", ""
    assert folded("sqlserver", f"\n{go}\n".join(batches)) == {"dbo.t": "a int, b int"}
