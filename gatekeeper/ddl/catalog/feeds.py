"""What one of PostgreSQL's publications sends of one table."""

from collections.abc import Iterator
from typing import NamedTuple

from gatekeeper.ddl.catalog.catalog import Catalog
from gatekeeper.ddl.catalog.records import Listing, Publication, Table


class Feed(NamedTuple):
    columns: tuple[str, ...]
    row_filter: str | None
    operations: tuple[str, ...]


def feed(publication: Publication, table: Table) -> Feed | None:
    """None if the table is not in it. A table that is in it twice is sent whole."""
    if publication.all_tables or table.id.startswith(tuple(publication.schemas)):
        return listed(publication, table, Listing())
    if listing := table.listings.get(publication.id):
        return listed(publication, table, listing)
    presumed = publication.presumed and table.id not in publication.left
    return listed(publication, table, Listing()) if presumed else None


def listed(publication: Publication, table: Table, listing: Listing) -> Feed:
    every = (c.name for c in table.columns if publication.generated or not c.computed_from)
    return Feed(tuple(listing.columns or every), listing.row_filter, tuple(publication.operations))


def feed_now(catalog: Catalog, publication_id: str, table: Table) -> Feed | None:
    """A partition is also sent by way of the tables above it."""
    publication = catalog.get(Publication, publication_id)
    feeds = (feed(publication, each) for each in _lineage(catalog, table)) if publication else ()
    return next(filter(None, feeds), None)


def _lineage(catalog: Catalog, table: Table | None) -> Iterator[Table]:
    seen = set()
    while table and table.id not in seen:
        seen.add(table.id)
        yield table
        table = catalog.get(Table, table.parents[0]) if table.partition and table.parents else None
