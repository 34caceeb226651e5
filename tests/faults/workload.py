"""Seeded schema changes, as Debezium and as a migration pipeline would publish them."""

import json

TYPES = [
    ("INT", None, None),
    ("BIGINT", None, None),
    ("VARCHAR", 20, None),
    ("VARCHAR", 80, None),
    ("DECIMAL", 10, 2),
    ("DECIMAL", 12, 4),
]
PIPELINE = "pipeline"
"""This source sends DDL text, which must be folded exactly once. The others are Debezium's."""


def table_change(source, table, columns, ddl, position):
    """A Debezium schema-change record. `columns` maps names to members of TYPES."""
    described = [
        {"name": name, "typeName": kind, "length": length, "scale": scale, "optional": name != "id"}
        for name, (kind, length, scale) in columns.items()
    ]
    where = {"file": "binlog.000001", "pos": position, "row": 0, "server_id": 1}
    return {
        "source": {"connector": "mysql", "name": source, "db": "app", "snapshot": "false"}
        | where
        | {"table": table, "ts_ms": 1_700_000_000_000},
        "databaseName": "app",
        "ddl": ddl,
        "tableChanges": [
            {
                "type": ddl.split()[0],
                "id": f'"app"."{table}"',
                "table": {
                    "primaryKeyColumnNames": ["id"],
                    "columns": [c | {"position": n} for n, c in enumerate(described, 1)],
                },
            }
        ],
    }


def sql_type(kind):
    sizes = ",".join(str(size) for size in kind[1:] if size)
    return f"{kind[0]}({sizes})" if sizes else kind[0]


class Workload:
    def __init__(self, random, tables, sources):
        self._random, self._sent = random, 0
        names = [PIPELINE, *(f"db{n}" for n in range(1, sources))]
        self.sources = names
        self._tables = {(names[n % sources], f"t{n}"): None for n in range(tables)}

    def known_table(self):
        source, table = self._random.choice([key for key, made in self._tables.items() if made])
        return source, f"{source}.app.{table}"

    def change(self):
        """The source and the record of one more change."""
        source, table = key = self._random.choice(list(self._tables))
        self._tables[key], ddl = self._altered(table, self._tables[key])
        return self._published(source, table, self._tables[key], ddl)

    def create(self, source, table):
        """The same for a table that never changes again."""
        return self._published(source, table, *self._altered(table, None))

    def _published(self, source, table, columns, ddl):
        self._sent += 1
        if source == PIPELINE:
            record = {"source": source, "dialect": "mysql", "database": "app", "ddl": ddl}
            return source, json.dumps(record | {"id": str(self._sent)})
        return source, json.dumps(table_change(source, table, columns, ddl, self._sent))

    def _altered(self, table, columns):
        if columns is None:
            return {"id": TYPES[1]}, f"CREATE TABLE {table} (id BIGINT PRIMARY KEY)"
        name = self._random.choice("abcde")
        kind = self._random.choice([kind for kind in TYPES if kind != columns.get(name)])
        if name in columns and self._random.random() < 0.3:
            kept = {other: kind for other, kind in columns.items() if other != name}
            return kept, f"ALTER TABLE {table} DROP COLUMN {name}"
        verb = "MODIFY" if name in columns else "ADD COLUMN"
        return columns | {name: kind}, f"ALTER TABLE {table} {verb} {name} {sql_type(kind)}"
