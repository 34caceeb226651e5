-- Tells the gatekeeper what DDL does to each table and to its stream, through logical decoding.
--
-- Run it as a superuser in every captured database, on PostgreSQL 14 or later, once the connector
-- is running. It is safe to run again. To remove it: DROP SCHEMA gatekeeper CASCADE;

BEGIN;
SET LOCAL standard_conforming_strings = on;

-- An earlier installation must not fire while its functions are being replaced.
DROP EVENT TRIGGER IF EXISTS gatekeeper_start;
DROP EVENT TRIGGER IF EXISTS gatekeeper_ddl;
DROP EVENT TRIGGER IF EXISTS gatekeeper_drop;
DROP EVENT TRIGGER IF EXISTS gatekeeper_rewrite;
SET LOCAL gatekeeper.closing = '';
SET CONSTRAINTS ALL IMMEDIATE;

CREATE SCHEMA IF NOT EXISTS gatekeeper;

-- What was last sent of each table, which tells a change from none and a rename from a drop.
-- It is unlogged, so no publication takes it for data.
CREATE UNLOGGED TABLE IF NOT EXISTS gatekeeper.announced (
    relation oid PRIMARY KEY,
    description jsonb NOT NULL
);
-- Set for a detached partition until its columns change. To rename or drop it is routine.
ALTER TABLE gatekeeper.announced ADD IF NOT EXISTS retired boolean NOT NULL DEFAULT false;

-- What a name stood for when its table was dropped or renamed. Topics go by name, while a replica
-- identity and a place in a publication stay with the table, so the next of that name lacks them.
CREATE UNLOGGED TABLE IF NOT EXISTS gatekeeper.vacated (
    name jsonb PRIMARY KEY,
    identity jsonb NOT NULL,
    publications name[] NOT NULL
);

-- Always empty. A row passes through it so that its deferred trigger runs at the commit.
CREATE UNLOGGED TABLE IF NOT EXISTS gatekeeper.closing (last boolean NOT NULL);

-- What a type comes to, through any domains and arrays.
CREATE OR REPLACE FUNCTION gatekeeper.describe_type(type_id oid, modifier integer) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own pg_type;
BEGIN
    SELECT * INTO own FROM pg_type WHERE oid = type_id;
    IF own.typtype = 'd' THEN
        RETURN gatekeeper.describe_type(own.typbasetype, own.typtypmod);
    ELSIF own.typcategory = 'A' AND own.typelem <> 0 THEN
        RETURN jsonb_build_object('element', gatekeeper.describe_type(own.typelem, modifier));
    ELSIF own.typtype = 'e' THEN
        RETURN jsonb_build_object('members', ARRAY(
            SELECT enumlabel FROM pg_enum WHERE enumtypid = type_id ORDER BY enumsortorder));
    ELSIF own.typtype = 'c' THEN
        RETURN jsonb_build_object('fields', ARRAY(
            SELECT jsonb_build_object(
                'name', attname, 'type', gatekeeper.describe_type(atttypid, atttypmod))
            FROM pg_attribute
            WHERE attrelid = own.typrelid AND attnum > 0 AND NOT attisdropped ORDER BY attnum));
    END IF;
    RETURN jsonb_build_object('name', format_type(type_id, modifier));
END $$;

-- The tables that hold the rows of these: each itself, and its partitions at any depth. `within`
-- has all that a publication can name to include one, the topmost first.
-- pg_partition_tree would lock every partition, and so wait for whoever else has one.
CREATE OR REPLACE FUNCTION gatekeeper.members(roots oid[])
RETURNS TABLE (
    root oid, id oid, name jsonb, leaf boolean, logged boolean, within text[], identity jsonb)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
-- This runs for each table, so it must be planned once, and must not read through all of pg_class.
SET plan_cache_mode = force_generic_plan SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_seqscan = off SET jit = off AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY WITH RECURSIVE below (root, id, kind, within) AS (
        SELECT oid, oid, relkind, ARRAY['all', 'schema ' || relnamespace, 'table ' || oid]
        FROM pg_class WHERE oid = ANY (roots)
        UNION ALL
        SELECT root, p.oid, p.relkind,
            within || ARRAY['schema ' || p.relnamespace, 'table ' || p.oid]
        FROM below
        JOIN pg_inherits ON inhparent = below.id
        JOIN pg_class p ON p.oid = inhrelid
        WHERE below.kind = 'p')
    SELECT root, id, jsonb_build_array(n.nspname, c.relname), kind <> 'p', c.relpersistence = 'p',
        within,
        CASE c.relreplident
            -- A deferrable key is no identity, since two rows may share it for a while.
            WHEN 'd' THEN CASE
                WHEN EXISTS (
                    SELECT FROM pg_index WHERE indrelid = id AND indisprimary AND NOT indimmediate)
                THEN '{"kind": "nothing"}' ELSE '{"kind": "default"}' END::jsonb
            WHEN 'f' THEN '{"kind": "full"}'
            WHEN 'n' THEN '{"kind": "nothing"}'
            -- A table whose identity index was dropped still says that it has one.
            ELSE coalesce((
                SELECT jsonb_build_object(
                    'kind', 'index', 'columns', jsonb_agg(attname ORDER BY place))
                FROM pg_index
                CROSS JOIN unnest(indkey) WITH ORDINALITY AS part (number, place)
                JOIN pg_attribute ON (attrelid, attnum) = (indrelid, part.number)
                WHERE indrelid = id AND indisreplident AND place <= indnkeyatts
                GROUP BY indexrelid), '{"kind": "nothing"}')
        END
    FROM below JOIN pg_class c ON c.oid = id JOIN pg_namespace n ON n.oid = c.relnamespace;
END $$;

-- What the publications name: `all`, or a schema or table by its oid.
CREATE OR REPLACE FUNCTION gatekeeper.entries() RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    schemas jsonb := '[]';
BEGIN
    -- Schemas, column lists and row filters came with PostgreSQL 15.
    IF to_regclass('pg_publication_namespace') IS NOT NULL THEN
        schemas := to_jsonb(ARRAY(SELECT n FROM pg_publication_namespace n));
    END IF;
    RETURN to_jsonb(ARRAY(
        SELECT gatekeeper.entry(p, target) || narrowing
        FROM pg_publication p JOIN (
            SELECT oid, 'all', '{}'::jsonb FROM pg_publication WHERE puballtables
            UNION ALL
            SELECT pnpubid, 'schema ' || pnnspid, '{}'
            FROM jsonb_to_recordset(schemas) AS (pnpubid oid, pnnspid oid)
            UNION ALL
            SELECT prpubid, 'table ' || prrelid, jsonb_strip_nulls(jsonb_build_object(
                'numbers', fields -> 'prattrs',
                'filter', md5(regexp_replace(fields ->> 'prqual', ':location -?[0-9]+', '', 'g'))))
            FROM pg_publication_rel r, to_jsonb(r) AS fields
        ) AS named (id, target, narrowing) ON id = p.oid
        ORDER BY p.oid, target));
END $$;

CREATE OR REPLACE FUNCTION gatekeeper.entry(p pg_publication, target text) RETURNS jsonb
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_build_object(
        'publication', p.pubname, 'target', target, 'via_root', p.pubviaroot,
        'operations', array_remove(ARRAY[
            CASE WHEN p.pubinsert THEN 'inserts' END, CASE WHEN p.pubupdate THEN 'updates' END,
            CASE WHEN p.pubdelete THEN 'deletes' END, CASE WHEN p.pubtruncate THEN 'truncates' END
        ], NULL))
$$;

-- The entries of the publications that are read together with our messages. A reader names its
-- publications only as it connects, so while any slot is idle, each of them may be one.
CREATE OR REPLACE FUNCTION gatekeeper.followed(entries jsonb) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $function$
    WITH readers AS (
        SELECT query ~* $re$\mmessages\M$re$ AS ours,
            substring(query FROM $re$publication_names"? '([^']*)'$re$) AS names
        FROM pg_replication_slots LEFT JOIN pg_stat_activity ON pid = active_pid
        WHERE database = current_database() AND plugin = 'pgoutput')
    SELECT coalesce(jsonb_agg(entry), '[]') FROM jsonb_array_elements(entries) AS entry
    WHERE EXISTS (SELECT FROM readers WHERE names IS NULL)
        OR NOT EXISTS (SELECT FROM readers WHERE ours)
        OR lower(entry ->> 'publication') IN (
            SELECT lower(btrim(name, '" ')) FROM readers, string_to_table(names, ',') AS name
            WHERE ours)
$function$;

-- What each publication sends of each member that has rows. No `columns` means all. An entry for
-- a schema, or for all tables, overrides the table's own, and a partition may go by its root's.
CREATE OR REPLACE FUNCTION gatekeeper.published(entries jsonb, members jsonb)
RETURNS TABLE (root oid, id oid, publication text, operations text[], columns name[], filter text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT DISTINCT ON (id, publication) root, id, publication, operations,
        CASE WHEN numbers IS NOT NULL THEN ARRAY(
            SELECT attname FROM pg_attribute
            WHERE attrelid = split_part(target, ' ', 2)::oid AND attnum = ANY (numbers)) END,
        filter
    FROM jsonb_to_recordset(members)
        AS m (root oid, id oid, leaf boolean, logged boolean, within text[])
    CROSS JOIN unnest(within) WITH ORDINALITY AS path (target, depth)
    JOIN jsonb_to_recordset(entries) AS e (
        publication text, target text, via_root boolean, operations text[], numbers smallint[],
        filter text) USING (target)
    WHERE leaf AND logged
    ORDER BY id, publication, target LIKE 'table%', CASE WHEN via_root THEN depth ELSE -depth END
$$;

-- What left the stream between two states of the entries and the members, for each table that
-- lost anything. A row filter may hold a literal, so only the fact of it is told.
CREATE OR REPLACE FUNCTION gatekeeper.losses(
    old_entries jsonb, old_members jsonb, new_entries jsonb, new_members jsonb)
RETURNS TABLE (root oid, unpublished jsonb)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
-- The planner cannot tell that these sets may have thousands of rows.
SET enable_nestloop = off SET jit = off AS $$
    SELECT was.root, jsonb_agg(DISTINCT loss || jsonb_build_object('publication', was.publication))
    FROM gatekeeper.published(gatekeeper.followed(old_entries), old_members) AS was
    JOIN jsonb_to_recordset(new_members) AS member (id oid, logged boolean) USING (id)
    LEFT JOIN gatekeeper.published(new_entries, new_members) AS now USING (id, publication)
    CROSS JOIN LATERAL (
        SELECT jsonb_build_object(
            'what', CASE WHEN logged THEN 'table' ELSE 'logging' END, 'partition', id <> was.root)
        WHERE now.id IS NULL
        UNION ALL
        SELECT jsonb_build_object('what', 'operations', 'names', array_agg(operation))
        FROM unnest(was.operations) AS operation WHERE operation <> ALL (now.operations)
        HAVING count(*) > 0
        UNION ALL
        SELECT '{"what": "rows"}' WHERE now.filter <> coalesce(was.filter, '')
        UNION ALL
        SELECT jsonb_build_object('what', 'columns', 'names', array_agg(attname ORDER BY attnum))
        FROM pg_attribute
        WHERE now.columns IS NOT NULL AND attrelid = was.root AND attnum > 0 AND NOT attisdropped
            AND coalesce(attname = ANY (was.columns), attgenerated = '')
            AND attname <> ALL (now.columns)
        HAVING count(*) > 0
    ) AS found (loss)
    GROUP BY was.root ORDER BY was.root
$$;

-- The columns that every publication of the table leaves out, as a column list does a new one.
CREATE OR REPLACE FUNCTION gatekeeper.unlisted(relation oid, members jsonb) RETURNS name[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM pg_publication_rel r
        WHERE prrelid = relation AND to_jsonb(r) ->> 'prattrs' <> '')
    THEN
        RETURN NULL;
    END IF;
    RETURN ARRAY(
        SELECT attname
        FROM pg_attribute, gatekeeper.published(gatekeeper.followed(gatekeeper.entries()), members)
        WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped
        GROUP BY attname HAVING bool_and(coalesce(attname <> ALL (columns), false)));
END $$;

-- What became of the members that a table had, and has. Rows carry their partition's identity,
-- so one that is put back counts only once all partitions have it.
CREATE OR REPLACE FUNCTION gatekeeper.stream_changes(before jsonb, after jsonb) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET enable_nestloop = off SET jit = off AS $$
    WITH members AS (
        SELECT id, now.leaf, was.identity AS had, now.identity AS has,
            (was.logged, was.within) <> (now.logged, now.within) AS moved
        FROM jsonb_to_recordset(after)
            AS now (id oid, leaf boolean, logged boolean, within jsonb, identity jsonb)
        LEFT JOIN jsonb_to_recordset(before)
            AS was (id oid, logged boolean, within jsonb, identity jsonb) USING (id))
    SELECT jsonb_strip_nulls(jsonb_build_object(
        'identities', (
            SELECT jsonb_agg(DISTINCT jsonb_build_object('before', had, 'after', has))
            FROM members
            WHERE had <> has AND NOT (
                (has ->> 'kind' = 'full' OR had ->> 'kind' = 'nothing')
                AND has <> ANY (SELECT DISTINCT has FROM members WHERE leaf))),
        'attached', (
            SELECT bool_or(pg_relation_size(id) > 0) FROM members WHERE leaf AND had IS NULL),
        'unpublished', CASE WHEN EXISTS (SELECT FROM members WHERE moved) THEN (
            SELECT unpublished
            FROM gatekeeper.entries() AS entries,
                gatekeeper.losses(entries, before, entries, after))
        END))
$$;

-- A count that rises as this transaction writes to the members, also in a part of it that is rolled
-- back. A rewrite fills another file, and does not count.
CREATE OR REPLACE FUNCTION gatekeeper.writes(members jsonb) RETURNS numeric
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT sum(pg_stat_get_xact_tuples_inserted(id) + pg_stat_get_xact_tuples_updated(id)
        + pg_stat_get_xact_tuples_deleted(id))
    FROM jsonb_to_recordset(members) AS (id oid)
    WHERE current_setting('track_counts')::boolean
$$;

CREATE OR REPLACE FUNCTION gatekeeper.describe(relation oid) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH members AS (SELECT * FROM gatekeeper.members(ARRAY[relation]))
    SELECT jsonb_build_object(
        'name', ARRAY[n.nspname, c.relname],
        'columns', ARRAY(
            SELECT jsonb_build_object(
                'number', a.attnum,
                'name', a.attname,
                'native', format_type(a.atttypid, a.atttypmod),
                'type', gatekeeper.describe_type(a.atttypid, a.atttypmod),
                'nullable', NOT a.attnotnull,
                'generated', a.attgenerated <> '',
                'default', CASE WHEN a.attgenerated = '' THEN pg_get_expr(d.adbin, d.adrelid) END)
            FROM pg_attribute a
            LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
            WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
            ORDER BY a.attnum),
        'key', ARRAY(
            SELECT a.attname
            FROM pg_constraint k
            CROSS JOIN unnest(k.conkey) WITH ORDINALITY AS part (number, place)
            JOIN pg_attribute a ON (a.attrelid, a.attnum) = (c.oid, part.number)
            WHERE k.conrelid = c.oid AND k.contype = 'p'
            ORDER BY part.place),
        'partitions', ARRAY(SELECT name FROM members WHERE id <> c.oid ORDER BY id),
        'logged', c.relpersistence = 'p',
        'members', ARRAY(SELECT to_jsonb(m) - 'name' FROM members m ORDER BY id))
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = relation
$$;

-- A regular expression in which <name> is an SQL name, and <letter> a character of a bare one.
CREATE OR REPLACE FUNCTION gatekeeper.pattern(template text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $function$
    SELECT replace(
        replace(template, '<name>', $re$(?:(?:"[^"]*")+|(?![0-9])<letter>(?:<letter>|\$)*)$re$),
        '<letter>', $re$(?:\w|[^\x01-\x7f])$re$)
$function$;

-- The script with no comment, and one mark in the place of each string.
CREATE OR REPLACE FUNCTION gatekeeper.without_strings(script text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $function$
    -- {1,1}? asks for the shortest match, which ends each at its own closing mark. Each dollar
    -- quote has a branch of its own, since a back reference takes quadratic time.
    SELECT regexp_replace(script || E'\n', format($re$(?x)(?:
            ((?:"[^"]*")+(?!")) | --[^\n]*\n | /\*.*\*/ | \m[eE]'(?:[^'\\]|\\.|'')*(')(?!')
            | (')[^']*' | (?<![\w$])(?<![^\x01-\x7f])(\$)(?:%s)){1,1}?$re$,
        string_agg(DISTINCT format($re$%1$s\$.*\$%1$s\$$re$, tag[1]), '|')), ' \1\2\3\4 ', 'g')
    FROM regexp_matches(
        script || '$$', gatekeeper.pattern($re$\$((?![0-9])<letter>*)(?=\$)$re$), 'g') AS tag
$function$;

-- The actions of each ALTER TABLE in a script, in lower case and with one space between tokens.
CREATE OR REPLACE FUNCTION gatekeeper.actions(script text)
RETURNS TABLE (table_name text, action text)
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $function$
    WITH statements AS (
        SELECT statement, body[1]
        FROM gatekeeper.without_strings(script) AS bare,
            regexp_matches(bare, '(?:"[^"]*"|[^;"])+', 'g') WITH ORDINALITY AS s (body, statement)
        WHERE body[1] ~* '^\s*alter\s+table'
            AND strpos(bare, '*/') = 0),  -- what is left of a comment within a comment
    tokens AS (
        SELECT statement, place,
            CASE WHEN token[1] LIKE '"%' THEN token[1] ELSE lower(token[1] COLLATE "C") END AS token,
            count(*) FILTER (WHERE token[1] IN ('(', '[')) OVER so_far
                - count(*) FILTER (WHERE token[1] IN (')', ']')) OVER so_far AS depth
        FROM statements, regexp_matches(body, gatekeeper.pattern('<name>|[0-9]+|::|\S'), 'g')
            WITH ORDINALITY AS t (token, place)
        WINDOW so_far AS (PARTITION BY statement ORDER BY place)),
    parted AS (
        SELECT *, count(*) FILTER (WHERE token = ',' AND depth = 0)
            OVER (PARTITION BY statement ORDER BY place) AS part
        FROM tokens),
    joined AS (
        SELECT statement, part, string_agg(token, ' ' ORDER BY place) AS action
        FROM parted WHERE token <> ',' OR depth > 0 GROUP BY statement, part),
    headed AS (
        SELECT part, action, regexp_match(
            first_value(action) OVER (PARTITION BY statement ORDER BY part),
            gatekeeper.pattern('^(alter table (?:if exists )?(?:only )?(?:\( )?'
                '(?:<name> \. )*(<name>) (?:[*)] )?)')) AS head
        FROM joined)
    SELECT (parse_ident(head[2]))[1],
        CASE WHEN part = 0 THEN substr(action, length(head[1]) + 1) ELSE action END
    FROM headed WHERE head IS NOT NULL
$function$;

-- Whether a statement's words for a type may mean this one. Its search path is not known.
CREATE OR REPLACE FUNCTION gatekeeper.may_name(words text, type_id oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $function$
BEGIN
    RETURN coalesce(to_regtype(words)::oid = type_id, false) OR EXISTS (
        SELECT FROM pg_type own JOIN pg_type t ON t.oid IN (own.oid, own.typelem)
        WHERE own.oid = type_id AND t.typname IN (
            SELECT (parse_ident(word[1]))[1]::name
            FROM regexp_matches(words, gatekeeper.pattern('<name>'), 'g') AS word));
EXCEPTION WHEN OTHERS THEN
    RETURN true;
END $function$;

-- What an ALTER TABLE did to the values of a table's columns. `script` is null if it is not known.
--
-- No rewrite of the table means that no stored value changed. A plain cast rewrites it too, so the
-- text must tell those apart. A USING is sent only if it is the column's name in casts and calls,
-- as int8(n) is both. Any other may hold a literal.
CREATE OR REPLACE FUNCTION gatekeeper.conversions(id oid, script text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $function$
DECLARE
    only_casts constant text := gatekeeper.pattern(
        '^(?:(?:(?:<name> \. )?<name> )?\( )*(?:<name> \. )*(<name>)'
        '(?: \)| (?:::|as|collate) <name>(?: \. <name>)*'
        '(?: (?:varying|precision|with|without|time|zone|year|month|day|hour|minute|second|to|array'
        '|\[ \]|\( (?:<name>|[0-9]+)(?: , (?:- )?[0-9]+)? \)))*)*$');
    -- Set by on_rewrite. A table with no rows is written anew as an empty file.
    rewritten constant oid[] := nullif(current_setting('gatekeeper.rewritten', true), '');
    with_rows boolean;
    -- The catalog's rows that earlier statements of this transaction have answered for.
    setting constant text := 'gatekeeper.seen_' || id;
    seen constant tid[] := coalesce(nullif(current_setting(setting, true), ''), '{}');
    written tid[] := ARRAY(
        SELECT ctid FROM pg_attribute WHERE attrelid = id AND attnum > 0 AND age(xmin) <= 0);
    touched pg_attribute[] := ARRAY(
        SELECT a FROM pg_attribute a
        WHERE attrelid = id AND ctid = ANY (written) AND ctid <> ALL (seen) AND NOT attisdropped);
BEGIN
    PERFORM set_config(setting, written::text, true);
    SELECT bool_or(pg_relation_size(each) > 0) INTO with_rows FROM unnest(rewritten) AS each;
    -- A virtual column stores nothing, and yet a new expression changes what it gives.
    IF rewritten IS NULL AND NOT EXISTS (SELECT FROM unnest(touched) WHERE attgenerated = 'v') THEN
        RETURN '[]';
    END IF;
    RETURN (
        WITH own AS MATERIALIZED (
            SELECT action, regexp_match(action, gatekeeper.pattern(
                '^(alter (?:column )?(<name>) (set expression|set data type|type) )')) AS head
            FROM gatekeeper.actions(script)
            WHERE table_name::name IN (
                SELECT relname FROM pg_event_trigger_ddl_commands() JOIN pg_class ON oid = objid)),
        -- A script may take a column to text and back. Only one statement gave its present type.
        candidates AS (
            SELECT attname, action, head[3] AS verb, gatekeeper.may_name(substring(
                substr(action, length(head[1]) + 1)
                FROM '^((?:"[^"]*"|(?! using | collate )[^"])*)'), atttypid) AS fits
            FROM own JOIN unnest(touched) ON attname = (parse_ident(head[2]))[1]::name),
        told AS (
            SELECT attname, verb, said,
                (parse_ident((regexp_match(said, only_casts))[1]))[1]::name AS operand
            FROM candidates c, substring(action FROM ' using (.*)') AS said
            WHERE verb = 'set expression' OR (said IS NOT NULL AND (fits OR NOT EXISTS (
                SELECT FROM candidates
                WHERE attname = c.attname AND fits AND verb <> 'set expression'))))
        SELECT coalesce(jsonb_agg(conversion), '[]') FROM (
            SELECT CASE WHEN verb <> 'set expression' AND operand = attname
                THEN jsonb_build_object('column', attname, 'using', said)
                ELSE jsonb_build_object('column', attname, 'how', 'computed') END
            FROM told
            UNION ALL
            SELECT jsonb_build_object('column', attname, 'how', 'unseen')
            FROM unnest(touched)
            WHERE with_rows AND (
                NOT EXISTS (SELECT FROM own WHERE head IS NOT NULL OR action LIKE 'add %')
                OR EXISTS (SELECT FROM own WHERE head IS NULL AND action LIKE 'alter % using %'))
        ) AS found (conversion));
END $function$;

-- Earlier installations' have other arguments, and would be left beside these.
DROP FUNCTION IF EXISTS
    gatekeeper.send(jsonb, jsonb), gatekeeper.send(jsonb, jsonb, jsonb),
    gatekeeper.announce_table(oid, boolean), gatekeeper.announce_table(oid, boolean, jsonb);

-- A message is transactional: it is sent if, and when, the DDL commits.
CREATE OR REPLACE FUNCTION gatekeeper.emit(content jsonb) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_logical_emit_message(true, 'gatekeeper', convert_to((
        content || jsonb_build_object('version', 1, 'transaction', pg_current_xact_id()::text)
    )::text, 'UTF8'))
$$;

-- Has on_commit run once more. The setting is `queued` meanwhile, and `owed` if it is to be again.
CREATE OR REPLACE FUNCTION gatekeeper.await_commit(is_last boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    place tid;
BEGIN
    SET CONSTRAINTS gatekeeper.gatekeeper_commit DEFERRED;
    INSERT INTO gatekeeper.closing (last) VALUES (is_last) RETURNING ctid INTO place;
    DELETE FROM gatekeeper.closing WHERE ctid = place;
    PERFORM set_config('gatekeeper.closing', 'queued', true);
END $$;

CREATE FUNCTION gatekeeper.send(before jsonb, after jsonb, facts jsonb) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT gatekeeper.emit(facts || jsonb_build_object(
        'before', before - '{partitions, logged, members}'::text[],
        'after', after - '{logged, members}'::text[]));
    SELECT gatekeeper.await_commit(false)
    WHERE current_setting('gatekeeper.closing', true) IS DISTINCT FROM 'queued';
$$;

-- Notes a name that its table has left, unless any new table would have as good a stream.
CREATE OR REPLACE FUNCTION gatekeeper.vacate(description jsonb, listed_in name[]) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO gatekeeper.vacated
    SELECT description -> 'name', identity, listed_in
    FROM jsonb_to_recordset(description -> 'members') AS (root oid, id oid, identity jsonb)
    WHERE id = root AND (identity ->> 'kind' IN ('full', 'index') OR listed_in <> '{}')
    ON CONFLICT (name) DO NOTHING
$$;

-- Sends one table that is no partition, and then those that were detached from it. It is sent if
-- it changed, or if there are `facts` to tell that no description shows.
CREATE FUNCTION gatekeeper.announce_table(id oid, detached boolean, facts jsonb DEFAULT '{}')
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known gatekeeper.announced;
    present jsonb := gatekeeper.describe(id);
    unchanged boolean;
    changes jsonb;
BEGIN
    -- An unlogged table is sent once, as it becomes one.
    SELECT description = present
        OR NOT ((description -> 'logged')::boolean OR (present -> 'logged')::boolean)
    INTO unchanged FROM gatekeeper.announced WHERE relation = id;
    IF (facts = '{}' AND unchanged) OR NOT (FOUND OR (present -> 'logged')::boolean) THEN
        RETURN;
    END IF;
    -- Two sessions may each add a partition to another branch. The second looks again once the
    -- first has committed, or its list would take the first one's partition away.
    SELECT * INTO known FROM gatekeeper.announced WHERE relation = id FOR UPDATE;
    IF FOUND THEN
        present := gatekeeper.describe(id);
        detached := known.retired AND known.description -> 'columns' = present -> 'columns';
    END IF;
    IF NOT detached AND known.description -> 'members' <> present -> 'members' THEN
        changes := gatekeeper.stream_changes(known.description -> 'members', present -> 'members');
        facts := changes || facts;
        IF changes ? 'unpublished' THEN
            -- No change of a publication makes up for this, so none may restate the table's losses.
            PERFORM set_config('gatekeeper.moved', 'on', true);
        END IF;
    END IF;
    IF NOT detached AND known.description -> 'name' <> present -> 'name' THEN
        PERFORM gatekeeper.vacate(known.description, ARRAY(
            SELECT pubname FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid
            WHERE prrelid = id));
    END IF;
    facts := jsonb_strip_nulls(jsonb_build_object(
        'unlisted', gatekeeper.unlisted(id, present -> 'members'),
        -- A partition that leaves takes its count with it.
        'writes', CASE WHEN NOT EXISTS (
            SELECT jsonb_array_elements(known.description -> 'partitions')
            EXCEPT SELECT jsonb_array_elements(present -> 'partitions'))
            THEN gatekeeper.writes(present -> 'members') END)) || facts;
    PERFORM gatekeeper.send(CASE WHEN NOT detached THEN known.description END, present, facts);
    INSERT INTO gatekeeper.announced VALUES (id, present, detached)
    ON CONFLICT (relation) DO UPDATE SET description = present, retired = detached;

    PERFORM gatekeeper.announce_table(c.oid, true)
    FROM (
        SELECT jsonb_array_elements(known.description -> 'partitions')
        EXCEPT SELECT jsonb_array_elements(present -> 'partitions')) AS former (name)
    JOIN pg_namespace n ON n.nspname = (name ->> 0)::name
    JOIN pg_class c ON (c.relname, c.relnamespace) = ((name ->> 1)::name, n.oid)
    WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND c.relpersistence = 'p';
END $$;

-- Sends those of the tables that changed; with no argument, looks at every table.
-- A partition has its parent's columns, so it is sent only as a name in that table's list.
CREATE OR REPLACE FUNCTION gatekeeper.announce(relations oid[] DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    attached jsonb;
    root oid;
BEGIN
    relations := coalesce(relations, ARRAY(SELECT oid FROM pg_class WHERE relkind IN ('r', 'p')));
    FOR root IN
        SELECT c.oid
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.oid IN (SELECT coalesce(pg_partition_root(id), id) FROM unnest(relations) AS id)
            AND c.relkind IN ('r', 'p') AND c.relpersistence <> 't'
            AND n.nspname NOT IN ('pg_catalog', 'information_schema')
        ORDER BY c.oid
    LOOP
        PERFORM gatekeeper.announce_table(root, false);
    END LOOP;
    -- A table that was attached is no longer one of its own, and its partitions go with it.
    FOR attached IN
        DELETE FROM gatekeeper.announced USING pg_class c
        WHERE relation = ANY (relations) AND c.oid = relation AND c.relispartition
        RETURNING description
    LOOP
        CONTINUE WHEN attached -> 'partitions' = '[]';
        PERFORM gatekeeper.send(attached, attached || '{"partitions": []}', '{}');
    END LOOP;
END $$;

-- Sends the tables whose values the running ALTER TABLE converted. A partition's columns may have
-- other numbers than its parent's, so they go by name.
CREATE OR REPLACE FUNCTION gatekeeper.announce_conversions(relations oid[], script text)
RETURNS void LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT gatekeeper.announce_table(
        root, false, jsonb_build_object('conversions', jsonb_agg(DISTINCT conversion)))
    FROM pg_class c,
        coalesce(pg_partition_root(c.oid), c.oid) AS root,
        jsonb_array_elements(gatekeeper.conversions(c.oid, script)) AS conversion
    WHERE c.oid = ANY (relations) AND c.relkind IN ('r', 'p') AND c.relpersistence = 'p'
        AND NOT EXISTS (
            SELECT FROM pg_inherits
            WHERE inhrelid = c.oid AND c.relispartition AND inhparent = ANY (relations))
    GROUP BY root ORDER BY root
$$;

-- Sends the tables whose losses have changed since the publications had these entries. Losses are
-- counted from the transaction's start, since it may drop a publication and make it again.
CREATE OR REPLACE FUNCTION gatekeeper.announce_losses(before jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    after constant jsonb := gatekeeper.entries();
    first constant jsonb := coalesce(
        nullif(current_setting('gatekeeper.first_entries', true), '')::jsonb, before);
    members jsonb;
BEGIN
    IF before = after OR first = '[]' THEN
        RETURN;
    END IF;
    PERFORM set_config('gatekeeper.first_entries', first::text, true);
    members := to_jsonb(ARRAY(
        SELECT m FROM gatekeeper.members(ARRAY(
            SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
            WHERE c.relkind IN ('r', 'p') AND c.relpersistence = 'p' AND NOT c.relispartition
                AND n.nspname NOT IN ('pg_catalog', 'information_schema'))) AS m));
    PERFORM gatekeeper.announce_table(root, false, jsonb_build_object(
        'unpublished', coalesce(now.unpublished, '[]'),
        'restated', was.root IS NOT NULL
            AND current_setting('gatekeeper.moved', true) IS DISTINCT FROM 'on'))
    FROM gatekeeper.losses(nullif(first, before), members, before, members) AS was
    FULL JOIN gatekeeper.losses(first, members, after, members) AS now USING (root)
    WHERE was.unpublished IS DISTINCT FROM now.unpublished;
END $$;

-- Sends what the tables that took a vacated name lack of its stream, once their transaction has had
-- its chance to make that up. They have that name's readers, so with no `writes` nothing is skipped.
CREATE OR REPLACE FUNCTION gatekeeper.announce_successors() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    heir record;
    lacks jsonb;
BEGIN
    FOR heir IN
        DELETE FROM gatekeeper.vacated USING pg_namespace n, pg_class c, gatekeeper.announced
        WHERE n.nspname = (name ->> 0)::name AND relation = c.oid
            AND (c.relname, c.relnamespace) = ((name ->> 1)::name, n.oid)
        RETURNING relation, identity, publications, description -> 'members' AS members
    LOOP
        lacks := jsonb_strip_nulls(jsonb_build_object(
            'identities', (
                SELECT jsonb_agg(
                    DISTINCT jsonb_build_object('before', heir.identity, 'after', identity))
                FROM jsonb_to_recordset(heir.members) AS (leaf boolean, identity jsonb)
                WHERE leaf AND identity <> heir.identity),
            'unpublished', (
                SELECT jsonb_agg(loss)
                FROM gatekeeper.losses(
                    to_jsonb(ARRAY(
                        SELECT gatekeeper.entry(p, 'table ' || heir.relation)
                        FROM pg_publication p WHERE pubname = ANY (heir.publications))),
                    heir.members, gatekeeper.entries(), heir.members),
                    jsonb_array_elements(unpublished) AS loss
                WHERE loss ->> 'what' = 'table')));
        CONTINUE WHEN lacks = '{}';
        PERFORM gatekeeper.announce_table(heir.relation, false, lacks || '{"writes": null}');
    END LOOP;
END $$;

-- The triggers run as their owner, so that whoever changes a table needs no rights here, and
-- turn an error into a warning: watching a schema must never stop a migration.
CREATE OR REPLACE FUNCTION gatekeeper.on_start() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- No table with a trigger still to run can be altered or dropped, and a script may go through
    -- every table. So ours runs now, to no effect, and on_ddl queues it again.
    IF current_setting('gatekeeper.closing', true) = 'queued' THEN
        PERFORM set_config('gatekeeper.closing', 'owed', true);
        SET CONSTRAINTS gatekeeper.gatekeeper_commit IMMEDIATE;
    END IF;
    IF tg_tag LIKE '% PUBLICATION' OR tg_tag = 'DROP OWNED' THEN
        PERFORM set_config('gatekeeper.entries', gatekeeper.entries()::text, true);
    END IF;
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'gatekeeper: this change may not be announced: %', SQLERRM;
END $$;

CREATE OR REPLACE FUNCTION gatekeeper.on_ddl() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
-- The patterns are compiled in the session of whoever alters a table.
SET standard_conforming_strings = on AS $$
DECLARE
    relations oid[];
    callers text;
BEGIN
    relations := ARRAY(
        WITH RECURSIVE family (relation) AS (
            SELECT objid FROM pg_event_trigger_ddl_commands() WHERE classid = 'pg_class'::regclass
            UNION
            SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = relation)
        SELECT relation FROM family);
    IF tg_tag = 'ALTER TABLE' THEN
        -- The first line is this function's own. PL/pgSQL gives the statement that it is running,
        -- also a dynamic one, where the client's query would only show a call.
        GET DIAGNOSTICS callers = PG_CONTEXT;
        PERFORM gatekeeper.announce_conversions(relations, CASE
            WHEN strpos(callers, E'\n') = 0 THEN current_query()
            ELSE substring(callers FROM $re$^[^\n]*?\nSQL statement "(.*?)"\nPL/pgSQL $re$) END);
    END IF;
    PERFORM set_config('gatekeeper.rewritten', '', true);
    -- Not CREATE TABLE AS, whose rows are written before it is sent.
    PERFORM gatekeeper.announce_table(objid, false, '{"created": true}')
    FROM pg_event_trigger_ddl_commands() JOIN pg_class c ON c.oid = objid
    WHERE command_tag = 'CREATE TABLE' AND c.relpersistence = 'p' AND NOT c.relispartition;
    IF tg_tag IN ('ALTER TYPE', 'ALTER DOMAIN', 'ALTER SCHEMA') THEN
        PERFORM gatekeeper.announce();
    ELSE
        PERFORM gatekeeper.announce(relations);
    END IF;
    IF current_setting('gatekeeper.entries', true) <> '' THEN
        PERFORM gatekeeper.announce_losses(current_setting('gatekeeper.entries')::jsonb);
        PERFORM set_config('gatekeeper.entries', '', true);
    END IF;
    IF current_setting('gatekeeper.closing', true) = 'owed' THEN
        PERFORM gatekeeper.await_commit(false);
    END IF;
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'gatekeeper: this change was not announced: %', SQLERRM;
END $$;

CREATE OR REPLACE FUNCTION gatekeeper.on_drop() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    gone record;
BEGIN
    FOR gone IN
        WITH forgotten AS (
            DELETE FROM gatekeeper.announced
            WHERE relation IN (
                SELECT objid FROM pg_event_trigger_dropped_objects() WHERE object_type = 'table')
            RETURNING description, retired)
        SELECT description, retired, coalesce(listed_in, '{}') AS listed_in
        FROM forgotten LEFT JOIN (
            SELECT to_jsonb(address_names), array_agg(address_args[1]::name)
            FROM pg_event_trigger_dropped_objects() WHERE object_type = 'publication relation'
            GROUP BY address_names
        ) AS listings (name, listed_in) ON name = description -> 'name'
    LOOP
        CONTINUE WHEN gone.retired;
        PERFORM gatekeeper.send(gone.description, NULL, '{}');
        PERFORM gatekeeper.vacate(gone.description, gone.listed_in);
    END LOOP;
    -- The catalog no longer says whose partition a dropped table was.
    PERFORM gatekeeper.announce(ARRAY(
        SELECT relation
        FROM pg_partitioned_table JOIN gatekeeper.announced ON relation = partrelid
        WHERE EXISTS (
            SELECT FROM pg_event_trigger_dropped_objects()
            WHERE object_type IN ('table', 'foreign table') AND NOT is_temporary
                AND description -> 'partitions' @> jsonb_build_array(address_names))));
    -- Dropping a type with CASCADE takes columns from tables that the command does not name.
    -- An ALTER TABLE is left to on_ddl, so that all that it did is one message.
    PERFORM gatekeeper.announce(ARRAY(
        SELECT objid FROM pg_event_trigger_dropped_objects()
        WHERE object_type = 'table column' AND tg_tag <> 'ALTER TABLE'));
    -- Nor does the catalog say whose a dropped index was.
    IF tg_tag NOT IN ('ALTER TABLE', 'DROP TABLE')
        AND EXISTS (SELECT FROM pg_event_trigger_dropped_objects() WHERE object_type = 'index')
    THEN
        PERFORM gatekeeper.announce(ARRAY(
            SELECT oid FROM pg_class
            WHERE relreplident = 'i'
                AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = oid AND indisreplident)));
    END IF;
    -- To drop a listed or filtered column with CASCADE takes the whole table from its publication.
    PERFORM set_config('gatekeeper.entries', (
        gatekeeper.entries() || jsonb_agg(gatekeeper.entry(p, 'table ' || c.oid)))::text, true)
    FROM pg_event_trigger_dropped_objects()
    JOIN pg_publication p ON p.pubname = address_args[1]
    JOIN pg_namespace n ON n.nspname = address_names[1]
    JOIN pg_class c ON (c.relname, c.relnamespace) = (address_names[2]::name, n.oid)
    WHERE object_type = 'publication relation'
        AND coalesce(current_setting('gatekeeper.entries', true), '') = ''
    HAVING count(*) > 0;
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'gatekeeper: this change was not announced: %', SQLERRM;
END $$;

-- Notes the table for on_ddl, unless it is only given another persistence or access method. The
-- reason is 4 for a change of type, and 2 for a new expression or a volatile default.
CREATE OR REPLACE FUNCTION gatekeeper.on_rewrite() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF pg_event_trigger_table_rewrite_reason() & 6 <> 0 THEN
        PERFORM set_config('gatekeeper.rewritten', array_append(
            nullif(current_setting('gatekeeper.rewritten', true), '')::oid[],
            pg_event_trigger_table_rewrite_oid())::text, true);
    END IF;
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'gatekeeper: this rewrite was not announced: %', SQLERRM;
END $$;

-- Tells that the transaction has no more to send. SET CONSTRAINTS ALL IMMEDIATE also runs this, and
-- unlike a commit leaves alone what it defers meanwhile: so the first run only queues another.
CREATE OR REPLACE FUNCTION gatekeeper.on_commit() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('gatekeeper.closing', true) IS DISTINCT FROM 'queued' THEN
        RETURN NULL;
    ELSIF NOT NEW.last THEN
        PERFORM gatekeeper.await_commit(true);
        RETURN NULL;
    END IF;
    PERFORM gatekeeper.announce_successors();
    -- The first release's worker needs a table in each message, and ignores an unknown one's drop.
    PERFORM gatekeeper.emit('{"commits": true, "after": null,
        "before": {"name": ["gatekeeper", "closed"], "columns": [], "key": []}}');
    PERFORM set_config('gatekeeper.closing', '', true);
    RETURN NULL;
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'gatekeeper: this commit was not announced: %', SQLERRM;
    RETURN NULL;
END $$;

DROP TRIGGER IF EXISTS gatekeeper_commit ON gatekeeper.closing;
CREATE CONSTRAINT TRIGGER gatekeeper_commit AFTER INSERT ON gatekeeper.closing
INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION gatekeeper.on_commit();
ALTER TABLE gatekeeper.closing ENABLE ALWAYS TRIGGER gatekeeper_commit;

CREATE EVENT TRIGGER gatekeeper_start ON ddl_command_start EXECUTE FUNCTION gatekeeper.on_start();
CREATE EVENT TRIGGER gatekeeper_rewrite ON table_rewrite EXECUTE FUNCTION gatekeeper.on_rewrite();
CREATE EVENT TRIGGER gatekeeper_ddl ON ddl_command_end EXECUTE FUNCTION gatekeeper.on_ddl();
CREATE EVENT TRIGGER gatekeeper_drop ON sql_drop EXECUTE FUNCTION gatekeeper.on_drop();
-- Loaders and migration tools set session_replication_role, which would turn them off.
ALTER EVENT TRIGGER gatekeeper_start ENABLE ALWAYS;
ALTER EVENT TRIGGER gatekeeper_rewrite ENABLE ALWAYS;
ALTER EVENT TRIGGER gatekeeper_ddl ENABLE ALWAYS;
ALTER EVENT TRIGGER gatekeeper_drop ENABLE ALWAYS;

-- Every table is sent now, which gives the quiet ones a baseline.
DELETE FROM gatekeeper.announced;
SELECT gatekeeper.announce();

COMMIT;
