"""Holds documents against their outline, for the scanner, replays, consumers and exports alike."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple, TypeAlias

from pydantic_core import SchemaValidator, ValidationError

from gatekeeper.inside.documents import facts_of, facts_of_update, has_field, parsed
from gatekeeper.inside.matcher import matcher
from gatekeeper.model.contents import MAX_OUTLINES, Inside, JudgedContents, Tally
from gatekeeper.model.events import ContentsSighting
from gatekeeper.model.identity import TableName
from gatekeeper.model.outlines import (
    MAX_PATHS,
    VALUELESS,
    Fact,
    Kind,
    Outline,
    Path,
    in_words,
)
from gatekeeper.model.positions import Position
from gatekeeper.model.verdicts import ANYONE, Verdict

Missed: TypeAlias = dict[Path, int]
"""The fields that were always there until a row lacked them, and how many rows on end have."""


class Inspection(NamedTuple):
    sighting: ContentsSighting | None = None
    """For the decider. A row that waits gives it again each time that it is inspected."""
    obstacle: str = ""
    """Why the row must wait, in words that follow the table's id."""
    judging: bool = False
    """It waits for the worker, and not for an operator."""


_USUAL = Inspection()


class Inspector:
    """For the documents of one column, or of one type of event. Not thread-safe.

    With `gates` it answers for `consumer`, and only a verdict makes a kind usual. Without, it
    reports each fact once and nothing waits. Then it also tells when a field has gone, which is
    for a reader of the newest rows: one that lags would see the field come back.
    """

    def __init__(
        self,
        table: TableName,
        column: str,
        event_type: str = "",
        *,
        gates: bool,
        consumer: str | None = None,
    ) -> None:
        self._table, self._gates, self._consumer = table, gates, consumer
        self._published = JudgedContents(column=column, event_type=event_type, learning=True)
        self._inside, self._name, self._over_limit = Inside(), ANYONE, False
        self._verdict: Verdict | None = None
        self._known = self._refused = Outline()
        """What is published, with what this reader has since reported and need not wait for."""
        self._tallies: dict[str, Tally] = {}
        self._rows_read = self._rows_reported = 0
        self._last: Position | None = None
        self._missed: Missed = {}
        self._gone: set[Path] = set()

    @property
    def learning(self) -> bool:
        """As far as this reader can tell. The decider adds up what all of them have read."""
        return self._published.learning and self._rows_read < self._inside.learning_rows

    def follow(self, verdict: Verdict | None, inside: Inside) -> None:
        """Call it with each new verdict. What was reported and is not in that may come again."""
        every = verdict.contents if verdict else ()
        blank = JudgedContents(
            column=self._published.column, event_type=self._published.event_type, learning=True
        )
        told = next((contents for contents in every if contents.key == blank.key), blank)
        self._over_limit = told is blank and len(every) >= MAX_OUTLINES
        name = verdict.name_for(self._consumer) if verdict else ANYONE
        # A scanner may take up an edit before the decider, which drops what it reports meanwhile.
        earlier, self._verdict = self._verdict, verdict
        unheard = told is blank and earlier and verdict and earlier.inside != verdict.inside
        if not unheard and (told, inside, name) == (self._published, self._inside, self._name):
            return
        forgotten = told.learning and not self._published.learning
        if unheard or forgotten:
            self._tallies, self._rows_read, self._rows_reported = {}, 0, 0
        self._published, self._inside, self._name = told, inside, name
        self._refused = told.refused.get(name, Outline()) if self._gates else Outline()
        self._gone = set(() if self._gates else told.gone)
        missed = {path: n for path, n in self._missed.items() if _is_always(path, told.outline)}
        self._missed = dict.fromkeys(self._gone, 0) | missed
        self._know(told.outline)

    def inspect(self, text: str | bytes | None, position: Position) -> Inspection:
        """Of a partition's next row. `text` is None for SQL's NULL, which teaches nothing."""
        if self._over_limit or text is None:
            return _USUAL
        try:
            document = self._matcher.validate_json(text)
        except ValidationError:
            document = parsed(text)
            return self._examine(facts_of(document, self._known), position, document)
        return self._passed(position, document)

    def foresee(self, text: str | bytes | None) -> Missed | None:
        """None unless `inspect` would have nothing to say. This changes nothing.

        To count the row without inspecting it, give the answer to `pass_over`.
        """
        if self._over_limit or text is None:
            return self._missed
        if self.learning:
            return None
        try:
            document = self._matcher.validate_json(text)
        except ValidationError:
            return None
        if not self._missed:
            return self._missed
        missed, gone, returned = self._track(document)
        return None if gone or returned else missed

    def pass_over(self, foreseen: Missed) -> None:
        self._missed = foreseen

    def inspect_update(self, fields: str, position: Position) -> Inspection:
        """As `inspect`, of a MongoDB update that has only the fields that it set."""
        if self._over_limit:
            return _USUAL
        return self._examine(facts_of_update(parsed(fields), self._known), position)

    def progress(self) -> ContentsSighting | None:
        """The rows that were read since the last sighting, while they count towards learning."""
        if self._last and self._published.learning and self._rows_read > self._rows_reported:
            return self._sighting(self._last)
        return None

    @cached_property
    def _matcher(self) -> SchemaValidator:
        watched = self._known.kinds if self.learning or not self._gates else ()
        required = {path for path in watched if _is_always(path, self._known)} - self._missed.keys()
        required |= {path for path, kind in self._refused if kind == Kind.ABSENT}
        return matcher(self._known, self._refused, required)

    def _know(self, outline: Outline) -> None:
        self._known = outline
        self._recompile()

    def _recompile(self) -> None:
        vars(self).pop("_matcher", None)

    def _examine(self, facts: set[Fact], position: Position, document: object = None) -> Inspection:
        facts -= self._excused(position)
        news = facts - self._known
        if not self.learning:
            lacking = {(path, kind) for path, kind in news if kind == Kind.ABSENT}
            news -= lacking
            self._miss(path for path, _ in lacking)
        sighting = self._sighting(position, facts=self._abridged(news)) if news else None
        if refused := facts & self._refused:
            return Inspection(sighting, self._obstacle(refused))
        if self._gates and any(kind not in VALUELESS for _, kind in news):
            return Inspection(sighting, "has a document that is not judged yet", judging=True)
        if news:
            # A gate makes no maps of its own: a refused kind would be lost among their entries.
            self._know(Outline(self._known | news) if self._gates else self._known.widened(news))
        return self._passed(position, document, sighting)

    def _passed(
        self, position: Position, document: object = None, sighting: ContentsSighting | None = None
    ) -> Inspection:
        if self._missed:
            self._missed, gone, returned = self._track(document)
            if gone or returned:
                self._gone.difference_update(returned)
                sighting = (sighting or self._sighting(position)).but(gone=gone, returned=returned)
        if self.learning:
            self._count(position)
            if not self.learning:
                self._recompile()
                sighting = sighting or self.progress()
        return Inspection(sighting) if sighting else _USUAL

    def _count(self, position: Position) -> None:
        """An export's rows have no offsets, and all that it reads count."""
        partition, offset = position.record or (position.log, position.order[0])
        tally = self._tallies.get(partition) or Tally(first=offset, last=offset - 1, rows=0)
        if offset > tally.last or not position.record:
            self._tallies[partition] = Tally(first=tally.first, last=offset, rows=tally.rows + 1)
            self._rows_read, self._last = self._rows_read + 1, position

    def _miss(self, paths: Iterable[Path]) -> None:
        if not self._gates and (first := {*paths} - self._missed.keys()):
            self._missed |= dict.fromkeys(first, 0)
            self._recompile()

    def _track(self, document: object) -> tuple[Missed, list[Path], list[Path]]:
        """The counts after this row, the fields that have gone with it, and those that are back."""
        missed, gone, returned, limit = self._missed.copy(), [], [], self._inside.absent_rows
        for path, rows in self._missed.items():
            if (there := has_field(document, path, self._known)) is None:
                continue
            missed[path] = 0 if there else rows + 1
            if there and (rows >= limit or path in self._gone):
                returned.append(path)
            elif not there and rows + 1 == limit:
                gone.append(path)
        return missed, gone, returned

    def _excused(self, position: Position) -> set[Fact]:
        return {
            fact
            for excuse in self._published.excuses
            if self._name in excuse.consumers
            if position.record_ms is not None and position.record_ms <= excuse.until_ms
            for fact in excuse.facts.difference(excuse.withheld.get(self._name, ()))
        }

    def _abridged(self, news: set[Fact]) -> frozenset[Fact]:
        """One document may have any number of new keys. Those that are known keep their names."""
        if len(news) <= MAX_PATHS:
            return frozenset(news)
        at_known_paths = (fact for fact in news if fact[0] in self._known.kinds)
        return self._known.widened(news).difference(self._known).union(at_known_paths)

    def _sighting(self, position: Position, facts: frozenset[Fact] = Outline()) -> ContentsSighting:
        self._rows_reported = self._rows_read
        return ContentsSighting(
            table=self._table.id,
            partial=self._table.partial,
            position=position,
            column=self._published.column,
            event_type=self._published.event_type,
            facts=Outline(facts),
            tallies=self._tallies if self._published.learning else {},
        )

    def _obstacle(self, refused: set[Fact]) -> str:
        path, kind = min(refused)
        where, what = self._published.name(path), in_words(kind)
        return f"is paused at a row in which {where} is {what}; see gatekeeper status"


def _is_always(path: Path, outline: Outline) -> bool:
    return path in outline.kinds and (path, Kind.ABSENT) not in outline
