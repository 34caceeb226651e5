"""Migrations that bear on what PostgreSQL's stream carries. The stack checks each on a server."""

from typing import NamedTuple

from gatekeeper.model.events import IdentityChanged, Unpublished

TABLES = """
CREATE SCHEMA app;
CREATE TABLE t (id int PRIMARY KEY, code text NOT NULL, note text);
CREATE TABLE u (id int PRIMARY KEY);
CREATE TABLE app.v (id int PRIMARY KEY);
"""
INDEX = "CREATE UNIQUE INDEX i ON t (code)"
USING = "ALTER TABLE t REPLICA IDENTITY USING INDEX"
BY_INDEX = f"{INDEX}; {USING} i"
FULL = "ALTER TABLE t REPLICA IDENTITY FULL"
FOR = "CREATE PUBLICATION p FOR"
P = "ALTER PUBLICATION p"
LOST = "t: index(code) > nothing"


class Case(NamedTuple):
    before: str
    change: str
    told: str = ""


CASES = [
    Case("", FULL, "t: default(id) > full"),
    Case(FULL, FULL),
    Case(FULL, "ALTER TABLE ONLY t REPLICA IDENTITY DEFAULT", "t: full > default(id)"),
    Case("", "ALTER TABLE t ADD n int, REPLICA IDENTITY NOTHING", "t: default(id) > nothing"),
    Case("", BY_INDEX, "t: default(id) > index(code)"),
    Case("", "ALTER TABLE t DROP CONSTRAINT t_pkey"),
    Case(
        "",
        "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id) INITIALLY DEFERRED",
        "t: default(id) > nothing",
    ),
    Case(
        "CREATE TABLE n (id int PRIMARY KEY DEFERRABLE)",
        "ALTER TABLE n REPLICA IDENTITY FULL",
        "n: nothing > full",
    ),
    Case(INDEX, "DROP INDEX i"),
    Case(BY_INDEX, "DROP INDEX CONCURRENTLY IF EXISTS public.i", LOST),
    Case(BY_INDEX, "CREATE INDEX i ON app.v (id); DROP INDEX app.i"),
    Case(BY_INDEX, "SET search_path TO app, public; DROP INDEX i", LOST),
    Case(BY_INDEX, f"DROP INDEX i; {INDEX}", LOST),
    Case(BY_INDEX, f"BEGIN; DROP INDEX i; {BY_INDEX}; COMMIT"),
    Case(BY_INDEX, "BEGIN; DROP INDEX i; ROLLBACK"),
    Case(BY_INDEX, f"CREATE UNIQUE INDEX j ON t (code); {USING} j; DROP INDEX i"),
    Case(BY_INDEX, "ALTER INDEX i RENAME TO j; DROP INDEX IF EXISTS i"),
    Case(BY_INDEX, "ALTER INDEX i RENAME TO j; DROP INDEX j", LOST),
    Case(BY_INDEX, "ALTER TABLE t RENAME code TO c; ALTER TABLE t ALTER c TYPE varchar"),
    Case(BY_INDEX, "ALTER TABLE t DROP code", LOST),
    Case(BY_INDEX, "ALTER TABLE t DROP note"),
    Case(f"{INDEX} INCLUDE (note); {USING} i", "ALTER TABLE t DROP note", LOST),
    Case(
        BY_INDEX, "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD CONSTRAINT k PRIMARY KEY USING INDEX i"
    ),
    Case(
        f"{BY_INDEX}; ALTER TABLE t ADD CONSTRAINT c UNIQUE USING INDEX i",
        "ALTER TABLE t DROP CONSTRAINT c",
        LOST,
    ),
    Case(
        f"ALTER TABLE t ADD UNIQUE (code); {USING} t_code_key",
        "ALTER TABLE t RENAME CONSTRAINT t_code_key TO c; ALTER TABLE t DROP CONSTRAINT c",
        LOST,
    ),
    Case(f"CREATE UNIQUE INDEX ON t (code); {USING} t_code_idx", "DROP INDEX t_code_idx", LOST),
    Case(f"{USING} t_pkey", "ALTER TABLE t DROP CONSTRAINT t_pkey", "t: index(id) > nothing"),
    Case(
        f"{FULL}; {FOR} TABLE t",
        """BEGIN; CREATE TABLE n (LIKE t INCLUDING ALL); ALTER TABLE t RENAME TO old;
        ALTER TABLE n RENAME TO t; COMMIT""",
        "t: full > default(id); t: leaves",
    ),
    Case("", "CREATE TABLE n (id int); ALTER TABLE n REPLICA IDENTITY NOTHING, SET UNLOGGED"),
    Case(f"{FOR} ALL TABLES", "ALTER TABLE t SET UNLOGGED", "t: leaves"),
    Case("ALTER TABLE t SET UNLOGGED", "ALTER TABLE t SET UNLOGGED"),
    Case(f"{FOR} TABLE t, u", f"{P} DROP TABLE ONLY u", "u: leaves"),
    Case(f"{FOR} TABLE t, u", f"{P} SET TABLE t, app.v", "u: leaves"),
    Case(f"{FOR} TABLE t", f"{P} ADD TABLE u (id) WHERE (id > 0); {P} OWNER TO CURRENT_USER"),
    Case(f"{FOR} TABLE t", f"{P} SET TABLE t (id, code)", "t: leaves note"),
    Case(f"{FOR} TABLE t (id, code)", f"{P} SET TABLE t"),
    Case(f"{FOR} TABLE t (id, code)", f"ALTER TABLE t RENAME code TO c; {P} SET TABLE t (c, id)"),
    Case(f"{FOR} TABLE t (id, code)", "ALTER TABLE t DROP note, ADD n int"),
    Case(f"{FOR} TABLE t (id, code)", "ALTER TABLE t DROP code CASCADE", "t: leaves"),
    Case(f"{FOR} TABLE t WHERE (note <> '')", "ALTER TABLE t DROP note CASCADE", "t: leaves"),
    Case(f"{FOR} TABLE t", f"{P} SET TABLE t WHERE (note <> 'hunter2')", "t: leaves"),
    Case(f"{FOR} TABLE t WHERE (id > 1)", f"{P} SET TABLE t WHERE ((id>1)), u"),
    Case(f"{FOR} TABLE t WHERE (id > 1)", f"{P} SET TABLE t"),
    Case(f"{FOR} TABLE t", f"{P} SET (publish = 'insert, update')", "t: leaves"),
    Case(f"{FOR} TABLE t WITH (publish = insert)", f"{P} SET (publish = 'insert,delete')"),
    Case(f"{FOR} TABLE t", f"{P} SET (publish_via_partition_root)"),
    Case(f"{FOR} ALL TABLES", "DROP PUBLICATION p", "t: leaves; u: leaves; v: leaves"),
    Case(f"{FOR} TABLE u", f"{P} RENAME TO q", "u: leaves"),
    Case(f"{FOR} TABLE t", "CREATE PUBLICATION q; DROP PUBLICATION IF EXISTS q, r"),
    Case(f"{FOR} TABLES IN SCHEMA app, public", f"{P} DROP TABLES IN SCHEMA app", "v: leaves"),
    Case(f"{FOR} TABLE t, TABLES IN SCHEMA CURRENT_SCHEMA", f"{P} DROP TABLE t"),
    Case(f"{FOR} TABLE t, u", f"{P} SET TABLES IN SCHEMA public"),
    Case(f"{FOR} TABLE t", f"BEGIN; DROP PUBLICATION p; {FOR} TABLE u, t; COMMIT"),
    Case(
        f"{FOR} ALL TABLES",
        f"BEGIN; DROP PUBLICATION p; {FOR} TABLE u, t (id, code); COMMIT",
        "t: leaves note; v: leaves",
    ),
    Case(
        f"CREATE TABLE kid () INHERITS (u); {FOR} TABLE u",
        f"{P} SET TABLE ONLY u",
        "kid: leaves",
    ),
]


def told(events):
    """`t: full > default(id); u: leaves note`."""
    lines = []
    for event in events:
        if isinstance(event, IdentityChanged):
            before, after = (identity(e.kind, e.columns) for e in (event.before, event.after))
            lines.append(line(event.table, f"{before} > {after}"))
        elif isinstance(event, Unpublished):
            lines.append(line(event.table, "leaves", *event.columns))
    return "; ".join(sorted(lines))


def identity(kind, columns):
    return f"{kind}({','.join(columns)})" if columns else kind


def line(table, *words):
    return f"{table.rpartition('.')[2]}: {' '.join(words)}"
