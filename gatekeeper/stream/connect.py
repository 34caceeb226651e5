"""Opens the board that the config names."""

from gatekeeper.config.sections import Config
from gatekeeper.stream.board import Board
from gatekeeper.stream.kafka_board import KafkaBoard


def open_board(config: Config) -> Board:
    """Blocks until every verdict is read. The caller closes it."""
    if config.kafka:
        return KafkaBoard(config)
    # It brings the whole engine with it, which a reader of Kafka has no use for.
    from gatekeeper.stream.local_board import LocalBoard

    return LocalBoard(config)
