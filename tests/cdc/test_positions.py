from itertools import pairwise

import pytest

from gatekeeper.cdc.positions import source_position
from gatekeeper.cdc.record import Origin

SERVER = "f3d43c42-0025-11f2-ae96-02fc00000001"
HISTORIES = {
    "binlog": [
        {"file": "log.999999", "pos": 900, "server_id": 0},
        {"file": "log.999999", "pos": 900, "row": 1, "server_id": 1},
        {"file": "log.1000000", "pos": 4, "server_id": 1},
    ],
    "mysql failover": [
        {"file": "a.000009", "pos": 900, "server_id": 1, "gtid": f"{SERVER}:9"},
        {"file": "b.000001", "pos": 4, "server_id": 2, "gtid": f"{SERVER}:10"},
    ],
    "mariadb failover": [
        {"file": "a.000009", "pos": 900, "server_id": 1, "gtid": "0-1-9"},
        {"file": "b.000001", "pos": 4, "server_id": 2, "gtid": "0-2-10"},
    ],
    "postgres": [
        {"sequence": "[]", "lsn": 80},
        {"sequence": '[null,"90"]'},
        {"sequence": '["100","300"]'},
        {"sequence": '["400","200"]'},
        {"sequence": '[null,"1000"]'},
    ],
    "sqlserver": [
        {"commit_lsn": "00000027:00000758:0005", "change_lsn": None},
        {"commit_lsn": "00000027:00000758:0005", "change_lsn": "00000027:00000758:0003"},
        {"commit_lsn": "00000027:00000a00:0001", "change_lsn": "00000027:00000001:0001"},
    ],
    "oracle": [{"scn": "99"}, {"scn": "90", "commit_scn": "100"}, {"scn": "101"}],
}


@pytest.mark.parametrize("sources", HISTORIES.values(), ids=HISTORIES)
def test_positions_follow_the_order_of_commits(sources):
    positions = [source_position(source, Origin()) for source in sources]
    assert all(earlier.compare(later) < 0 for earlier, later in pairwise(positions))


def test_a_record_with_no_position_is_placed_by_kafka():
    origin = Origin("rows", 2, 40, timestamp_ms=5)
    position = source_position({"file": "", "pos": 0}, origin)
    assert (position.log, position.order, position.at_ms) == ("rows/2", (40,), 5)
    assert source_position({"ts_ms": 3}, origin).at_ms == 3
