"""What is known of the JSON documents in a table's columns, and who may be given which.

No era is needed to admit a document: it passes if each of its facts is in the outline, and is not
refused for the consumer. So a consumer stops at the very row that shows a new kind.
"""

from collections.abc import Iterable
from typing import Annotated, Final

from pydantic import Field

from gatekeeper.model.base import ABSENT_IF_EMPTY, Value
from gatekeeper.model.findings import Finding
from gatekeeper.model.outlines import Facts, Outline, Path, Paths, path_text
from gatekeeper.model.positions import Position

MAX_OUTLINES: Final = 64
"""Of one table: one for each column, or for each type of event. Further ones are not judged."""

PLACEHOLDER: Final = "__debezium_unavailable_value"
"""What Debezium sends by default for a large value that an update left as it was."""

_RareFacts = Annotated[Facts, Field(exclude_if=lambda facts: not facts)]


class Inside(Value):
    """Whose contents are judged, and how patiently."""

    columns: tuple[str, ...] | None = None
    """Beside those that the rows' format marks as documents. Empty for none at all."""
    learning_rows: int = 1000
    """The first rows, whose kinds are all taken as usual."""
    absent_rows: int = 1000
    """A field that was always there is gone once this many rows on end have lacked it."""
    placeholder: str = PLACEHOLDER

    def among(self, columns: Iterable[str], documents: Iterable[str] = ()) -> list[str]:
        """Those of a table's columns that are judged. A name may be given in any letter case."""
        judged = () if self.columns == () else (*(self.columns or ()), *documents)
        named = {name.casefold() for name in judged}
        return [column for column in columns if column.casefold() in named] if named else []


class Tally(Value):
    """How many rows one reader has read of one partition, and between which offsets."""

    first: int
    last: int
    rows: int


class Excuse(Value):
    """An operator has let through the rows that had these facts, without making them usual."""

    facts: Facts
    until_ms: int
    """It is for the records that were written to Kafka by then."""
    consumers: tuple[str, ...]
    """With `*` it is for all, and a verdict lists those of today."""
    by_name: Annotated[tuple[str, ...], ABSENT_IF_EMPTY] = ()
    """Those for whom it overrides a contract."""
    withheld: Annotated[dict[str, Facts], ABSENT_IF_EMPTY] = {}
    """In a verdict, those of the facts that each other consumer's contract rules out."""


class Contents(Value):
    """Of one column, or in an outbox of one type of event."""

    column: str
    event_type: Annotated[str, Field(exclude_if=lambda name: not name)] = ""
    outline: Facts = Outline()
    """All that was seen, whether or not it is admitted."""
    learning: Annotated[bool, ABSENT_IF_EMPTY] = False
    contested: _RareFacts = Outline()
    """The new kinds that nobody has accepted."""
    since: Annotated[Position | None, ABSENT_IF_EMPTY] = None
    """The row that showed the first of those."""
    gone: Paths = ()
    set_aside: _RareFacts = Outline()
    """Usual kinds that an admit took out of `outline`, so that the next row with one is seen."""
    inherited: _RareFacts = Outline()
    """A map's usual kinds, at a key that a contract has made a field, until a row has one there."""
    excuses: Annotated[tuple[Excuse, ...], ABSENT_IF_EMPTY] = ()
    waived: Annotated[dict[str, Facts], ABSENT_IF_EMPTY] = {}
    """What an operator has admitted for each consumer by name, while that is in the outline."""

    @property
    def key(self) -> tuple[str, str]:
        return self.column, self.event_type

    @property
    def usual(self) -> Outline:
        return Outline((self.outline - self.contested) | self.set_aside | self.inherited)

    def name(self, path: Path = ()) -> str:
        """For people: `attrs.size`, or `payload.total of OrderPaid`."""
        text = path_text(self.column, path)
        return f"{text} of {self.event_type}" if self.event_type else text


class JudgedContents(Contents):
    refused: Annotated[dict[str, Facts], ABSENT_IF_EMPTY] = {}
    """By consumer, the facts that make a row wait. `*` is the unlisted ones."""
    fingerprint: Annotated[str | None, ABSENT_IF_EMPTY] = None
    """What an admit quotes, while anything is contested or refused."""

    def is_waived(self, consumer: str) -> bool:
        """Whether all that it is refused has been admitted for it, in the rows up to then."""
        return self.refused.get(consumer, Outline()) <= self.waived.get(consumer, Outline())

    def stops(self, consumer: str, finding: Finding) -> bool:
        """Whether the consumer is refused some rows for this finding."""
        paths = {path_text(self.column, path) for path, _ in self.refused.get(consumer, ())}
        return finding.inside and finding.consumer in (None, consumer) and finding.column in paths
