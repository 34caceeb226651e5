"""Guarded scripts, for the fold and for the real servers, which say what each comes to.

Each condition guards a column of its own, so one script asks them all.
"""

POSTGRES_SETUP = """
    CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE DOMAIN code AS varchar(9); CREATE SCHEMA app;
    CREATE TABLE app.t (elsewhere int, second bigint DEFAULT 0, PRIMARY KEY (elsewhere, second));
    CREATE TABLE t (id int PRIMARY KEY, title varchar(40) NOT NULL DEFAULT 'x', body text,
        total numeric(10,2), at timestamptz(3), m mood, tags text[], c code,
        CONSTRAINT positive CHECK (total > 0));
    CREATE INDEX by_title ON t (title);
    CREATE TABLE parted (d int) PARTITION BY LIST (d);"""
MYSQL_SETUP = """
    CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, title varchar(40) NOT NULL DEFAULT 'x',
        body text, total decimal(10,2), at datetime(3), n int unsigned DEFAULT 7,
        KEY by_title (title));"""


def _column(name, test, schema):
    return f"""EXISTS (SELECT 1 FROM information_schema.columns WHERE table_schema = {schema}
        AND table_name = 't' AND column_name = '{name}' AND {test})"""


_OF_COLUMNS = [
    ("title", "character_maximum_length = 40"),
    ("title", "character_maximum_length BETWEEN 41 AND 200"),
    ("title", "is_nullable = 'NO' AND column_default IS NOT NULL"),
    ("body", "character_maximum_length IS NULL"),
    ("body", "NOT data_type = 'text'"),
    ("body", "data_type = 'TEXT'"),
    ("body", "upper(data_type) IN ('TEXT', 'JSON')"),
    ("total", "numeric_precision >= 10 AND numeric_scale <> 4"),
    ("at", "datetime_precision < 6 OR data_type LIKE 'date%'"),
    ("TITLE", "1 = 1"),
    ("absent", "1 = 1"),
]
_ATTRIBUTE = "FROM pg_attribute WHERE attrelid = 't'::regclass"

POSTGRES_CONDITIONS = [
    *(_column(*each, "current_schema()") for each in _OF_COLUMNS),
    _column("m", "data_type = 'USER-DEFINED' AND udt_name = 'mood'", "'public'"),
    _column("tags", "data_type = 'ARRAY' AND udt_name = '_text'", "'public'"),
    _column("at", "data_type = 'timestamp with time zone'", "'public'"),
    _column("elsewhere", "udt_name = 'int4'", "'app'"),
    _column("elsewhere", "true", "'public'"),
    "(SELECT count(*) FROM information_schema.columns WHERE table_name = 't') = 10",
    f"(SELECT format_type(atttypid, atttypmod) {_ATTRIBUTE} AND attname = 'total')"
    " = 'numeric(10,2)'",
    f"(SELECT atttypmod - 4 {_ATTRIBUTE} AND attname = 'title') < 200",
    f"(SELECT attnotnull {_ATTRIBUTE} AND attname = 'body')",
    f"(SELECT atttypid {_ATTRIBUTE} AND attname = 'id') = 'int4'::regtype",
    f"(SELECT count(*) {_ATTRIBUTE} AND attnum > 0 AND NOT attisdropped) = 8",
    """EXISTS (SELECT FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid
        JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_type y ON y.oid = a.atttypid
        WHERE n.nspname = 'public' AND c.relname = 't' AND a.attname = 'title'
        AND y.typname = 'varchar')""",
    """EXISTS (SELECT FROM pg_enum e JOIN pg_type y ON e.enumtypid = y.oid
        WHERE y.typname = 'mood' AND e.enumlabel = 'glad')""",
    "EXISTS (SELECT FROM pg_class WHERE relname = 'parted' AND relkind = 'r')",
    "EXISTS (SELECT FROM pg_constraint WHERE conrelid = 't'::regclass AND contype = 'p')",
    "EXISTS (SELECT FROM pg_constraint WHERE conname = 'positive')",
    """(SELECT string_agg(attname, ',' ORDER BY attnum DESC) FROM pg_index JOIN pg_attribute
        ON attrelid = indrelid AND attnum = ANY (indkey)
        WHERE indrelid = 'app.t'::regclass AND indisprimary) = 'second,elsewhere'""",
    _column("second", "column_default::bigint = 0", "'app'"),
    """EXISTS (SELECT FROM information_schema.table_constraints WHERE table_name = 'parted'
        AND constraint_type = 'PRIMARY KEY' AND table_catalog = (SELECT current_database()))""",
]
POSTGRES_UNDECIDED = [
    "EXISTS (SELECT FROM t)",
    "to_regclass('by_title') IS NULL",
    "EXISTS (SELECT FROM pg_indexes WHERE indexname = 'by_title')",
    "EXISTS (SELECT FROM pg_constraint WHERE conrelid = 't'::regclass AND contype = 'f')",
    "EXISTS (SELECT FROM pg_type WHERE typname = 'hstore')",
    "current_setting('server_version_num')::int > 120000",
    _column("c", "data_type = 'character varying'", "'public'"),
    _column("body", "ordinal_position = 3", "'public'"),
    _column("title", "column_default = 'x'", "'public'"),
]
MYSQL_CONDITIONS = [
    *(_column(*each, "DATABASE()") for each in _OF_COLUMNS),
    _column("title", "column_type != 'varchar(64)' AND ordinal_position = 2", "SCHEMA()"),
    _column("id", "extra = 'auto_increment' AND column_key = 'PRI'", "DATABASE()"),
    _column("n", "column_type LIKE '%unsigned' AND column_default = 7", "(SELECT DATABASE())"),
    _column("body", "character_maximum_length = 65535 AND is_nullable = 'yes'", "DATABASE()"),
    """(SELECT COUNT(*) FROM information_schema.statistics WHERE table_schema = DATABASE()
        AND table_name = 't' AND index_name = 'PRIMARY') > 1""",
    """(SELECT GROUP_CONCAT(column_name ORDER BY ordinal_position DESC SEPARATOR '/')
        FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 't'
        AND is_nullable = 'NO') = 'title/id'""",
    """EXISTS (SELECT 1 FROM information_schema.statistics WHERE table_schema = DATABASE()
        AND table_name = 't' AND column_name = 'absent')""",
    """(SELECT COUNT(1) FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE()
        AND TABLE_NAME = 'gone')""",
]
MYSQL_UNDECIDED = [
    "(SELECT COUNT(*) FROM t) = 0",
    "@@version LIKE '8%'",
    """EXISTS (SELECT 1 FROM information_schema.statistics WHERE table_schema = DATABASE()
        AND table_name = 't' AND index_name = 'by_title')""",
    _column("title", "collation_name = 'utf8mb4_bin'", "DATABASE()"),
    _column("title", "1 = 1", "'some_database'"),
]


def asking(dialect, conditions):
    """A script that gives the table `answers` a column for each condition that holds."""
    tests = "".join(
        f"IF {condition} THEN ALTER TABLE answers ADD yes_{n} int; END IF;\n"
        for n, condition in enumerate(conditions)
    )
    return "CREATE TABLE answers (id int);" + block(dialect, tests)


def block(dialect, body, declarations=""):
    if dialect == "postgres":
        return f"DO $$ DECLARE {declarations} BEGIN {body} END $$;"
    return f"""DROP PROCEDURE IF EXISTS step;
        CREATE PROCEDURE step() BEGIN {declarations} {body} END;
        CALL step(); DROP PROCEDURE step;"""


def entity_framework(dialect, *migrations):
    """An idempotent script. Each migration is a list of statements."""
    history, column = "__EFMigrationsHistory", "MigrationId"
    if dialect == "postgres":
        history, column = f'"{history}"', f'"{column}"'
    script = f"CREATE TABLE IF NOT EXISTS {history} ({column} varchar(150) PRIMARY KEY);\n"
    for n, statements in enumerate(migrations):
        absent = f"NOT EXISTS(SELECT 1 FROM {history} WHERE {column} = 'm{n}')"
        for statement in (*statements, f"INSERT INTO {history} ({column}) VALUES ('m{n}')"):
            script += block(dialect, f"IF {absent} THEN {statement}; END IF;") + "\n"
    return script


KITES = [
    ["CREATE TABLE kites (id int PRIMARY KEY, tail int)", "CREATE TABLE strings (id int)"],
    ["ALTER TABLE kites RENAME COLUMN tail TO tails", "DROP TABLE strings"],
    ["ALTER TABLE kites ADD span int"],
]
_ANYWHERE = [
    """CREATE TABLE picked AS SELECT a.id, b.title AS name, count(*) AS n, max(a.total) best
        FROM t a JOIN t b ON a.id = b.id GROUP BY a.id, b.title;
    CREATE TABLE outer_ AS SELECT a.id, b.title FROM t a LEFT JOIN t b ON a.id = b.id + 1;
    CREATE TABLE both_ AS SELECT id, title FROM t UNION SELECT 1, body FROM t;
    CREATE TABLE inner_ AS SELECT d.* FROM (SELECT body, id + 1 AS next FROM t) d;
    CREATE TABLE named AS WITH w AS (SELECT body FROM t) SELECT * FROM w;
    CREATE TABLE bare AS SELECT count(*), max(id) FROM t;"""
]

_DROPS = """CREATE FUNCTION f() RETURNS int LANGUAGE plpgsql
    AS $$ BEGIN ALTER TABLE t DROP IF EXISTS body; RETURN 1; END $$;"""
_WITH_A_LOG = f"CREATE TABLE log (n int); INSERT INTO log VALUES (0); {_DROPS}"
_TRIED = "DO $$ BEGIN {}; EXCEPTION WHEN {} THEN ALTER TABLE t DROP body; END $$"
_IF_SET = """SET @s = IF(@n = 1, 'ALTER TABLE t DROP body', 'DO 0');
    PREPARE s FROM @s; EXECUTE s"""
UNFORESEEN = [
    *(
        ("postgres", _WITH_A_LOG + statement)
        for statement in (
            "INSERT INTO log (n) VALUES (2), (public.f())",
            "UPDATE log SET n = f()",
            "DO $$ BEGIN DELETE FROM log WHERE n IN (f()); END $$",
            "CREATE TEMP TABLE r AS SELECT f()",
            "VALUES (f())",
        )
    ),
    (
        "postgres",
        "CREATE FUNCTION w() RETURNS int LANGUAGE plpgsql AS $$ BEGIN RETURN f() + 1; END $$;"
        f"{_DROPS} SELECT w()",
    ),
    ("postgres", _TRIED.format("PERFORM gone FROM t", "undefined_column")),
    ("postgres", _TRIED.format("ALTER TABLE t ADD v no_such_type", "others")),
    ("postgres", _TRIED.format("ALTER TABLE t ADD v int DEFAULT gone()", "undefined_function")),
    ("postgres", _TRIED.format("ALTER TABLE t ADD v int REFERENCES gone", "undefined_table")),
    ("postgres", _TRIED.format("CREATE INDEX by_title ON t (title)", "duplicate_table")),
    ("mysql", f"SET @n = 0; INSERT INTO t (n) VALUES (@n := 1); {_IF_SET}"),
    ("mysql", f"SET @n = 0; DO @n := 1; {_IF_SET}"),
]
"""Each drops `t.body` on the server, in a way that the catalog cannot be sure of."""

POSTGRES_SCRIPTS = [
    *_ANYWHERE,
    f"""{_DROPS} ALTER FUNCTION f RENAME TO g;
    CREATE FUNCTION w() RETURNS int RETURN g(); SELECT w()""",
    f"""{_DROPS} CREATE TABLE f (n int); INSERT INTO f (n) VALUES (1);
    GRANT ALL ON FUNCTION f() TO public""",
    """CREATE TABLE "__EFMigrationsHistory" ("MigrationId" text, "ProductVersion" text);
    INSERT INTO "__EFMigrationsHistory" ("ProductVersion", "MigrationId") SELECT '8.0', 'Init';
    DO $$ BEGIN IF NOT EXISTS (SELECT 1 FROM "__EFMigrationsHistory" WHERE "MigrationId" = 'Init')
    THEN ALTER TABLE t DROP body; END IF; END $$""",
    """ALTER TABLE t ADD CONSTRAINT t_body_not_null CHECK (body IS NOT NULL);
    ALTER TABLE t ALTER body SET NOT NULL; ALTER TABLE t DROP CONSTRAINT t_body_not_null;
    CREATE TABLE part_1 PARTITION OF parted DEFAULT;"""
    + block(
        "postgres",
        """EXECUTE format('ALTER TABLE t ALTER total SET DEFAULT %L', (SELECT count(*) FROM t));
        FOR r IN SELECT c.relname FROM pg_class c JOIN pg_inherits i ON c.oid = i.inhrelid
            WHERE i.inhparent = 'parted'::regclass
        LOOP EXECUTE format('ALTER TABLE %I RENAME TO %I', r.relname, 'old_' || r.relname);
        END LOOP;""",
        "r record;",
    ),
    """CREATE TABLE sums (a, b) AS SELECT sum(id), avg(total), min(title), max(at), id::text,
        'x' AS kind, 1 AS one, row_number() OVER () FROM t GROUP BY id WITH NO DATA;""",
    entity_framework("postgres", *KITES[:2]) + entity_framework("postgres", *KITES),
    """CREATE FUNCTION has(tbl text, col text) RETURNS boolean LANGUAGE sql AS $$
        SELECT EXISTS (SELECT FROM pg_attribute WHERE attrelid = tbl::regclass AND attname = col)
    $$;
    CREATE FUNCTION ensure(tbl regclass, col text, kind text DEFAULT 'int') RETURNS int AS $$
    BEGIN
        IF has(tbl::text, col) THEN RETURN 0; END IF;
        EXECUTE format('ALTER TABLE %s ADD %I %s', tbl, col, kind);
        RETURN 1;
    END $$ LANGUAGE plpgsql;
    SELECT ensure('t', 'body'), ensure('t', 'Two words', kind => 'date');
    SELECT ensure('t', name) FROM unnest(ARRAY['u', 'v']) AS name;
    DO $$ BEGIN RAISE NOTICE '%', ensure('t', 'w'); END $$;
    DROP FUNCTION ensure(regclass, text, text);
    CREATE PROCEDURE once() LANGUAGE sql AS 'ALTER TABLE t DROP u'; CALL once();""",
    block(
        "postgres",
        """FOR r IN SELECT table_name, column_name FROM information_schema.columns
            WHERE table_schema = 'public' AND table_name = 't' AND data_type LIKE 'timestamp%'
            AND column_name <> 'c'
        LOOP EXECUTE format('ALTER TABLE %I ALTER %I TYPE date', r.table_name, r.column_name);
        END LOOP;
        FOREACH s IN ARRAY ARRAY['a', 'b', 'c'] LOOP
            CONTINUE WHEN s = 'b';
            EXECUTE 'ALTER TABLE t ADD ' || quote_ident(s || '1') || ' int';
        END LOOP;
        FOR i IN 1..2 LOOP EXECUTE 'CREATE TABLE shard_' || i || ' (id int)'; END LOOP;
        SELECT count(*) != 0 INTO there FROM pg_tables WHERE tablename = 'shard_2';
        CASE WHEN there THEN DROP TABLE shard_1; ELSE NULL; END CASE;
        PERFORM FROM pg_tables WHERE tablename = 'shard_1';
        IF FOUND THEN DROP TABLE shard_2; END IF;
        SELECT conname INTO s FROM pg_constraint WHERE conrelid = 't'::regclass AND contype = 'p';
        EXECUTE 'ALTER TABLE t DROP CONSTRAINT ' || s;""",
        "r record; s text; there boolean := false;",
    ),
    block(
        "postgres",
        """FOR s IN SELECT conname FROM pg_constraint
            WHERE conrelid = 't'::regclass AND contype IN ('c', 'f')
        LOOP EXECUTE format('ALTER TABLE t DROP CONSTRAINT %I', s); END LOOP;
        IF EXISTS (SELECT FROM t) THEN RAISE EXCEPTION 'not empty'; END IF;
        IF random() > 0.5 THEN ALTER TABLE t DROP body; ELSE ALTER TABLE t DROP body; END IF;""",
        "s text;",
    ),
    block(
        "postgres",
        """BEGIN ALTER TABLE t ADD a int REFERENCES t; EXCEPTION WHEN others THEN NULL; END;
        BEGIN ALTER TABLE t ADD b int; ALTER TABLE t ADD a int;
            EXCEPTION WHEN others THEN NULL; END;
        BEGIN ALTER TABLE t ALTER title TYPE varchar(80); EXCEPTION WHEN others THEN NULL; END;
        BEGIN ALTER TABLE gone DROP a;
            EXCEPTION WHEN SQLSTATE '42P01' THEN ALTER TABLE t DROP m; END;
        IF EXISTS (SELECT FROM information_schema.columns WHERE table_name = 'gone')
        THEN ALTER TABLE gone DROP a; END IF;""",
    ),
]


def _prepared(condition, statement):
    return f"""SET @s = (SELECT IF({condition}, {statement}, 'SELECT 1'));
        PREPARE s FROM @s; EXECUTE s; DEALLOCATE PREPARE s;"""


_COLUMNS = "FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 't'"
MYSQL_SCRIPTS = [
    *_ANYWHERE,
    f"SET @n = 0; CREATE PROCEDURE mark() SET @n = 1; CALL mark(); {_IF_SET}",
    entity_framework("mysql", *KITES[:2]) + entity_framework("mysql", *KITES),
    f"SET @db = DATABASE(), @name = 'body'; SELECT COUNT(*) INTO @n {_COLUMNS};"
    + _prepared("@n = 6", "CONCAT('ALTER TABLE `', @db, '`.t DROP ', @name)")
    + f"SELECT @n := COUNT(*) {_COLUMNS} AND column_name = @name;"
    + _prepared("@n", "'ALTER TABLE t DROP body'"),
    """CREATE FUNCTION has(col varchar(64)) RETURNS int READS SQL DATA RETURN (SELECT COUNT(*)
        FROM information_schema.columns WHERE table_schema = DATABASE() AND column_name = col);
    CREATE PROCEDURE ensure(IN tbl varchar(64), col varchar(64), kind text, OUT added int)
    this: BEGIN
        SET added = 0;
        IF has(col) THEN LEAVE this; END IF;
        SET @s = CONCAT('ALTER TABLE ', tbl, ' ADD `', col, '` ', kind), added = 1;
        PREPARE s FROM @s; EXECUTE s;
    END this;
    CALL ensure('t', 'body', 'int', @a); CALL ensure('t', 'u', 'char(2) DEFAULT ''a''', @b);"""
    + _prepared("@a < @b", "'ALTER TABLE t DROP n'"),
    block(
        "mysql",
        """OPEN names;
        each_: LOOP
            FETCH names INTO name;
            IF done THEN LEAVE each_; END IF;
            SET @s = CONCAT('ALTER TABLE t MODIFY ', name, ' char(9)');
            PREPARE s FROM @s; EXECUTE s;
        END LOOP;
        WHILE i < 2 DO
            SET i = i + 1, @s = CONCAT('CREATE TABLE shard_', i, ' (id int)');
            PREPARE s FROM @s; EXECUTE s;
        END WHILE;
        REPEAT SET i = i * 2; UNTIL i > 9 END REPEAT;
        CASE i WHEN 8 THEN DROP TABLE shard_1; WHEN 16 THEN DROP TABLE shard_2; END CASE;""",
        f"""DECLARE done, i int DEFAULT 0; DECLARE name varchar(64);
        DECLARE names CURSOR FOR SELECT column_name {_COLUMNS} AND data_type IN ('text', 'varchar');
        DECLARE CONTINUE HANDLER FOR NOT FOUND SET done = 1;""",
    ),
    block(
        "mysql",
        "ALTER TABLE t ADD body int; ALTER TABLE t DROP absent; ALTER TABLE t ADD a int;",
        "DECLARE CONTINUE HANDLER FOR SQLEXCEPTION BEGIN END;",
    )
    + block(
        "mysql",
        "ALTER TABLE t ADD b int; ALTER TABLE t ADD a int; ALTER TABLE t ADD c int;",
        "DECLARE EXIT HANDLER FOR 1060 ALTER TABLE t ADD d int;",
    ),
]
