"""State records of any size, through a topic that takes little and is compacted."""

import random

import pytest

from gatekeeper.model.errors import InputError
from gatekeeper.worker.decider.packing import Packing

ROOM = 8192


def noise(size):
    return random.Random(size).randbytes(size // 2).hex()


def compacted(log):
    return [(key, text) for key, text in dict(log).items() if text is not None]


def loaded(log):
    return dict(compacted(Packing(ROOM).unpack(log)))


@pytest.mark.parametrize("key", ["table/größe", f"table/{noise(3 * ROOM)}"], ids=["short", "long"])
@pytest.mark.parametrize("kept", [list, compacted])
def test_a_record_reads_back_as_it_grows_shrinks_and_goes(key, kept):
    log = [("other", "{}")]
    for text in (
        "{}",
        noise(9 * ROOM),
        "é" * (ROOM // 2),
        noise(3 * ROOM),
        "{}",
        noise(ROOM),
        None,
    ):
        packing = Packing(ROOM)  # as after a restart
        list(packing.unpack(kept(log)))
        log += packing.pack(key, text)
        assert loaded(kept(log)) == {"other": "{}"} | ({key: text} if text else {})
    assert max(len(f"{name}{text or ''}".encode()) for name, text in log) <= ROOM
    assert compacted(log) == [("other", "{}")]


def test_a_record_that_fits_is_stored_as_the_first_release_reads_it():
    assert list(Packing(ROOM).pack("table/t", '{"version":1}')) == [("table/t", '{"version":1}')]


@pytest.mark.parametrize("lost", [slice(1, 2), slice(-1, None), slice(1, None)])
def test_a_missing_part_is_never_taken_for_a_missing_table(lost):
    log = list(Packing(ROOM).pack("table/t", noise(9 * ROOM)))
    del log[lost]
    with pytest.raises(InputError, match="lacks a part"):
        loaded(log)
