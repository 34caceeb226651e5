"""Times from the real databases, in a CSV and as text."""

import csv

import pytest
import yaml

from tests.export.shop import Shop
from tests.released.checkout import released

pytestmark = pytest.mark.stack


def settings(db, **more):
    relation = ["public", "orders"] if db.dialect == "postgres" else [db.name, "orders"]
    return {"url": db.url, "relation": relation, "cursor": "id", "chunk": None, **more}


def cells(shop):
    found = []
    for part in sorted(shop.out.glob("*.csv")):
        with part.open(newline="") as file:
            found += (row["at"] for row in csv.DictReader(file))
    return found


@pytest.mark.parametrize(
    ("dialect", "odd", "was"),
    [
        ("mysql", "-838:59:58.500000", "-3020398500000"),
        ("postgres", "24:00:00.000000", "<value out of range: 86400000000>"),
    ],
)
def test_a_csv_that_the_first_release_began_goes_on_in_one_spelling(
    stack, tmp_path, dialect, odd, was
):
    shop = Shop(tmp_path)
    with stack.database(dialect) as db, released() as first:
        db.execute(
            "CREATE TABLE orders (id int PRIMARY KEY, at time(6))",
            f"INSERT INTO orders VALUES (1, '{odd}')",
        )
        export = settings(db, format="csv")
        (tmp_path / "gatekeeper.yaml").write_text(yaml.safe_dump(shop.settings(**export)))
        first.python("-m", "gatekeeper", "export", "orders", cwd=tmp_path, check=True)
        assert cells(shop) == [was]
        db.execute(f"INSERT INTO orders VALUES (2, '09:30:00'), (3, '{odd}')")
        shop.export(shop.config(**export))
    assert cells(shop) == [odd, "09:30:00.000000", odd]


@pytest.mark.parametrize("switch", [{"portable": True}, {"types": {"at": "string"}}])
@pytest.mark.parametrize(("dialect", "odd"), [("mysql", "-838:59:58"), ("postgres", "24:00:00")])
def test_earlier_and_later_times_become_the_same_text(stack, tmp_path, dialect, odd, switch):
    shop = Shop(tmp_path)
    with stack.database(dialect) as db:
        db.execute(
            "CREATE TABLE orders (id int PRIMARY KEY, at time(6))",
            f"INSERT INTO orders VALUES (1, '{odd}'), (2, '09:30:00.5')",
        )
        shop.export(shop.config(**settings(db)))
        db.execute(f"INSERT INTO orders VALUES (3, '{odd}'), (4, '09:30:00.5')")
        shop.export(shop.config(**settings(db, **switch)))
    assert shop.column("at") == [odd, "09:30:00.5"] * 2
