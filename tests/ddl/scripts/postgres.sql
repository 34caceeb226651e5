-- In the styles of Rails, Django, Alembic and Flyway.
BEGIN;
CREATE TABLE "users" ("id" bigserial primary key, "email" character varying DEFAULT '' NOT NULL, "created_at" timestamp(6) NOT NULL);
CREATE UNIQUE INDEX "index_users_on_email" ON "users" ("email");
COMMENT ON COLUMN "users"."email" IS 'not; a statement';
ALTER TABLE "users" RENAME TO "accounts";
ALTER INDEX "users_pkey" RENAME TO "accounts_pkey";
ALTER TABLE "public"."users_id_seq" RENAME TO "accounts_id_seq";
ALTER TABLE accounts DROP CONSTRAINT accounts_pkey, ADD PRIMARY KEY USING INDEX index_users_on_email;
SAVEPOINT attempt;
ALTER TABLE accounts DROP created_at;
ROLLBACK TO SAVEPOINT attempt;
SET CONSTRAINTS ALL IMMEDIATE;
COMMIT;
COPY accounts (email, created_at) FROM stdin;
it's; DROP TABLE accounts;	2020-01-01
\.

CREATE SCHEMA app;
SET search_path TO app, public;
DO $$ BEGIN
  CREATE TYPE mood AS ENUM ('sad', 'ok');
EXCEPTION WHEN duplicate_object THEN NULL;
END $$;
DO $$ BEGIN
  IF NOT EXISTS (SELECT 1 FROM pg_type WHERE typname = 'mood') THEN
    CREATE TYPE mood AS ENUM ('never');
  END IF;
  IF NOT EXISTS (SELECT FROM information_schema.columns WHERE table_name = 'accounts' AND column_name = 'mood') THEN
    ALTER TABLE accounts ADD mood mood DEFAULT 'ok';
  END IF;
END $$;
ALTER TYPE mood ADD VALUE 'glad' AFTER 'ok';
ALTER TYPE mood RENAME VALUE 'ok' TO 'fine';
CREATE DOMAIN zip AS varchar(10) CHECK (VALUE <> '');
CREATE TYPE address AS (street text, zip zip, moods mood[]);
CREATE TABLE "Orders" (
  id serial,
  number bigint GENERATED ALWAYS AS IDENTITY,
  total numeric(10,2) DEFAULT 0.00 NOT NULL,
  doubled numeric GENERATED ALWAYS AS (total * 2) STORED,
  placed timestamptz DEFAULT (now() AT TIME ZONE 'utc'),
  due date DEFAULT CURRENT_DATE + 7,
  code text DEFAULT md5(random()::text),
  tags text[] DEFAULT ARRAY[]::text[],
  ship_to address,
  PRIMARY KEY (id) INCLUDE (total)
);
ALTER TYPE address ADD ATTRIBUTE country char(2);
ALTER DOMAIN zip RENAME TO postcode;
RESET search_path;

CREATE TABLE visits (day date, n int DEFAULT -1, PRIMARY KEY (day)) PARTITION BY RANGE (day);
CREATE TABLE visits_2020 PARTITION OF visits FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
CREATE TABLE visits_rest (day date NOT NULL, n int);
ALTER TABLE visits ATTACH PARTITION visits_rest DEFAULT;
ALTER TABLE visits ADD page text NOT NULL DEFAULT '/';
CREATE TABLE notes (id serial, body text);
CREATE TABLE memos (urgent bool, body text NOT NULL) INHERITS (notes);
ALTER TABLE notes RENAME TO old_notes;
CREATE TABLE notes (id serial PRIMARY KEY);
ALTER TABLE notes SET SCHEMA app;
SELECT id, email AS address INTO archive FROM accounts;

CREATE VIEW v_old AS SELECT id FROM accounts;
ALTER TABLE v_old RENAME TO v_accounts;
CREATE MATERIALIZED VIEW totals AS SELECT sum(total) FROM app."Orders";
CREATE FUNCTION purge() RETURNS void LANGUAGE plpgsql AS $body$ BEGIN DROP TABLE accounts; END $body$;
CREATE FUNCTION sign_of(n int) RETURNS int LANGUAGE sql
BEGIN ATOMIC SELECT 0; SELECT CASE WHEN n < 0 THEN -1 ELSE 1 END; END;
CREATE RULE twice AS ON INSERT TO archive DO ALSO (NOTIFY a; NOTIFY b);
CREATE TEMP TABLE accounts (n int);
ALTER TABLE accounts ADD m int;
DROP TABLE accounts;
GRANT SELECT ON ALL TABLES IN SCHEMA app TO PUBLIC;
ALTER TABLE accounts REPLICA IDENTITY FULL, ENABLE ROW LEVEL SECURITY;
ALTER SCHEMA app RENAME TO shop;
