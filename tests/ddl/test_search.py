import random

from gatekeeper.ddl.catalog.catalog import Catalog
from gatekeeper.ddl.catalog.records import Other

NAMES = ["orders", "my-view", "größe", 'say "hi"', "a\\b", "$", "t1"]


def test_the_index_finds_what_reading_every_record_does_and_in_the_same_order():
    chance, catalog, expected = random.Random(1), Catalog({}, "shop"), {}
    for _ in range(500):
        schema = f"shop.s{chance.randrange(12)}"
        id_ = f"{schema}.v{chance.randrange(3)}"
        if chance.random() < 0.2:
            catalog.remove_under(schema)
            expected = {k: v for k, v in expected.items() if not k.startswith(f"{schema}.")}
        else:
            expected[id_] = chance.sample(NAMES, 2)
            catalog.put(Other(id=id_, reads=expected[id_]))
        name = chance.choice(NAMES)
        found = [record.id for record in catalog.mentioning(Other, name)]
        assert found == [key for key, reads in expected.items() if name in reads]
