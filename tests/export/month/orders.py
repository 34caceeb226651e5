"""A real table whose rows and columns change at random, and which knows what each change does."""

import itertools
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from random import Random

from tests.stack.databases import Database

LOOKBACK = 60
FIXED = ("id", "updated_at", "version")

DECLARED = {
    "int": ("int", "int"),
    "bigint": ("bigint", "bigint"),
    "money": ("numeric(12,2)", "decimal(12,2)"),
    "rate": ("numeric(16,4)", "decimal(16,4)"),
    "double": ("float8", "double"),
    "word": ("varchar(20)", "varchar(20)"),
    "text": ("text", "text"),
    "moment": ("timestamp(6)", "datetime(6)"),
    "second": ("timestamp(0)", "datetime(0)"),
    "instant": ("timestamptz", None),
    "flag": ("boolean", None),
}
"""On PostgreSQL, and on the others."""

WIDENINGS = [("int", "bigint"), ("int", "money"), ("money", "rate"), ("word", "text")]
ROUNDINGS = [("rate", "money"), ("money", "int"), ("double", "money"), ("moment", "second")]
EXPRESSIONS = [
    ("int", "bigint", "{} * 100"),
    ("int", "int", "{} + 1"),
    ("int", "flag", "{} = 1"),
    ("bigint", "instant", "to_timestamp({})"),
    ("moment", "instant", "{} AT TIME ZONE 'America/New_York'"),
    ("word", "text", "upper({})"),
    ("text", "text", "reverse({})"),
    ("money", "rate", "{} / 100"),
]


@dataclass
class Orders:
    database: Database
    random: Random
    columns: dict = field(default_factory=dict)
    clock: datetime = datetime(2026, 1, 1)
    ids: list = field(default_factory=list)
    log: list = field(default_factory=list)

    def __post_init__(self):
        self.postgres = self.database.dialect == "postgres"
        self._connection = self.database.connect()
        self._numbers, self._versions = itertools.count(1), itertools.count(1)
        kinds = ["int", "int", "bigint", "money", "rate", "double", "word", "moment"]
        self.columns = {f"c{next(self._numbers)}": kind for kind in kinds}
        own = ", ".join(f"{name} {self._declared(kind)}" for name, kind in self.columns.items())
        self._sql(
            f"CREATE TABLE orders (id int PRIMARY KEY, updated_at {self._declared('second')} "
            f"NOT NULL, version int NOT NULL, {own})"
        )
        for _ in range(20):
            self._insert()

    def close(self):
        self._connection.close()

    def rows(self):
        with self._connection.cursor() as cursor:
            cursor.execute("SELECT * FROM orders")
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    def write(self):
        """The clock often stands still, and some rows are stamped well before they commit."""
        self.clock += timedelta(seconds=self.random.choice([0, 0, 1, 40, 3600]))
        for _ in range(self.random.choice([0, 1, 4, 8])):
            self.random.choice([self._insert, self._insert, self._update, self._delete])()

    def alter(self):
        """Returns whether every row that was exported before can still be made right."""
        changes = [self._add, self._add, self._widen, self._widen, self._rename, self._drop]
        changes += [self._round, self._make_again, self._tidy]
        changes += [self._compute] * 3 * self.postgres
        while (harmless := self.random.choice(changes)()) is None:
            pass
        return harmless

    def _insert(self):
        self.ids.append(next(self._numbers))
        values = {"id": self.ids[-1]} | self._stamps() | {c: self._value(c) for c in self.columns}
        listed = ", ".join(map(str, values.values()))
        self._sql(f"INSERT INTO orders ({', '.join(values)}) VALUES ({listed})")

    def _update(self):
        column = self.random.choice(list(self.columns))
        values = self._stamps() | {column: self._value(column)}
        listed = ", ".join(f"{name} = {value}" for name, value in values.items())
        row = self.random.choice([self.ids[-1], self.random.choice(self.ids)])
        self._sql(f"UPDATE orders SET {listed} WHERE id = {row}")

    def _delete(self):
        self._sql(f"DELETE FROM orders WHERE id = {self.ids.pop(self._any(len(self.ids)))}")

    def _add(self):
        name, kind = f"c{next(self._numbers)}", self.random.choice(["int", "money", "word"])
        self.columns[name] = kind
        add = f"ALTER TABLE orders ADD {name} {self._declared(kind)}"
        default = f"{add} DEFAULT {self._value(name)}"
        self._sql(
            *self.random.choice(
                [
                    [add],
                    [default],
                    [default, f"ALTER TABLE orders ALTER {name} SET DEFAULT {self._value(name)}"],
                    [add, f"UPDATE orders SET {name} = id"],
                ]
            )
        )
        return True

    def _widen(self):
        return self._retype(*self.random.choice(WIDENINGS)) and True

    def _round(self):
        return self._retype(*self.random.choice(ROUNDINGS)) and False

    def _compute(self):
        return self._retype(*self.random.choice(EXPRESSIONS)) and False

    def _retype(self, old, new, using=None):
        if not (names := [name for name, kind in self.columns.items() if kind == old]):
            return None
        name = self.random.choice(names)
        self.columns[name], declared = new, self._declared(new)
        # Each is small enough for any type that it may be given next.
        if using and self._too_large(name, old):
            self.columns[name] = old
            return None
        action = f"ALTER {name} TYPE {declared}" if self.postgres else f"MODIFY {name} {declared}"
        if using:
            self._sql(f"ALTER TABLE orders ALTER {name} DROP DEFAULT")
            action += f" USING {using.format(name)}"
        self._sql(f"ALTER TABLE orders {action}")
        return name

    def _too_large(self, name, kind):
        return kind == "int" and any((row[name] or 0) > 10**6 for row in self.rows())

    def _rename(self):
        old, new = self.random.choice(list(self.columns)), f"c{next(self._numbers)}"
        self.columns[new] = self.columns.pop(old)
        self._sql(f"ALTER TABLE orders RENAME COLUMN {old} TO {new}")
        return True

    def _drop(self):
        if len(self.columns) < 6:
            return None
        del self.columns[name := self.random.choice(list(self.columns))]
        self._sql(f"ALTER TABLE orders DROP {name}")
        return True

    def _make_again(self):
        name = self.random.choice(list(self.columns))
        declared = self._declared(self.columns[name])
        # In the same place, MySQL shows it no more than an UPDATE that leaves the cursor alone.
        before = list(self.rows()[0]).index
        place = "" if self.postgres or before(name) < before("id") else " FIRST"
        self._sql(
            f"ALTER TABLE orders DROP {name}", f"ALTER TABLE orders ADD {name} {declared}{place}"
        )
        return False

    def _tidy(self):
        self._sql("VACUUM FULL orders" if self.postgres else "ALTER TABLE orders FORCE")
        return True

    def _stamps(self):
        late = timedelta(seconds=self.random.choice([0, 0, 0, self._any(LOOKBACK)]))
        return {"updated_at": f"'{self.clock - late}'", "version": next(self._versions)}

    def _value(self, column):
        number = self._any(100_000)
        moment = datetime(2020, 1, 1) + timedelta(seconds=number * 977, microseconds=number)
        values = {
            "int": number,
            "bigint": number * 20_011,
            "money": f"{number / 100:.2f}",
            "rate": f"{number / 10_000:.4f}",
            "double": number / 7,
            "word": f"'w{number}é'",
            "text": f"'t, \"{number}\"'",
            "moment": f"'{moment}'",
            "second": f"'{moment.replace(microsecond=0)}'",
            "instant": f"'{moment}+02'",
            "flag": number % 2 == 0,
        }
        return "NULL" if number % 9 == 0 else values[self.columns[column]]

    def _declared(self, kind):
        return DECLARED[kind][not self.postgres]

    def _any(self, below):
        return self.random.randrange(below)

    def _sql(self, *statements):
        with self._connection.cursor() as cursor:
            for statement in statements:
                self.log += [statement] * (not statement.startswith(("INSERT", "DELETE")))
                cursor.execute(statement)
