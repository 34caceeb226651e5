"""How many tables the fold gets right after a project's whole history of migrations.

    python -m benchmarks.histories postgres path/to/migrations ...

Each folder's `.sql` files run in the order of their names on the stack's server, in a scratch
database under an account that has rights on nothing else. Its catalog is then the truth. Read the
files first: they are someone else's SQL.
"""

import subprocess
import sys
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

from gatekeeper.ddl.native import column_type
from gatekeeper.model.errors import InputError
from tests.ddl.folding import Folder
from tests.stack.handle import unique
from tests.stack.lifecycle import running
from tests.stack.test_ddl_fold import MYSQL_COLUMNS, MYSQL_KEYS, POSTGRES_COLUMNS, POSTGRES_KEYS

OUTCOMES = ("right", "names only", "unknown", "wrong", "missing", "gone")


@contextmanager
def plain_account(stack, dialect):
    """A scratch database, and the command of a client that runs only SQL in it."""
    server, name = stack.server(dialect), unique("history")
    postgres = dialect == "postgres"
    server.execute(f"CREATE USER {name}")
    try:
        with stack.database(dialect, name) as database:
            if postgres:
                server.execute(f"ALTER DATABASE {name} OWNER TO {name}")
                client = ["psql", "-Xq", "-p", str(server.port), "-U", name]
            else:
                server.execute(f"GRANT ALL ON {name}.* TO {name}")
                client = [dialect, "--no-defaults", "--binary-mode", "--force", "--local-infile=0"]
                client += ["-P", str(server.port), "-u", name]
            yield database, [stack.program(client[0]), *client[1:], "-h", server.host, name]
    finally:
        server.execute(f"DROP USER {name}")


def for_client(dialect, script):
    if dialect == "postgres":
        return f"\\restrict {unique()[2:]}\n{script}"  # psql then runs no command of its own
    # A tool that sends each file whole needs no DELIMITER round a routine, but the client does.
    whole = "PROCEDURE" in script.upper() and "DELIMITER" not in script.upper()
    return f"DELIMITER ~~~\n{script}" if whole else script


def real_tables(stack, dialect, scripts):
    """Each table's columns and key, and the errors that the server gave on the way."""
    postgres, errors = dialect == "postgres", []
    with plain_account(stack, dialect) as (database, client):
        for name, script in scripts.items():
            text = for_client(dialect, script)
            done = subprocess.run(client, input=text, capture_output=True, encoding="utf-8")
            errors += [f"{name}: {line}" for line in done.stderr.splitlines() if "ERROR" in line]
        only = "" if postgres else BASE_TABLES
        columns = database.execute((POSTGRES_COLUMNS if postgres else MYSQL_COLUMNS).format(only))
        keys = database.execute((POSTGRES_KEYS if postgres else MYSQL_KEYS).format(only))
    tables = defaultdict(lambda: ([], []))
    for table, name, type_text, nullable, default, _ in columns:
        has_default = default not in (None, "NULL") and not default.startswith("NULL::")
        tables[table][0].append((name, type_text, bool(nullable), has_default))
    for table, name in keys:
        tables[table][1].append(name)
    return dict(tables), errors


BASE_TABLES = """AND table_name IN (SELECT table_name FROM information_schema.tables
    WHERE table_schema = database() AND table_type = 'BASE TABLE')"""


def folded_tables(dialect, scripts):
    folder, errors = Folder(dialect), []
    for name, script in scripts.items():
        try:
            folder.run(script)
        except InputError as error:
            errors.append(f"{name}: {error}")
    return folder, errors


def outcome(dialect, shape, real):
    """One of OUTCOMES, and why."""
    if real is None or shape is None:
        return ("gone", shape) if real is None else ("missing", "")
    if isinstance(shape, str):
        return "unknown", shape
    columns, key = real
    if list(shape.by_name) != [name for name, *_ in columns] or list(shape.key) != key:
        return "wrong", f"{list(shape.by_name)} {shape.key}, not {real}"
    for ours, (name, type_text, nullable, has_default) in zip(shape.columns, columns, strict=True):
        typed = ours.native in (None, column_type(dialect, type_text)[1])
        facets = (ours.nullable, ours.default is not None)
        if not typed or (ours.nullable is not None and facets != (nullable, has_default)):
            return "wrong", f"{ours}, not {name} {type_text} {nullable=} {has_default=}"
    return "right" if all(column.native for column in shape.columns) else "names only", ""


def report(folder, real, errors):
    ours = {t: s for t, s in folder.tables.items() if isinstance(s, str) or s.columns}
    found = {t: outcome(folder.dialect, ours.get(t), real.get(t)) for t in sorted({*ours, *real})}
    counts = (f"{[kind for kind, _ in found.values()].count(o)} {o}" for o in OUTCOMES)
    print(f"  {len(real)} tables: {', '.join(counts)}")
    for table, (kind, why) in found.items():
        if kind != "right":
            print(f"  {kind}: {table}: {why}")
    for error in errors:
        print(f"  {error}")


def read_scripts(path):
    return {file.name: file.read_text("utf-8-sig") for file in sorted(Path(path).glob("*.sql"))}


def main(dialect, *paths):
    with running() as stack:
        for path in paths:
            scripts = read_scripts(path)
            print(f"{path}: {len(scripts)} files")
            real, refused = real_tables(stack, dialect, scripts)
            folder, unread = folded_tables(dialect, scripts)
            report(folder, real, [*(f"server: {e}" for e in refused), *unread])


if __name__ == "__main__":
    main(*sys.argv[1:])
