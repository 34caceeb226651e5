"""A store keeps its ledger in memory, and must never decide on what the file no longer says."""

from contextlib import closing

import pytest

from gatekeeper.config.sections import Config
from gatekeeper.model.errors import InputError
from gatekeeper.model.events import Observation, Script
from gatekeeper.model.positions import SUBMITTED, Position
from gatekeeper.verdicts.local import LocalVerdicts


def script(ddl):
    at = Position(text="sent", log=SUBMITTED, order=())
    event = Script(id=ddl, dialect="mysql", database="app", ddl=ddl, position=at)
    return Observation(source="shop", events=(event,))


def names(store):
    return [column.name for column in store.verdict("shop.app.t").columns]


@pytest.fixture
def store(tmp_path):
    with closing(LocalVerdicts(Config(state_dir=tmp_path))) as store:
        store.send(script("CREATE TABLE t (id int)"))
        yield store


def test_it_goes_on_from_what_another_has_written(store, tmp_path):
    with closing(LocalVerdicts(Config(state_dir=tmp_path))) as other:
        other.send(script("ALTER TABLE t ADD a int"))
    store.send(script("ALTER TABLE t ADD b int"))
    assert names(store) == ["id", "a", "b"]


def test_it_forgets_what_a_failed_transaction_did(store):
    with pytest.raises(InputError):
        store.request_all([script("ALTER TABLE t ADD a int"), script("ALTER TABLE")])
    store.send(script("ALTER TABLE t ADD b int"))
    assert names(store) == ["id", "b"]
