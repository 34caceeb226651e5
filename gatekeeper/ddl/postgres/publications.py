"""CREATE, ALTER and DROP PUBLICATION. Each notes what was being sent of the tables that it reaches.

A publication that is first met in an ALTER or a DROP was made elsewhere, as Debezium makes its
own. It is presumed to send all of every table, until the statements show otherwise.
"""

import hashlib
from collections.abc import Iterator

from gatekeeper.ddl.catalog.change import RUN_TIME, Change
from gatekeeper.ddl.catalog.feeds import feed, listed
from gatekeeper.ddl.catalog.records import Listing, Publication, Table
from gatekeeper.ddl.postgres.create import names_in
from gatekeeper.ddl.postgres.family import descendants
from gatekeeper.ddl.postgres.syntax import Publish, PublishedTable
from gatekeeper.ddl.syntax.lexer import Unreadable
from gatekeeper.model.tables import table_id

_DEBEZIUMS = "dbz_publication"
"""The name that the connector gives its own, which so exists although no script made it."""


def follow(change: Change, statement: Publish) -> None:
    known = change.catalog.get(Publication, id_ := _id(change, statement.name))
    publication = known or Publication(id=id_, presumed=True)
    match statement.verb:
        case "create" if known and "duplicate_object" in change.caught:
            raise Unreadable("the publication exists", "duplicate_object")
        case "create" if known and change.doubtful:
            return  # it would fail, so this is the branch that does not run
        case "create":
            _clear(change, known)
            publication = Publication(id=id_, all_tables=statement.all_tables)
            _configure(publication, statement.options)
            _add(change, publication, statement)
        case "add":
            _add(change, publication, statement)
        case "drop":
            _remove(change, publication, statement)
        case "set":
            _warn_of_unseen(change, publication, statement)
            _clear(change, publication)
            publication.schemas, publication.presumed, publication.left = [], False, []
            _add(change, publication, statement)
        case "configure":
            _note_all(change, publication)
            _configure(publication, statement.options)
    change.catalog.put(publication)


def drop(change: Change, name: str, *, if_exists: bool) -> None:
    id_ = _id(change, name)
    guarded = if_exists or change.doubtful or "undefined_object" in change.caught
    exists = not guarded or name == _DEBEZIUMS or RUN_TIME in name
    presumed = Publication(id=id_, presumed=True) if exists else None
    _clear(change, change.catalog.get(Publication, id_) or presumed)
    change.catalog.remove(Publication, id_)


def rename(change: Change, old: str, new: str) -> None:
    """A connector asks for its publication by name, so the old one has lost every table."""
    old_id, new_id = _id(change, old), _id(change, new)
    publication = change.catalog.get(Publication, old_id) or Publication(id=old_id, presumed=True)
    for table in _note_all(change, publication):
        if listing := table.listings.pop(old_id, None):
            table.listings[new_id] = listing
            change.catalog.put(table)
    change.catalog.remove(Publication, old_id)
    change.catalog.put(publication.model_copy(update={"id": new_id}))


def rename_schema(change: Change, old: str, new: str) -> None:
    before, after = _prefix(change, old), _prefix(change, new)
    for publication in change.catalog.mentioning(Publication, before):
        publication.schemas = [after if each == before else each for each in publication.schemas]
        change.catalog.put(publication)


def _add(change: Change, publication: Publication, statement: Publish) -> None:
    prefixes = (_prefix(change, schema) for schema in statement.schemas)
    publication.schemas = list(dict.fromkeys([*publication.schemas, *prefixes]))
    for entry in statement.tables:
        for table in _known(change, entry):
            # A second ADD is an error, and leaves the first as it is.
            table.listings.setdefault(publication.id, _listing(entry))
            change.catalog.put(table)


def _remove(change: Change, publication: Publication, statement: Publish) -> None:
    prefixes = tuple(_prefix(change, schema) for schema in statement.schemas)
    leaving = (
        [t for t in _note_all(change, publication) if t.id.startswith(prefixes)] if prefixes else []
    )
    publication.schemas = [each for each in publication.schemas if each not in prefixes]
    guarded = change.doubtful or "undefined_object" in change.caught
    for entry in statement.tables:
        id_ = change.scope.table(entry.name)
        if id_ and RUN_TIME in id_:
            raise Unreadable("a table that is named at run time leaves a publication")
        if id_ and not change.catalog.has(Table, id_):
            change.effects.unpublish(id_, f"it is no longer in the publication {statement.name}")
        for table in _known(change, entry):
            # The statement succeeds, so a table that was never seen to join did so elsewhere.
            whole = None if guarded else listed(publication, table, Listing())
            if sent := feed(publication, table) or whole:
                change.effects.feeds.setdefault((table.id, publication.id), sent)
                change.effects.lapsed.add(table.id)
            table.listings.pop(publication.id, None)
            change.catalog.put(table)
            leaving.append(table)
    if publication.presumed:
        publication.left = list(dict.fromkeys([*publication.left, *(t.id for t in leaving)]))


def _warn_of_unseen(change: Change, publication: Publication, statement: Publish) -> None:
    """With no record of a table, nothing shows that it was sent no more fully before."""
    for entry in statement.tables:
        id_ = change.scope.table(entry.name)
        if (entry.columns or entry.row_filter) and id_ and not change.catalog.has(Table, id_):
            cause = f"the publication {Publication.name_in(publication.id)} now sends a part of it"
            change.effects.unpublish(id_, cause)


def _clear(change: Change, publication: Publication | None) -> None:
    for table in _note_all(change, publication) if publication else ():
        if publication and table.listings.pop(publication.id, None):
            change.catalog.put(table)


def _note_all(change: Change, publication: Publication) -> list[Table]:
    """Gives the tables that it sends."""
    prefix, members = change.scope.prefix(), []
    for table in change.catalog.mentioning(Table, prefix):
        if table.id.startswith(prefix) and (sent := feed(publication, table)):
            change.effects.feeds.setdefault((table.id, publication.id), sent)
            members.append(table)
    return members


def _known(change: Change, entry: PublishedTable) -> Iterator[Table]:
    """Partitions are sent by way of their parent, where other children are listed beside it."""
    if table := change.catalog.get(Table, change.scope.table(entry.name) or ""):
        children = [] if entry.only else descendants(change, table)
        yield from (table, *(child for child in children if not child.partition))


def _listing(entry: PublishedTable) -> Listing:
    text = entry.row_filter
    return Listing(
        columns=entry.columns,
        row_filter=text and hashlib.sha256(text.encode()).hexdigest()[:16],
        filtered_by=names_in(text or ""),
    )


def _configure(publication: Publication, options: dict[str, str]) -> None:
    if (publish := options.get("publish")) is not None:
        publication.operations = publish.lower().replace('"', " ").replace(",", " ").split()
    if (generated := options.get("publish_generated_columns")) is not None:
        publication.generated = generated.lower() == "stored"


def _id(change: Change, name: str) -> str:
    return change.scope.id((Publication.SCHEMA, name))


def _prefix(change: Change, schema: str | None) -> str:
    """None is the current schema."""
    database, current, _ = change.scope.pieces(("t",))
    return table_id(change.catalog.source, database, schema or current) + "."
