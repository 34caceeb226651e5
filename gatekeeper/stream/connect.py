"""Opens the board that the config names, and finds tables on it."""

from difflib import get_close_matches

from gatekeeper.config.sections import Config
from gatekeeper.model.errors import InputError
from gatekeeper.model.tables import TableId
from gatekeeper.model.verdicts import Verdict
from gatekeeper.stream.board import Board
from gatekeeper.stream.kafka_board import KafkaBoard


def open_board(config: Config) -> Board:
    """Blocks until every verdict is read. The caller closes it."""
    if config.kafka:
        return KafkaBoard(config)
    # It brings the whole engine with it, which a reader of Kafka has no use for.
    from gatekeeper.stream.local_board import LocalBoard

    return LocalBoard(config)


def known(board: Board, table: str) -> Verdict:
    """The table's verdict, or an error that names the nearest id."""
    if verdict := board.verdict(TableId(table)):
        return verdict
    tables = board.tables()
    longer = [name for name in tables if name.lower().endswith(f".{table.lower()}")]
    if nearest := longer or get_close_matches(table, tables, n=1, cutoff=0):
        raise InputError(f"{table} is not a known table; the nearest is {nearest[0]}")
    raise InputError(f"{table} is not a known table, and no other is yet; see gatekeeper adopt")
