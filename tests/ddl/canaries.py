"""Scripts with a value, `?`, in each place where no shape needs one, and `#` for such a number.

The lists are model-labelled. Each script runs after its dialect's setup.
"""

from tests.ddl import guarded

WORD, NUMBER = "canary7w", "4111111111117"

SETUPS = {
    "postgres": guarded.POSTGRES_SETUP
    + """CREATE PROCEDURE tenant(name text, secret text) LANGUAGE plpgsql AS $$ BEGIN
    EXECUTE format('CREATE TABLE %I (id int)', name);
    EXECUTE format('CREATE ROLE %I PASSWORD %L', name, secret); END $$;""",
    "mysql": guarded.MYSQL_SETUP
    + """CREATE PROCEDURE tenant(name text, secret text) BEGIN
    SET @s = CONCAT('CREATE TABLE ', name, ' (id int)'); PREPARE s FROM @s; EXECUTE s;
    SET @s = CONCAT('CREATE USER ', name, ' IDENTIFIED BY ', QUOTE(secret));
    PREPARE s FROM @s; EXECUTE s; END;""",
    "sqlserver": """CREATE TABLE t (id int PRIMARY KEY, body text)
    GO
    CREATE PROCEDURE tenant @name sysname, @secret nvarchar(99) AS
    EXEC('CREATE TABLE ' + @name + ' (id int)')
    EXEC('CREATE LOGIN ' + @name + ' WITH PASSWORD = ''' + @secret + '''')""",
}

_ANYWHERE = [
    "-- ?\nALTER TABLE t /* ? */ ADD a int -- ?",
    "ALTER TABLE t ADD a varchar(9) DEFAULT 'kept' CHECK (a <> '?' AND id <> #)",
    "ALTER TABLE t ADD CONSTRAINT c CHECK (body NOT IN ('?', '?'))",
    "INSERT INTO t VALUES (#, '?'); UPDATE t SET body = '?' WHERE id = #; ALTER TABLE t ADD a int",
    "WITH w AS (SELECT '?' AS x, # AS y) INSERT INTO t SELECT y, x FROM w",
    "SELECT * FROM t WHERE body = '?' OR id = #",
    "CREATE VIEW v AS SELECT id FROM t WHERE body = '?'",
    "ALTER TABLE t ADD a int; CRATE USER u PASSWORD '?'",
    "ALTER TABLE t ADD a int SECRET '?'",
    "ALTER TABLE t ADD a int; CREATE USER u PASSWORD '? is never closed",
    "ALTER TABLE t ADD a int; /* ? is never closed",
    "ALTER TABLE t ADD a int; INSERT INTO t VALUES ('O'Brien', '?', 'D'Arcy')",
]

_POSTGRES = [
    "CALL tenant('acme', '?')",
    "ALTER TABLE t ADD a timestamptz DEFAULT '2020-01-01'::timestamp with time zone + '1 day'"
    " CHECK (body <> '?'), ADD b text[] DEFAULT ARRAY['kept', 'too']",
    """CREATE FUNCTION f(a text, b text) RETURNS void AS $$ BEGIN PERFORM g(a, 'int');
    UPDATE t SET body = b; END $$ LANGUAGE 'plpgsql'; CREATE FUNCTION g(text, text) RETURNS void
    AS $$ BEGIN EXECUTE 'ALTER TABLE t ADD ' || $1 || ' ' || $2; END $$ LANGUAGE plpgsql;
    SELECT public.f('a', '?')""",
    "CALL tenant(secret => '?', name => 'acme')",
    "CALL enrol('?', #); SELECT enrol('?'), set_config('app.key', '?', false)",
    "SET app.key = '?'; ALTER SYSTEM SET primary_conninfo = 'password=?'; NOTIFY c, '?'",
    "CREATE SERVER s FOREIGN DATA WRAPPER w OPTIONS (host '?')",
    "CREATE USER MAPPING FOR u SERVER s OPTIONS (user '?', password '?')",
    "CREATE FOREIGN TABLE f (a int OPTIONS (key '?')) SERVER s OPTIONS (password '?')",
    "CREATE SUBSCRIPTION s CONNECTION 'password=?' PUBLICATION p",
    "CREATE PUBLICATION p FOR TABLE t WHERE (body <> '?')",
    "COMMENT ON TABLE t IS '?'; CREATE INDEX i ON t (id) WHERE body = E'\\'?'",
    "CREATE POLICY p ON t USING (body = '?')",
    "ALTER TABLE t ALTER body TYPE bytea USING pgp_sym_encrypt(body, '?'), ADD a int DEFAULT 7",
    "CREATE TABLE p1 PARTITION OF parted FOR VALUES IN (#)",
    "CREATE TABLE c AS SELECT '?' AS a, # AS b FROM t WHERE body = $x$?$x$",
    "COPY t (body) FROM stdin;\n?\n\\.\nALTER TABLE t ADD a int",
    "\\set secret ?\n\\c postgresql://u:?@h/other\nCREATE TABLE n (a int)",
    "SELECT dblink_exec('host=localhost password=? dbname=db', 'ALTER TABLE t ADD a int')",
    "SELECT dblink_exec('postgresql://u:?@localhost/db', 'ALTER ROLE r PASSWORD ''?''')",
    "SELECT dblink_connect('c', 'password=?') FROM pg_database",
    'DO LANGUAGE plpython3u $$ secret = "?" $$',
    """CREATE FUNCTION f() RETURNS int LANGUAGE plpython3u AS $$
    plpy.execute("ALTER TABLE t ADD a int"); return login("?") $$; SELECT f()""",
    """CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN IF NEW.body = '?' THEN NEW.id := #; END IF; RETURN NEW; END $$""",
    "CREATE FUNCTION f(k text DEFAULT '?') RETURNS text RETURN k || '?'",
    """CREATE FUNCTION f() RETURNS void LANGUAGE sql
    AS 'ALTER TABLE t ADD a text DEFAULT ''kept''; UPDATE t SET a = ''?'' /* ? */'; SELECT f()""",
    *(
        f"DO $do$ DECLARE secret text := '?'; s text; BEGIN {body};"
        " ALTER TABLE t ADD z int; END $do$"
        for body in (
            "IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = 'app')"
            " THEN CREATE ROLE app LOGIN PASSWORD '?'; END IF",
            "IF NOT EXISTS (SELECT FROM t WHERE body = '?') THEN INSERT INTO t VALUES (#); END IF",
            "IF secret <> '?' THEN EXECUTE 'ALTER ROLE app PASSWORD ''?'''; END IF",
            "EXECUTE $q$ DO $i$ BEGIN EXECUTE 'ALTER ROLE app PASSWORD ''?'''; END $i$ $q$",
            "EXECUTE format('ALTER ROLE %I PASSWORD %L', 'app', '?')",
            "EXECUTE 'ALTER ROLE app PASSWORD ''' || secret || '?' || ''''",
            "s := 'ALTER ROLE app'; s := s || ' PASSWORD ''?'''; EXECUTE s",
            "EXECUTE format('ALTER TABLE t ADD %I text CHECK (body <> %L) DEFAULT %L',"
            " 'a', secret, 'kept')",
            "IF secret = '' THEN RAISE EXCEPTION 'none'; END IF",
            "IF length(secret) < 8 THEN RAISE NOTICE 'weak'; secret := md5(secret); END IF",
            "IF secret <> '' THEN s := format('ALTER ROLE app PASSWORD %L', secret); EXECUTE s;"
            " END IF; s := 'ALTER TABLE t ADD a int'; EXECUTE s",
            "EXECUTE format('ALTER DATABASE %I SET app.key = %s', 'db', quote_literal(secret))",
            "EXECUTE 'UPDATE t SET body = $1' USING '?'",
            "EXECUTE replace('ALTER ROLE app PASSWORD ''{p}''', '{p}', '?')",
            "UPDATE t SET body = '?'::varchar(20), total = #::numeric(10,2), tags[1] = '?'",
            "RAISE NOTICE '? is %', secret; PERFORM enrol('?', #) -- ?\n",
            "FOREACH s IN ARRAY ARRAY['?'] LOOP INSERT INTO t (body) VALUES (s); END LOOP",
            "FOR i IN 1..100000 LOOP EXIT; END LOOP; CALL tenant('acme', secret)",
        )
    ),
]

_MYSQL = [
    "CALL tenant('acme', '?')",
    "SET @secret = '?', @n = 'acme'; CALL tenant(@n, @secret)",
    "SET @b = 'Use code ? today'; INSERT INTO t (body) VALUES (@b); ALTER TABLE t ADD a int",
    "CREATE TABLE c AS SELECT id FROM t WHERE id IN(#,#)",
    """CREATE PROCEDURE p(name text, secret text) BEGIN
    IF LENGTH(secret) < 8 THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'weak'; END IF;
    SET @s = CONCAT('CREATE TABLE ', name, ' (id int)'); PREPARE s FROM @s; EXECUTE s;
    IF secret IS NOT NULL THEN SET @s = CONCAT('CREATE USER u IDENTIFIED BY ', QUOTE(secret));
    PREPARE s FROM @s; EXECUTE s; END IF; END; CALL p('acme', '?')""",
    "CALL enrol('?', \"?\", #, x'ca')",
    "CREATE TABLE f (a int) ENGINE=FEDERATED DEFAULT CHARSET=utf8 CONNECTION='mysql://u:?@h/d/t'",
    "CREATE TABLE f (a char(4) DEFAULT 'kept' COMMENT '?') COMMENT \"?\" CONNECTION \"?\"",
    "ALTER TABLE t ADD e enum('kept', 'too') DEFAULT 'too' COMMENT '?', PASSWORD = '?' -- ?",
    "/*!50100 CREATE TABLE f (a int) COMMENT '?' */",
    "CREATE TABLE f (a char(9)) PARTITION BY LIST COLUMNS (a) (PARTITION p VALUES IN ('?'))",
    "CREATE TABLE c AS SELECT '?' AS a FROM t WHERE body = '?' OR id = #",
    "CREATE SERVER s FOREIGN DATA WRAPPER mysql OPTIONS (USER '?', PASSWORD '?')",
    "CREATE USER u IDENTIFIED BY '?'; SET PASSWORD FOR u = '?'; SET @key = '?'",
    "CREATE USER u IDENTIFIED WITH plugin AS '?', v IDENTIFIED WITH plugin AS \"?\"",
    "CHANGE REPLICATION SOURCE TO SOURCE_PASSWORD = '?'; START REPLICA PASSWORD = '?'",
    "SET @s = 'CREATE USER u IDENTIFIED BY ''?'''; PREPARE s FROM @s; EXECUTE s",
    """SET @s = IF((SELECT COUNT(*) FROM information_schema.columns WHERE table_name = 't'
        AND column_name = 'a') = 0, 'ALTER TABLE t ADD a int COMMENT ''?''', 'SELECT ''?''');
    PREPARE s FROM @s; EXECUTE s""",
    "PREPARE s FROM 'INSERT INTO t (body) VALUES (\"?\")'; SET @v = '?'; EXECUTE s USING @v",
    "CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW BEGIN IF NEW.body = '?' THEN"
    " SET NEW.n = #; END IF; END",
    "CREATE EVENT e ON SCHEDULE EVERY 1 DAY DO DELETE FROM t WHERE body = '?'",
    """DELIMITER $$
    CREATE PROCEDURE p() COMMENT '?' BEGIN DECLARE secret text DEFAULT '?';
        DECLARE CONTINUE HANDLER FOR SQLSTATE '42S21' SELECT '?';
        ALTER TABLE t ADD body int; ALTER TABLE t ADD a int COMMENT '?';
        UPDATE t SET body = secret, n = #; END$$
    DELIMITER ;
    CALL p()""",
]

_SQLSERVER = [
    "EXEC tenant 'acme', N'?'",
    "DECLARE @b text = 'Update it to ?' INSERT INTO t VALUES (1, @b) ALTER TABLE t ADD a int",
    """DECLARE @p varchar(99) = '?', @s nvarchar(99) = 'ALTER TABLE t ADD a int' EXEC(@s)
    IF @p IS NULL THROW 50000, 'none', 1;
    IF @p <> '' BEGIN SET @s = 'CREATE LOGIN l WITH PASSWORD = ' + QUOTENAME(@p, '''')
    EXEC sp_executesql @s END""",
    "EXEC tenant acme, ? ALTER TABLE t ADD a AS (body + '?')",
    "EXEC dbo.tenant @secret = '?', @name = 'acme'",
    "EXEC sp_addlinkedsrvlogin 's', 'false', NULL, '?', '?' EXEC enrol #",
    "EXEC sp_rename 't.body', 'text', 'COLUMN' EXEC sp_addextendedproperty 'MS_Description', '?'",
    ":setvar secret ?\nALTER TABLE t ADD a int\nGO 2\nPRINT '?'",
    "IF COL_LENGTH('t', 'a') IS NULL BEGIN ALTER TABLE t ADD a int DEFAULT 7"
    " CREATE LOGIN l WITH PASSWORD = '?' END",
    "CREATE DATABASE SCOPED CREDENTIAL c WITH IDENTITY = '?', SECRET = '?'",
    "DECLARE @p varchar(99) = '?' EXEC('ALTER LOGIN l WITH PASSWORD = ''' + @p + '''')",
    "EXEC sp_executesql N'ALTER TABLE t ADD a int; UPDATE t SET body = ''?'', a=@a', N'@a int', #",
    "SELECT '?' AS a INTO c FROM t WHERE body = '?'",
    "CREATE PROCEDURE p AS ALTER TABLE t ADD a int UPDATE t SET body = '?'\nGO\nEXEC p",
]

SETUPS["mariadb"] = SETUPS["mysql"]
_OWN = {"postgres": _POSTGRES, "mysql": _MYSQL, "mariadb": _MYSQL, "sqlserver": _SQLSERVER}
SCRIPTS = {
    dialect: [script.replace("?", WORD).replace("#", NUMBER) for script in (*_ANYWHERE, *own)]
    for dialect, own in _OWN.items()
}
