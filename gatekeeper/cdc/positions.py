"""Places in a source's log, from the way that each connector writes them."""

import json
import re
from functools import partial

from gatekeeper.cdc.record import Document, Origin
from gatekeeper.model.errors import InputError
from gatekeeper.model.positions import Position

_FILE_NUMBER = re.compile(r"\.(\d+)$")
_MYSQL_GTID = re.compile(r"([0-9a-f-]{36}(?::[a-z_]\w*)?):(?:\d+-)?(\d+)", re.IGNORECASE)
_MARIADB_GTID = re.compile(r"(\d+)-\d+-(\d+)")
_HEX_LSN = re.compile(r"[0-9a-f]+:[0-9a-f]+:[0-9a-f]+", re.IGNORECASE)
_SCN = re.compile(r"(?:^|,)(\d+)")


def source_position(source: Document, origin: Origin) -> Position:
    """From a Debezium `source` block or history `position`; else the record's place in Kafka."""
    try:
        return _position(source, origin)
    except (ArithmeticError, TypeError, ValueError):
        raise InputError("its time or its position in the source's log is malformed") from None


def _position(source: Document, origin: Origin) -> Position:
    at_ms = int(source.get("ts_ms") or 0) or 1000 * int(source.get("ts_sec") or 0)
    seen_at = partial(
        Position,
        at_ms=at_ms or origin.timestamp_ms,
        record=(f"{origin.topic}/{origin.partition}", origin.offset),
        record_ms=origin.timestamp_ms,
    )
    match source:
        case {"file": str(file), "pos": pos} if pos and (number := _FILE_NUMBER.search(file)):
            # A snapshot reports server 0, and its position is that of whichever server it read.
            server = int(source.get("server_id") or 0)
            return seen_at(
                text=f"{file}:{pos}",
                log="binlog",
                order=(int(number[1]), int(pos), int(source.get("row") or 0)),
                server=str(server) if server else None,
                gtid=gtid(source.get("gtid")),
            )
        case {"sequence": str(sequence)} if sequence.startswith("["):
            # `lsn` alone steps back between transactions; the commit before it does not.
            # Debezium 1.5 and 1.6 leave the list empty in a snapshot.
            previous_commit, lsn = json.loads(sequence) or (None, source.get("lsn"))
            if lsn:
                high, low = divmod(int(lsn), 1 << 32)
                order = int(previous_commit or lsn), int(lsn)
                return seen_at(text=f"{high:X}/{low:X}", log="lsn", order=order)
        case {"commit_lsn": str(commit)} if _HEX_LSN.fullmatch(commit):
            serial = int(source.get("event_serial_no") or 0)
            return seen_at(
                text=commit,
                # Each database of a server has a log of its own.
                log=f"lsn/{source.get('db') or ''}",
                order=(*_hex_lsn(commit), *_hex_lsn(source.get("change_lsn")), serial),
            )
        case {"scn": scn} if str(scn).isdecimal():
            # The history has one commit SCN for each redo thread, with more after a colon.
            commits = map(int, _SCN.findall(str(source.get("commit_scn"))))
            order = max([int(scn), *commits]), int(scn)
            return seen_at(text=f"scn {scn}", log="scn", order=order)
    return origin.position(at_ms).model_copy(update={"gtid": gtid(source.get("gtid"))})


def gtid(text: str | None) -> tuple[str, int] | None:
    """The last transaction of one origin. A set with several origins does not say which is last."""
    found = _MYSQL_GTID.fullmatch(text or "") or _MARIADB_GTID.fullmatch(text or "")
    return (found[1].lower(), int(found[2])) if found else None


def _hex_lsn(text: str | None) -> tuple[int, ...]:
    known = text and _HEX_LSN.fullmatch(text)
    return tuple(int(piece, 16) for piece in known[0].split(":")) if known else (0, 0, 0)
