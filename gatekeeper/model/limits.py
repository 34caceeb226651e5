"""Input past these sizes is refused, so that time and memory stay linear below them."""

MAX_STATEMENT_CHARS = 1_000_000
"""One statement that defines or alters a table. Data statements are skipped at any size."""

MAX_COLUMNS = 4096
"""Columns of one table, which is MySQL's own limit and above the other databases'."""

MAX_DEPTH = 64
"""Nesting of types, schemas and parentheses."""

MAX_RECORD_BYTES = 8 * 1024 * 1024
"""One Kafka record value."""

MAX_MESSAGE_BYTES = 1_000_000
"""Key and value of a record of our own. A broker takes this much unless it is set otherwise."""


def clipped(text: str, most: int = 500) -> str:
    """For words that may quote a name of any length, in a message or a record that must fit."""
    return text if len(text) <= most else f"{text[: most - 3]}..."
