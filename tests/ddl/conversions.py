"""PostgreSQL's ALTERs that may change stored values. The stack checks each on a real server."""

from typing import NamedTuple

TYPES = "CREATE TYPE mood AS ENUM ('low', 'elated'); CREATE TYPE humour AS ENUM ('low', 'elated')"
TYPES += "; CREATE DOMAIN code AS varchar(3)"
COLUMNS = """id int PRIMARY KEY, n int, total numeric(10,2), name varchar(9), tags varchar(9)[],
    m mood, größe int, "Odd, using ""it"" --" int,
    twice int GENERATED ALWAYS AS (id * 2) STORED"""
ROW = "1, 12, 12.34, 'abcdef', '{abcdef}', 'elated', 4, 5"


class Case(NamedTuple):
    actions: str
    rewritten: str | None = None


CASES = [
    Case("ALTER total TYPE numeric(12,4)"),
    Case("ALTER COLUMN total SET DATA TYPE numeric(12,4) USING total::numeric(12,4)"),
    Case('ALTER total TYPE decimal(12,4) USING CAST(("total") AS numeric(12, 4))'),
    Case("ALTER total TYPE numeric(12,4) USING total::numeric"),
    Case("ALTER total TYPE numeric(12,4) USING total::numeric(20,4)"),
    Case("ALTER n TYPE bigint USING n /* , ALTER n TYPE int USING n + 1 */ -- it's\n::int8"),
    Case("ALTER n TYPE bigint, ALTER name SET DEFAULT $q$'; ALTER n TYPE int USING 7$q$"),
    Case("ALTER n TYPE bigint USING int8(n)"),
    Case("ALTER n TYPE double precision USING n::double precision"),
    Case("ALTER n TYPE varchar(20) USING n::varchar(20)"),
    Case("ALTER name TYPE char(12) USING name::character(12)"),
    Case("ALTER name TYPE varchar(7)"),
    Case("ALTER größe TYPE bigint USING größe::bigint"),
    Case("ALTER m TYPE humour USING m::text::public.humour"),
    Case("ALTER m TYPE varchar(6) USING m::varchar(6)"),
    Case("ALTER n SET NOT NULL, ADD luck float DEFAULT random()"),
    Case("ALTER total TYPE numeric(12,4) USING total * 86753", "total"),
    Case("ALTER total TYPE numeric(12,4) USING total::int::numeric(12,4)", "total"),
    Case("ALTER n TYPE int USING coalesce(NULL, 86753), ALTER total TYPE numeric(12,2)", "n"),
    Case("ALTER größe TYPE int USING größe + 1, ALTER n TYPE bigint", "größe"),
    Case("ALTER n TYPE bigint USING id", "n"),
    Case("ALTER n TYPE int USING NULL", "n"),
    Case("DROP m, ALTER name SET DEFAULT E'\\'', ALTER name TYPE text USING 'hunter2'", "name"),
    Case("ALTER name TYPE varchar(3) USING name::varchar(3)", "name"),
    Case("ALTER name TYPE code USING name::code", "name"),
    Case("ALTER tags TYPE varchar(3)[] USING tags::varchar(3)[]", "tags"),
    Case("ALTER m TYPE varchar(3) USING m::varchar(3)", "m"),
    Case('ALTER "Odd, using ""it"" --" TYPE int USING 86753', 'Odd, using "it" --'),
    Case("ALTER twice SET EXPRESSION AS (id * 3)", "twice"),
    Case("DROP n, ADD n int", "n"),
    Case("ADD n int, DROP n", "n"),
]
SECRETS = "86753", "hunter2"
"""The literals above that no message may carry."""
