"""What the config tells us of a source, where its records do not say."""

import re
from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator

from gatekeeper.model.base import Section


def _name_or_pattern(topic: str) -> str:
    try:
        re.compile(topic if topic.startswith("^") else "")
    except re.error as error:
        raise ValueError(f"{topic!r} is not a regular expression: {error}") from None
    return topic


TopicPattern = Annotated[str, AfterValidator(_name_or_pattern)]
"""A topic's name, or a regular expression that starts with `^`."""


def is_among(topic: str, entries: Iterable[str]) -> bool:
    return any(re.match(e, topic) if e.startswith("^") else e == topic for e in entries)


class SourceSettings(Section):
    database: str | None = None
    """Completes table ids where records lack the database, as flattened PostgreSQL rows do."""
    topics: tuple[TopicPattern, ...] = ()
    """Topics, or `^` patterns, whose records name no source (Maxwell, Canal) and are this one's."""
    lower_case_table_names: bool = False
    """The server takes `Orders` and `orders` for one table, so its ids are put in lower case."""
