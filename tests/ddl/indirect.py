"""Changes made with no DDL statement in sight.

The stack runs the edits of enums. It has no PostGIS: those results are from PostGIS 3.6.3.
"""

ENUMS = """
CREATE SCHEMA app;
CREATE TYPE mood AS ENUM ('low', 'ok', 'high'); CREATE TYPE app.mood AS ENUM ('low', 'ok');
CREATE TYPE tide AS ENUM ('low', 'high');
CREATE TABLE t (m mood); CREATE TABLE u (m app.mood[]); CREATE TABLE v (m tide, s varchar(5));
"""
MEMBERS = {"t": "low ok high", "u": "low ok", "v": "low high"}
_DELETE = "DELETE FROM pg_enum WHERE"
_OID = "(SELECT oid FROM pg_type WHERE typname = 'tide')"

ENUM_EDITS = {
    f"{_DELETE} enumtypid = 'mood'::regtype AND enumlabel = 'low'": {"t": "ok high"},
    f"{_DELETE} (enumlabel IN ('ok', 'x')) AND enumtypid = to_regtype('app.mood')": {"u": "low"},
    f"{_DELETE} enumlabel = 'low' AND enumtypid = {_OID}": {"v": "high"},
    f"{_DELETE} enumlabel = 'high'": {"t": "low ok", "v": "low"},
    f"{_DELETE} enumlabel = 'absent'": {},
    """DELETE /* old */ FROM pg_catalog."pg_enum" e USING pg_type t
    WHERE t.oid = e.enumtypid AND t.typname = 'mood' AND e.enumlabel = 'ok'""": {
        "t": "low high",
        "u": "low",
    },
    f"""{_DELETE} enumlabel = 'ok' AND enumtypid IN (SELECT t.oid FROM pg_type t JOIN pg_namespace n
    ON n.oid = t.typnamespace WHERE typname = 'mood' AND nspname = 'app')""": {"u": "low"},
    f"WITH gone AS ({_DELETE} enumlabel = 'low' AND enumtypid = {_OID} RETURNING 1) SELECT 1": {
        "v": "high"
    },
    f"DO $$ BEGIN {_DELETE} enumlabel = 'low' AND enumtypid = {_OID}; END $$": {"v": "high"},
    f"UPDATE pg_enum SET enumlabel = 'ebb' WHERE enumlabel = 'low' AND enumtypid = {_OID}": {
        "v": "ebb high"
    },
    """INSERT INTO pg_enum (oid, enumtypid, enumlabel, enumsortorder)
    SELECT 4000000001, 'tide'::regtype::oid, 'spring',
    (SELECT max(enumsortorder) + 1 FROM pg_enum WHERE enumtypid = 'tide'::regtype)""": {
        "v": "low high spring"
    },
}

WELLS = """
CREATE SCHEMA app; CREATE TABLE app."Wells" (id int, spot geometry(PointZ, 4326));
CREATE TABLE wells (id int, spot geometry(Point, 4326), loose geometry);
"""
_ADD = "SELECT AddGeometryColumn"
_KEPT = "id integer, spot geometry(point,4326), loose geometry"

POSTGIS_CALLS = {
    f"{_ADD}('wells', 'g', 4326, 'POINT', 2)": {"wells": f"{_KEPT}, g geometry(point,4326)"},
    f"{_ADD}('', 'wells', 'g', '-1', 'MULTILINESTRING', 3)": {
        "wells": f"{_KEPT}, g geometry(multilinestringz)"
    },
    f"{_ADD}('wells', 'g', 4326, 'POINT', 2, false)": {"wells": f"{_KEPT}, g geometry"},
    f"{_ADD}('wells', 'g', 0, 'GEOMETRY', 2)": {"wells": f"{_KEPT}, g geometry"},
    f"{_ADD}('', 'public', 'wells'::varchar, 'g', 3857, 'POINTM', 3, use_typmod := true)": {
        "wells": f"{_KEPT}, g geometry(pointm,3857)"
    },
    f"""{_ADD}(table_name => 'wells', column_name => 'g', new_type => 'POLYGON', new_dim => 4,
    new_srid => 4326)""": {"wells": f"{_KEPT}, g geometry(polygonzm,4326)"},
    "SELECT * FROM public.DropGeometryColumn('app', 'Wells', 'spot')": {"Wells": "id integer"},
    "SELECT DropGeometryColumn('', '', 'wells', 'spot'), DropGeometryColumn('wells', 'loose')": {
        "wells": "id integer"
    },
    "DO $$ BEGIN PERFORM UpdateGeometrySRID('app', 'Wells', 'spot', 3857); END $$": {
        "Wells": "id integer, spot geometry(pointz,3857)"
    },
    "SELECT UpdateGeometrySRID('wells', 'spot', 4326)": {},
    "SELECT UpdateGeometrySRID('', '', 'wells', 'loose', 3857)": {
        "wells": "id integer, spot geometry(point,4326), loose geometry(geometry,3857)"
    },
    f"""{_ADD}('wells', 'g', 4326, 'POINT', 2, false);
    SELECT UpdateGeometrySRID('wells', 'g', 3857)""": {"wells": f"{_KEPT}, g geometry"},
    "SELECT DropGeometryTable('wells')": {"wells": None},
    "SELECT DropGeometryTable('', 'app', 'Wells'), DropGeometryTable('absent')": {"Wells": None},
}
