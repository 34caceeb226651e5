import pytest

from gatekeeper.ddl.native import column_default, column_type
from gatekeeper.model.tables import Dialect
from gatekeeper.model.type_text import parse_type


@pytest.mark.parametrize(
    ("dialect", "canonical", "spellings"),
    [
        ("mysql", "int8", ["tinyint(1)", "BOOLEAN", "bool"]),
        ("mysql", "uint32", ["int unsigned", "INTEGER(10) UNSIGNED", "INT UNSIGNED(10)"]),
        ("mysql", "int64", ["bigint", "INT8"]),
        ("mysql", "decimal(10,0)", ["decimal(10,0)", "DECIMAL", "numeric(10)"]),
        ("mysql", "float64", ["double", "REAL", "float(25)"]),
        ("mysql", "string(9)", ["varchar(9)", "VARCHAR BINARY(9)", "national char varying(9)"]),
        ("mysql", "bytes(9)", ["varbinary(9)", "varchar(9) character set binary"]),
        ("mysql", "string(65535)", ["text", "TEXT(100)"]),
        ("mysql", "timestamptz(0)", ["timestamp", "TIMESTAMP(0)"]),
        ("mysql", "enum('a','it''s')", ["enum('a','it''s')", 'ENUM("a ", "it\'s")']),
        ("mysql", "enum(?)", ["enum"]),
        ("mysql", "opaque('vector(3)')", ["vector(3)", "VECTOR( 3 )"]),
        ("mariadb", "string", ["longtext", "JSON"]),
        ("postgres", "int32", ["integer", "INT", "pg_catalog.int4", "serial"]),
        ("postgres", "decimal", ["numeric", "DECIMAL"]),
        ("postgres", "string(1)", ["character(1)", "char", "bpchar(1)"]),
        ("postgres", "timestamptz(6)", ["timestamp with time zone", "timestamptz"]),
        ("postgres", "list<int64?>", ["bigint[]", "_int8", "int8[3][]", "bigint ARRAY"]),
        ("postgres", "opaque('mood')", ["mood", "public.MOOD"]),
        ("postgres", "opaque('no (type')", ["no (type", "NO  (type"]),
        ("sqlserver", "uint8", ["tinyint", "[tinyint]", "tinyint identity"]),
        ("sqlserver", "decimal(18,0)", ["decimal(18,0)", "numeric", "numeric() identity"]),
        ("sqlserver", "string", ["nvarchar(max)", "[nvarchar](MAX)", "nvarchar(-1)"]),
        ("sqlserver", "bytes(8)", ["rowversion", "timestamp"]),
        ("sqlserver", "timestamptz(7)", ["datetimeoffset(7)", "datetimeoffset"]),
    ],
)
def test_every_spelling_gives_the_first(dialect, canonical, spellings):
    for text in spellings:
        assert column_type(Dialect(dialect), text) == (parse_type(canonical), spellings[0])


@pytest.mark.parametrize(
    ("dialect", "type_", "expected", "spellings"),
    [
        ("mysql", "decimal(8,2)", "1.50", ["1.5", "'1.50'", "1.499"]),
        ("mysql", "int8", "1", ["TRUE", "'1'", "b'1'"]),
        ("mysql", "string(9)", "In Use", ["In Use", "'In Use'", "_utf8mb4\\'In Use\\'"]),
        ("mysql", "string(9)", "true", ["true"]),
        ("mysql", "string(9)", None, ["NULL", None]),
        ("mysql", "timestamp(3)", "CURRENT_TIMESTAMP(3)", ["now(3)", "current_timestamp(3)"]),
        ("mysql", "timestamp(0)", "2020-01-02 00:00:00", ["2020-01-02 00:00:00", "'2020-1-2'"]),
        ("mysql", "int32", "1 + 2", ["(1+2)", "((1 + 2))"]),
        ("postgres", "string", "it's", ["'it''s'::text", "$$it's$$", "('it''s'::text)::varchar"]),
        ("postgres", "decimal(8,2)", "-1.5", ["-1.50", "'-1.5'::numeric"]),
        ("postgres", "boolean", "false", ["FALSE", "'f'"]),
        ("postgres", "interval", "01:30:00", ["'90 minutes'", "'01:30:00'::interval"]),
        ("postgres", "int32", "nextval('s'::regclass)", ["nextval('public.s')"]),
        ("postgres", "string", None, ["NULL::text"]),
        ("sqlserver", "boolean", "true", ["((1))", "1", "'TRUE'"]),
        ("sqlserver", "timestamp(3)", "getdate()", ["(getdate())", "CURRENT_TIMESTAMP"]),
        ("sqlserver", "string", "x", ["(N'x')"]),
    ],
)
def test_every_spelling_of_a_default_gives_one_text(dialect, type_, expected, spellings):
    for raw in spellings:
        assert column_default(Dialect(dialect), raw, parse_type(type_)) == expected


def test_a_default_known_to_be_a_literal_is_never_read_as_sql():
    for raw in ("NULL", "(none)", "'x'"):
        assert column_default(Dialect.MYSQL, raw, parse_type("string"), literal=True) == raw
