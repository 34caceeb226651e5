"""The tables of an export whose `table` is a pattern, each as an export of its own."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from gatekeeper.config.exports import ExportFormat, Write
from gatekeeper.config.sections import Config
from gatekeeper.databases.session import Session, Table
from gatekeeper.export.definition import Definition
from gatekeeper.export.manifest import Manifest
from gatekeeper.export.sinks.connect import open_sink
from gatekeeper.export.source import Source
from gatekeeper.model.casing import as_known
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.errors import InputError
from gatekeeper.model.helpers import is_helper_table
from gatekeeper.model.tables import Dialect, TableId, is_named, is_pattern, table_id

_BOOKKEEPING = "_gatekeeper*"
"""The tables in which a SQL destination keeps its manifests and stages its rows."""


@dataclass(frozen=True)
class Family:
    pattern: Definition
    members: dict[TableId, Definition]
    """With the settings as they are written. `fitted` adapts them to a table's columns."""
    present: frozenset[TableId]
    """Every table of the database, whether or not it is exported."""
    refused: dict[TableId, InputError] = field(default_factory=dict)
    """The members that cannot be given a destination of their own."""

    @classmethod
    def of(cls, config: Config, pattern: Definition, source: Source) -> "Family":
        """Lists the database's tables. It is an error to match none, lest a typo pass as done."""
        require_pattern(pattern)

        def listed() -> tuple[dict[TableId, Table], Mapping[Table, Table]]:
            name = pattern.table.partition(".")[0]
            database = config.sources[name].database if name in config.sources else None
            with source.connections.session() as session:
                ids = {identify(session, each, name, database): each for each in session.tables()}
                known = {as_known(id_, config.lower_case): each for id_, each in ids.items()}
                return known, session.partitions()

        tables, parents = source.reconnecting(listed)
        matched = {t: r for t, r in tables.items() if is_named(t, [pattern.table])}
        wanted, passed_over = set(matched.values()), (*config.policy.helper_tables, _BOOKKEEPING)
        members = {
            table: member(config, pattern.name, table, relation)
            for table, relation in matched.items()
            if wanted.isdisjoint(_ancestors(relation, parents))
            and not is_helper_table(table, passed_over)
        }
        members = _without_own_output(members)
        if not members:
            nearest = get_close_matches(pattern.table, tables, n=1, cutoff=0)
            hint = f"its ids are like {nearest[0]}" if nearest else "this user sees none there"
            raise InputError(f"no table of the database matches {pattern.table}; {hint}")
        return cls(pattern, members, frozenset(tables), dict(_clashes(members.values())))

    def only(self, table: str) -> "Family":
        if table not in self.members:
            (nearest,) = get_close_matches(table, self.members, n=1, cutoff=0)
            raise InputError(
                f"{table} is not a table of {self.pattern.name}; the nearest is {nearest}"
            )
        return replace(self, members={TableId(table): self.members[TableId(table)]})

    def gone(self, config: Config, known: Iterable[TableId]) -> list[Definition]:
        """Of the tables that the gate knows, those that the database no longer has."""
        lost = (t for t in known if t not in self.present and is_named(t, [self.pattern.table]))
        name = self.pattern.name
        return [member(config, name, t, Table(None, t.rpartition(".")[2])) for t in sorted(lost)]


def identify(session: Session, relation: Table, source: str, database: str | None) -> TableId:
    """`database` stands in the id for the name that the server has."""
    if session.dialect is Dialect.POSTGRES:
        return table_id(source, database or session.database, relation.namespace, relation.name)
    return table_id(source, database or relation.namespace, relation.name)


def member(config: Config, name: str, table: TableId, relation: Table) -> Definition:
    pieces = tuple(filter(None, (relation.namespace, relation.name)))
    return Definition.of(config, name, table=table, relation=pieces)


def relation_of(export: Definition) -> Table:
    *namespace, name = export.settings.relation
    return Table(namespace[-1] if namespace else None, name)


def require_pattern(pattern: Definition) -> None:
    """What can be told with no connection."""
    settings = pattern.settings
    sql = settings.format is ExportFormat.SQL
    template = (settings.into or "{table}") if sql else settings.to
    mistakes = {
        "a pattern needs `url`; export a topic's tables one by one": settings.topic,
        "a pattern must start with the source's name, as ids do": is_pattern(
            pattern.table.partition(".")[0]
        ),
        f"every table would have the same destination; put {{table}} in "
        f"`{'into' if sql else 'to'}`": "{table}" not in template,
    }
    for mistake in filter(mistakes.get, mistakes):
        raise InputError(f"exports.{pattern.name}: {mistake}")


def fitted(
    export: Definition, shape: ColumnSet, fields: Iterable[str] = (), *, full_refresh: bool = False
) -> tuple[Definition, str | None]:
    """A member without the settings that its columns do not allow, and words that say so.

    Rows that were gathered by a cursor or a key are never replaced for the want of one. Such a
    table keeps its settings, and they hold its run. `fields` of its documents count as columns.
    """
    settings, has = export.settings, {*shape.by_name, *fields}
    changes: dict[str, object] = {} if has >= set(settings.key) else {"key": ()}
    key = shape.key if changes else export.key(shape)
    note = None
    if (chunk := settings.chunk) and not (chunk.column and has >= set(chunk.column)):
        if not key:
            changes["chunk"], note = None, "read as one chunk, as it has no key"
        elif chunk.column:
            changes["chunk"] = chunk.but(column=(), days=None, by=None)
            note = f"cut by its key, as it has no {', '.join(chunk.column)}"
    lacks = "key" if export.write is Write.MERGE and not key else None
    lacks = settings.cursor if settings.cursor and settings.cursor not in has else lacks
    replaces = full_refresh and settings.refresh == "replace"
    if lacks and (replaces or not _has_gathered(export)):
        changes |= {"cursor": None, "lookback": 0, "write": None}
        note = f"replaced whole, as it has no {lacks}"
    return replace(export, settings=settings.but(**changes)), note


def manifest_of(export: Definition) -> Manifest | None:
    with closing(open_sink(export)) as sink:
        return sink.manifest


def _has_gathered(export: Definition) -> bool:
    manifest = manifest_of(export)
    return bool(manifest and manifest.rows and manifest.written_by is not Write.REPLACE)


def _ancestors(table: Table, parents: Mapping[Table, Table]) -> Iterator[Table]:
    while table in parents:
        yield (table := parents[table])


def _without_own_output(members: dict[TableId, Definition]) -> dict[TableId, Definition]:
    """In one database `t` gives `t_copy`, which the next run must not copy to `t_copy_copy`."""
    outputs = {(*e.path,) for e in members.values() if _writes_home(e) and not _is_own_output(e)}
    return {
        table: export
        for table, export in members.items()
        if outputs.isdisjoint((export.settings.relation, export.settings.relation[-1:]))
    }


def _clashes(members: Iterable[Definition]) -> Iterator[tuple[TableId, InputError]]:
    sharing = defaultdict(list)
    for export in members:
        sharing[export.place].append(export.table)
        if _writes_home(export) and _is_own_output(export):
            yield export.table, InputError(f"{export.table} would be written to itself")
    for place, tables in sharing.items():
        if len(tables) > 1:
            refusal = InputError(
                f"{' and '.join(tables)} would share {place}; "
                "put {schema} or {database} in the destination, or narrow the pattern"
            )
            yield from ((table, refusal) for table in tables)


def _writes_home(export: Definition) -> bool:
    settings = export.settings
    urls = (settings.to, settings.url.get_secret_value() if settings.url else "")
    addresses = {url.partition("://")[2].partition("?")[0].rpartition("@")[2] for url in urls}
    return settings.format is ExportFormat.SQL and len(addresses) == 1


def _is_own_output(export: Definition) -> bool:
    return export.path in (export.settings.relation, export.settings.relation[-1:])
