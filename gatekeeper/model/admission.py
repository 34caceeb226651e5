"""May this consumer write this? The one answer, for gates, Kafka consumers and exports.

A row is admitted only if it is shown to lie in a stretch of its table's history that is admitted
for the consumer. A fingerprint alone cannot show that: the same one may be admitted in one era and
refused in the next. Whatever is in doubt waits.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.eras import earliest, order, outruns_its_number, possible
from gatekeeper.model.excerpts import Excerpt, as_taken, is_among, omits
from gatekeeper.model.identity import TableName
from gatekeeper.model.positions import CLOCK, Position
from gatekeeper.model.record_keys import RecordKey, keys_differ
from gatekeeper.model.tables import TableId, usual_topics
from gatekeeper.model.translations import Translation
from gatekeeper.model.verdicts import MAX_TOPICS, Action, Stretch, Verdict


class Claim(NamedTuple):
    """What a consumer wants to write: a row from Kafka, or what it read from the database."""

    table: TableName
    fingerprint: str | None
    """None if it shows no shape, as a truncate does not."""
    position: Position | None = None
    record_key: RecordKey = None
    excerpt: Excerpt | None = None
    shape: ColumnSet | None = None
    """Of an excerpt, which is known by its columns where its fingerprint is that of no era."""
    inspected: bool = False
    """The caller has an `Inspector` look inside each document, before that is written."""


class Unjudged(NamedTuple):
    """A statement that is in Kafka, and on which the worker has not ruled yet."""

    place: str
    """For people."""
    position: Position | None
    concerns: Callable[[TableName], bool]


class Published(Protocol):
    """What a consumer knows of the worker's judgement. No call blocks."""

    def owners(self, name: TableName, at: Position | None) -> list[TableId]:
        """As `TableIndex.owners`, over the tables that have a verdict."""

    def verdict(self, table: TableId) -> Verdict | None: ...

    def unjudged(self, source: str) -> Sequence[Unjudged]:
        """A statement leaves this only once `verdict` shows all that came of it."""


class Admission(NamedTuple):
    table: TableId
    """The table that the claim was taken to be of."""
    obstacle: str = ""
    """Why it must wait, in words that follow the table's id. Empty if it need not."""
    news: bool = False
    """The worker has yet to place this shape here, so tell it."""
    judging: bool = False
    """It waits for the worker, and not for an operator."""
    wherever: bool = False
    """It would pass at any position, so that rows like it need not be read."""
    closed: bool = False
    """It lies in an era that is over. Earlier rows like it pass too, and later ones may not."""
    translation: Translation | None = None
    """It may be written only in this way."""
    era: str = ""
    """The name of the era that it lies in, if that is certain."""
    by_columns: bool = False
    """It leaves columns out. An insert with the same schema would not pass."""


def admit(
    claim: Claim, consumer: str | None, published: Published, *, translates: bool = False
) -> Admission:
    """With `translates`, the caller is able to carry out `Admission.translation`."""
    # Asked first: a statement that is judged in between is then in this list, or in the verdict.
    unjudged = published.unjudged(claim.table.source)

    in_rows = _is_row(claim.position)
    owner, *others = published.owners(claim.table, claim.position) if in_rows else [claim.table.id]
    if others:
        fix = "name its database with db in add.fields, or with sources.<name>.database"
        return Admission(claim.table.id, f"could be {' or '.join([owner, *others][:3])}; {fix}")

    admission = _in_history(claim, consumer, owner, published.verdict(owner), translates)
    # A hold or a contract on the id that the row itself gives is not lost with that id.
    if not admission.obstacle and owner != claim.table.id:
        own = published.verdict(claim.table.id)
        if own and _binds(own, published.verdict(owner), consumer):
            # Its documents are inspected against the owner's outlines, and not against these.
            claim = claim._replace(inspected=False)
            admission = _both(admission, _in_history(claim, consumer, own.table, own, translates))
    if admission.obstacle:
        return admission

    names = claim.table, TableName(claim.table.source, owner)
    for statement in (s for s in unjudged if any(map(s.concerns, names))):
        at = claim.position
        if not (at and statement.position and _is_before(at, statement.position)):
            obstacle = f"has a statement that is not judged yet, at {statement.place}"
            return Admission(owner, obstacle, judging=True)
        admission = admission._replace(table=owner, wherever=False, closed=False)
    return admission


def _binds(own: Verdict, owner: Verdict | None, consumer: str | None) -> bool:
    """A pattern may name both ids. The contract is then answered for by the owner alone."""

    def declares(verdict: Verdict) -> bool:
        return consumer in verdict.consumers and consumer not in verdict.by_topic

    if declares(own) and not (owner and declares(owner)):
        return True
    held = own.action is own.action_for(consumer) is Action.PAUSE
    return held or consumer in own.translated


def _both(admitted: Admission, other: Admission) -> Admission:
    stricter = other if other.obstacle or other.translation else admitted
    return stricter._replace(wherever=admitted.wherever and other.wherever, closed=False)


def _in_history(
    claim: Claim, consumer: str | None, table: TableId, verdict: Verdict | None, translates: bool
) -> Admission:
    shape = claim.fingerprint
    if verdict is None:
        unknown = Admission(table, "has no verdict yet; check its id, or adopt it", True, True)
        # A row with no shape could never earn a verdict, and has no column to get wrong.
        shapeless = shape is None or claim.excerpt is Excerpt.KEY
        return Admission(table) if shapeless and _is_row(claim.position) else unknown
    name, eras = verdict.name_for(consumer), verdict.stretches
    at = claim.position.in_its_life(verdict.restarts) if claim.position else None
    alike = look_alikes(claim, verdict)
    places = _places(at, alike, eras) if at or shape else [len(eras) - 1]
    by_columns = bool(shape and places) and not eras[places[-1]].may_show(shape)
    if shape is None:
        news = any(keys_differ(era.record_key, claim.record_key) for era in eras) and not places
    else:
        news = (
            not places
            or not (by_columns or shape in verdict.admitted)
            or bool(at and _needs_placing(at, places, verdict))
            or _is_rerouted(claim, verdict)
        )
    row_by_row = claim.inspected and name in verdict.by_contents
    paused = verdict.action_for(consumer) is Action.PAUSE and not row_by_row
    candidates = [eras[index] for index in places]
    translation = _one_translation(candidates, name) if translates else None
    refused = (
        None if translation else next((e for e in candidates if name not in e.consumers), None)
    )

    drains = verdict.held_from and _is_row(at) and places and places[-1] < len(eras) - 1
    if paused and (news or refused or not drains):
        causes = [finding.message for finding in verdict.causes(consumer)]
        if why := verdict.untranslatable.get(name):
            causes.append(f"it cannot be translated: {why}")
        return Admission(table, f"is paused: {'; '.join(causes)}", news)
    if news:
        what = f"in the shape {shape}" if shape else "with a new key"
        return Admission(table, f"was read {what}, which is not judged yet", True, True)
    if refused is eras[-1] and name in verdict.translated and not translates:
        return Admission(table, f"is admitted for {name} only as its relay translates it")
    if refused or not (
        shape is None or by_columns or translation or verdict.admits(shape, consumer)
    ):
        return Admission(table, _refusal(table, refused or candidates[0], certain=len(places) == 1))

    def treated_alike(era: Stretch) -> bool:
        return era.translations.get(name) == translation if translation else name in era.consumers

    era = candidates[0].name if len(candidates) == 1 else ""
    admitted = Admission(table, translation=translation, era=era, by_columns=by_columns)
    if shape is None or not all(treated_alike(eras[index]) for index in alike):
        return admitted
    present = places[-1] == len(eras) - 1
    # The first key that is seen, as after an upgrade, holds nothing and is only noted.
    first_key = claim.record_key is not None and eras[-1].record_key is None
    noted = present and first_key and not verdict.has_statements
    return admitted._replace(wherever=present, closed=not present, news=noted)


def look_alikes(claim: Claim, verdict: Verdict) -> list[int]:
    """The eras whose rows could look like the claim, wherever it stands."""
    eras = verdict.stretches
    alike = {index for index, era in enumerate(eras) if era.may_show(claim.fingerprint)}
    if claim.shape and omits(as_taken(claim.excerpt, verdict.has_statements), verdict.partial_rows):
        shown = enumerate(map(verdict.shown_in, eras))
        if wider := {index for index, columns in shown if is_among(claim.shape, columns)}:
            # The columns of the retired eras are no longer kept.
            alike |= wider | {index for index, era in enumerate(eras) if not era.starts}
    return [at for at in sorted(alike) if not keys_differ(eras[at].record_key, claim.record_key)]


def _one_translation(eras: Sequence[Stretch], name: str) -> Translation | None:
    """One that is right in whichever of these eras a row lies.

    A shortened varchar leaves rows as they look, so one with no position may lie on either side.
    To translate a row that needs no translation does no harm, unless columns traded names.
    """
    ways = [era.translations.get(name) for era in eras if name not in era.consumers]
    if not ways or (way := ways[0]) is None or any(other != way for other in ways):
        return None
    traded = not way.renames.keys().isdisjoint(way.renames.values())
    return None if traded and len(ways) < len(eras) else way


def _places(at: Position | None, alike: list[int], eras: Sequence[Stretch]) -> list[int]:
    """Of the eras that look like the claim, those in which it may lie."""
    if not _is_row(at) and len(eras) - 1 in alike:
        return alike[-1:]  # A probe shows every facet, so this is the table as it is now.
    return alike if at is None else [index for index in possible(at, eras) if index in alike]


def _needs_placing(at: Position, places: list[int], verdict: Verdict) -> bool:
    """Whether a row that fits an era might yet be a change that the worker has not seen."""
    eras = verdict.stretches
    if len(eras) == 1 or not _is_row(at):
        return False
    # Either may be the first row of a log that was numbered anew.
    below_all = any(at.precedes(start) and at.arrived_after(start) for start in eras[0].starts)
    if (below_all and earliest(at, eras) is None) or outruns_its_number(at, eras):
        return True
    # Offsets order one partition alone. Until the worker has seen a shape arrive in this one, a
    # return to the shape before could not be told from rows that never left it.
    unordered = at.in_kafka and bool(verdict.eras) and not verdict.has_statements
    first = eras[places[0]]
    return unordered and order(at, first) is None and any(era.starts for era in eras[: places[0]])


def _is_rerouted(claim: Claim, verdict: Verdict) -> bool:
    """A shape that suits one topic's readers may not suit those of the next."""
    topic = claim.position.topic if claim.position else ""
    all_kept = 0 < len(verdict.topics) < MAX_TOPICS
    return all_kept and topic not in ("", *verdict.topics, *usual_topics(claim.table.id))


def _is_row(at: Position | None) -> bool:
    return at is not None and at.log != CLOCK


def _is_before(row: Position, statement: Position) -> bool:
    """Unless it is newer by every clock, as a row is once the log has been numbered anew."""
    stated_ms = max(statement.at_ms or 0, statement.record_ms or 0)
    newer = row.arrived_after(statement) and (row.at_ms or 0) > stated_ms
    return row.precedes(statement) and not newer


def _refusal(table: TableId, era: Stretch, *, certain: bool) -> str:
    since = f", from {era.starts[0].text}," if era.starts else ""
    lies = "lies" if certain else "cannot be shown not to lie"
    return (
        f"has a row that {lies} in the earlier shape {era.name}{since} which is not admitted; "
        f"see gatekeeper status {table}, and gatekeeper admit"
    )
