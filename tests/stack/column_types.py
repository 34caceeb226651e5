"""Every type of each database in every spelling, in families whose members are neighbours."""

from dataclasses import dataclass
from itertools import pairwise, permutations


@dataclass(frozen=True)
class Family:
    value: str
    """A literal that suits every member."""
    kinds: tuple[str, ...]
    """Each is altered to each of the others."""
    spellings: tuple[str, ...] = ()
    """Each is altered to the first kind and to the spelling after it, and back."""

    @property
    def members(self) -> tuple[str, ...]:
        return (*self.kinds, *self.spellings)

    @property
    def alterations(self) -> list[tuple[str, str]]:
        near = [*((self.kinds[0], each) for each in self.spellings), *pairwise(self.spellings)]
        return [*permutations(self.kinds, 2), *near, *((new, old) for old, new in near)]


def family(value: str, kinds: str, spellings: str = "") -> Family:
    def listed(text):
        return tuple(filter(None, map(str.strip, text.split("|"))))

    return Family(value, listed(kinds), listed(spellings))


_BOTH_MYSQLS = {
    "small": family(
        "1",
        "tinyint(1) | bool | tinyint | tinyint unsigned | smallint | bit | bit(2) | int | float",
        "boolean | int1 | tinyint(4) | tinyint(1) unsigned | tinyint zerofill | tinyint signed"
        "| int2 | smallint unsigned | bit(1) | bit(64) | decimal(1)",
    ),
    "whole": family(
        "7",
        "int | mediumint | int unsigned | bigint | bigint unsigned | decimal(20) | double",
        "integer | int4 | int(11) | int(5) zerofill | integer unsigned | int signed | int3"
        "| middleint | mediumint unsigned | int8 | bigint(20) zerofill | int8 unsigned"
        "| int4 unsigned | int3 unsigned | int2 unsigned | int1 unsigned",
    ),
    "floating": family(
        "1.1",
        "double | real | float | float(7,2) | double(9,3) | decimal(9,3)",
        "double precision | float8 | float4 | float(10) | float(23) | float(24) | float(25)"
        "| float(53) | real(7,2) | real unsigned | float unsigned | double unsigned"
        "| double precision(9,3) | float zerofill",
    ),
    "exact": family(
        "1.5",
        "decimal(10,2) | decimal(12,2) | decimal(12,4) | decimal | varchar(20)",
        "dec(10,2) | numeric(10,2) | fixed(10,2) | numeric | dec | fixed | numeric(5)"
        "| decimal(10,2) unsigned | decimal(10,2) zerofill | decimal(65,30)",
    ),
    "moment": family(
        "'2021-03-04 05:06:07.891'",
        "datetime | datetime(3) | datetime(4) | datetime(6) | timestamp | timestamp(6) | date",
        "datetime(0) | datetime(1) | timestamp(0) | timestamp(3) | varchar(30)",
    ),
    "clock": family("'05:06:07.891'", "time | time(3) | time(6)", "time(0) | time(4)"),
    "years": family("2021", "year | smallint | int", "year(4)"),
    "words": family(
        "'a'",
        "varchar(9) | char(9) | text | varbinary(9) | binary(9) | blob | enum('a','b')",
        "char | character(9) | character varying(9) | char varying(9) | nchar(9) | nvarchar(9)"
        "| national char(9) | national varchar(9) | nchar varchar(9) | varchar(9) binary"
        "| national character varying(9) | char(9) binary | varchar(9) character set latin1"
        "| varchar(9) character set binary | char(9) character set binary"
        "| text character set binary | tinytext | mediumtext | longtext | text(10) | long"
        "| long varchar | binary | tinyblob | mediumblob | longblob | blob(10) | long varbinary",
    ),
    "choices": family(
        "'a'",
        "enum('a','b') | enum('b','a') | enum('a','b','c') | set('a','b') | set('a')",
        "enum('a','b,c') | enum('a','it''s') | enum('a','b ') | enum('a','') | enum('a','b\\\\c')"
        "| enum('a','b') character set binary",
    ),
    "documents": family("'[1,  2]'", "json | longtext | text | longblob"),
    "points": family("POINT(1, 2)", "geometry | point"),
    "shapes": family(
        "NULL",
        "geometry",
        "linestring | polygon | multipoint | multilinestring | multipolygon | geometrycollection",
    ),
}
_MYSQL = {
    "collections": family("NULL", "geometrycollection | geomcollection"),
    "charsets": family("'a'", "char(9) | char(9) ascii"),
}
_MARIADB = {"tokens": family("'123e4567-e89b-12d3-a456-426655440000'", "uuid | char(36)")}
"""MariaDB's connector cannot parse a table with an INET4, an INET6 or a CHAR(9) ASCII."""

POSTGRES_TYPES = """
    CREATE EXTENSION citext; CREATE EXTENSION hstore; CREATE EXTENSION ltree;
    CREATE EXTENSION isn; CREATE EXTENSION cube;
    CREATE TYPE mood AS ENUM ('a', 'b'); CREATE TYPE temper AS ENUM ('b', 'a');
    CREATE TYPE pair AS (x int, y text); CREATE TYPE floatrange AS RANGE (subtype = float8);
    CREATE DOMAIN zip AS varchar(9); CREATE DOMAIN postcode AS zip; CREATE DOMAIN tally AS int;
    CREATE DOMAIN price AS numeric(10,2); CREATE DOMAIN tick AS timestamp(3);
    CREATE DOMAIN feeling AS mood; CREATE DOMAIN tallies AS int[]; CREATE DOMAIN flag AS bit(1)"""
_POSTGRES = {
    "whole": family(
        "'1'",
        "int | smallint | bigint | oid | numeric(19) | real | float8 | boolean",
        "integer | int4 | int2 | int8 | bool | tally | xid | xid8 | cid",
    ),
    "bits": family("'1'", "bit | bit(2) | varbit | varbit(1) | varbit(9)", "bit varying(9) | flag"),
    "floating": family(
        "'1.1'",
        "double precision | real | numeric",
        "float | float4 | float8 | float(24) | float(25)",
    ),
    "exact": family(
        "'1.5'",
        "numeric(10,2) | numeric(12,2) | numeric(12,4) | numeric | money | text",
        "decimal(10,2) | dec(10,2) | decimal | numeric(5) | numeric(5,-2) | numeric(19,2) | price",
    ),
    "moment": family(
        "'2021-03-04 05:06:07.891'",
        "timestamp | timestamp(0) | timestamp(3) | timestamp(4) | timestamptz | date",
        "timestamp without time zone | timestamp with time zone | timestamptz(0)"
        "| timestamp(3) with time zone | timestamp(6) | tick",
    ),
    "clock": family(
        "'05:06:07.891'",
        "time | time(0) | time(3) | time(4) | timetz | interval",
        "time without time zone | time with time zone | timetz(3) | interval(0)"
        "| interval day to second | interval hour",
    ),
    "words": family(
        "'a'",
        "text | varchar(9) | char(9) | citext | bytea | mood | temper | ltree | name",
        'varchar | character varying(9) | character(9) | char | bpchar | "char" | nchar(9) | zip'
        "| postcode | feeling | tsvector | tsquery | lquery",
    ),
    "documents": family("'[1,  2]'", "json | jsonb | text | xml"),
    "maps": family("'a=>1'", "hstore | text"),
    "tokens": family("'123e4567-e89b-12d3-a456-426655440000'", "uuid | text"),
    "addresses": family("'10.0.0.1'", "inet | cidr | text"),
    "hardware": family("'08:00:2b:01:02:03'", "macaddr | macaddr8 | text"),
    "ranges": family("'[1,3)'", "int4range | int8range | numrange | floatrange | text"),
    "periods": family("'[2021-03-04,2021-03-05)'", "daterange | tsrange | tstzrange"),
    "multiranges": family(
        "'{}'",
        "int4multirange",
        "int8multirange | nummultirange | datemultirange | tsmultirange | tstzmultirange",
    ),
    "points": family("'(1,2)'", "point | pair | tid | cube | text"),
    "shapes": family("'((1,2),(3,4))'", "box | lseg | line | path | polygon"),
    "others": family(
        "NULL",
        "text",
        "circle | pg_lsn | jsonpath | pg_snapshot | txid_snapshot | isbn | regclass | regtype"
        "| refcursor",
    ),
    "numbers": family(
        "'{1}'",
        "int[] | smallint[] | bigint[] | numeric(10,2)[] | numeric[] | real[] | text[] | bool[]",
        "int array | int[3] | _int4 | float8[] | oid[] | money[] | tally[] | tallies | price[]"
        "| bit[] | varbit[] | json[] | jsonb[] | xml[] | bytea[] | varchar(9)[] | char(9)[]"
        "| citext[] | ltree[] | name[] | zip[]",
    ),
    "moments": family(
        "'{2021-03-04 05:06:07.891}'",
        "timestamp[] | timestamp(3)[] | timestamptz[] | date[] | time[] | time(3)[] | timetz[]",
    ),
    "lists": family(
        "'{}'",
        "text[] | mood[] | temper[]",
        "uuid[] | inet[] | cidr[] | macaddr[] | macaddr8[] | interval[] | hstore[] | pair[]"
        "| point[] | int4range[] | numrange[] | daterange[] | tstzrange[] | tsvector[]",
    ),
}

FAMILIES = {
    "mysql": _BOTH_MYSQLS | _MYSQL,
    "mariadb": _BOTH_MYSQLS | _MARIADB,
    "postgres": _POSTGRES,
}
COUNTERS = {
    "mysql": ("serial",),
    "mariadb": ("serial",),
    "postgres": ("smallserial", "serial2", "serial", "serial4", "bigserial", "serial8"),
}
"""Spellings that bring their own values, and that no column can be altered to."""
