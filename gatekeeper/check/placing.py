"""Tells which scopes an SQL file is for, from the tables that the gatekeeper or the config know.

Without them its tables would miss their contracts and their terms, and pass for the wrong reason.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import product
from typing import TypeAlias

from gatekeeper.cdc.reach import REACHES_UNNAMED_TABLES
from gatekeeper.check.families import are_numbered, families, members
from gatekeeper.check.relayed import UNKNOWN, UNSTATED, outline, relayed_scope
from gatekeeper.check.scope import Scope, SqlText, Survey, home, survey
from gatekeeper.model.errors import InputError
from gatekeeper.model.tables import Dialect, TableId, is_named, is_pattern, table_id
from gatekeeper.policy.rulebook import Rulebook

_ANY_SCHEMA = "gatekeeper_unstated"
"""Stands for the schema while the SQL is read for its names."""

_Votes: TypeAlias = dict[Scope, set[TableId]]
"""Each scope, with the known ids that it gives to tables of the SQL."""


def infer_scopes(
    scripts: Sequence[SqlText],
    dialect: Dialect,
    rulebook: Rulebook,
    sources: Mapping[TableId, str],
    given: Scope,
) -> list[Scope]:
    """The scope in which the most tables are ones that `sources` or the config name, and the rest
    of its family. A pattern in `given` takes every scope that it matches.

    Raises InputError if several do equally well, and are no family.
    """
    if given.schema and dialect is not Dialect.POSTGRES:
        raise InputError(f"--schema is for PostgreSQL, and the SQL is read as {dialect}")
    fixed = Scope(*(None if part is None or is_pattern(part) else part for part in given))
    poll = _Poll(scripts, dialect, rulebook, sources, fixed)
    if fixed != given:
        return poll.matching(given)
    scope, *more = scopes = poll.named()
    if more:
        return scopes
    if rulebook.relays and any(part is None or UNKNOWN in part for part in scope[:2]):
        scope = relayed_scope(scripts, dialect, rulebook, scope)
    return replace(poll, given=scope).approved()


def completions(table: TableId, rulebook: Rulebook) -> list[TableId]:
    """The ids under which the config knows a table that an Avro schema or a class names."""
    if table in rulebook.consumers:
        return [table]
    likely = _instances([each.pattern for each in rulebook.overrides], table)
    topics = (outline(entry) for relay in rulebook.relays.values() for entry in relay.topics)
    copied = [TableId(topic) for topic in topics if UNKNOWN not in topic]
    read = [*rulebook.consumers, *_instances(rulebook.families, table)]
    approved = _instances(_approved(rulebook), table)
    for ids in (read, [id_ for id_ in likely if "*" not in id_], likely, copied, approved):
        longer = sorted({id_ for id_ in ids if f".{id_}".endswith(f".{table}")})
        akin = (all(is_named(id_, family) for id_ in longer) for family in families(rulebook))
        if len(longer) == 1 or (longer and any(akin)):
            return longer
        if longer and ids is not approved:
            raise InputError(f"{table} could be {' or '.join(longer)}; say which with --table")
    return [table]


@dataclass
class _Poll:
    scripts: Sequence[SqlText]
    dialect: Dialect
    rulebook: Rulebook
    sources: Mapping[TableId, str]
    given: Scope
    """It has no pattern."""

    def named(self) -> list[Scope]:
        if self._is_settled:
            return [self.given]
        for votes in self._rounds():
            if scopes := self._elected(votes):
                return scopes
        # No known table is named, yet a change to a type or a database may reach one.
        place = self.given._replace(schema=None)
        homes = {each._replace(schema=self.given.schema) for each in self._homes(place)}
        unnamed = any(REACHES_UNNAMED_TABLES.search(each.text) for each in self.scripts)
        if len(homes) > 1 and unnamed and not self._tables:
            return self._elected({each: set() for each in homes})
        return list(homes) if len(homes) == 1 else [self.given]

    def matching(self, wanted: Scope) -> list[Scope]:
        voted = [s for s in next(self._rounds()) if wanted.covers(s)]
        # Without --schema, the tenants of a database count only where `public` lacks the tables.
        voted = [s for s in voted if wanted.schema or not s.schema] or voted
        if self.sources:
            homes = (h if wanted.schema else h._replace(schema=None) for h in self._homes(wanted))
            if not (scopes := voted or list(homes)):
                raise InputError(f"no known table is in {wanted}")
            return sorted(set(scopes), key=str)
        # The config need not list every shard, so the pattern itself stands for the others.
        rest = (Scope(*(w or own for w, own in zip(wanted, s, strict=True))) for s in voted)
        scopes = sorted({*voted, *rest}, key=str) or [wanted]
        made = {Scope(s.source, *place) for s in scopes for place in self._made_in(s, wanted)}
        return sorted(made, key=str) or scopes

    def _made_in(self, scope: Scope, wanted: Scope) -> Iterator[tuple[str | None, str | None]]:
        """The databases and schemas that match, in which the SQL makes a table that it only alters
        with no place named: `CREATE TABLE tenant_a.orders`, and later `ALTER TABLE orders`.
        """
        unmade = self._tables - self._survey.made
        for table in self._survey.made:
            database, _, rest = table.partition(".")
            schema, _, name = rest.rpartition(".")
            by_database = wanted.database and is_named(database, [wanted.database])
            by_schema = wanted.schema and is_named(schema, [wanted.schema])
            if by_schema and schema != _ANY_SCHEMA and f"{database}.{_ANY_SCHEMA}.{name}" in unmade:
                yield scope.database, schema
            elif by_database and database != UNSTATED and f"{UNSTATED}.{rest}" in unmade:
                yield database, scope.schema

    def approved(self) -> list[Scope]:
        """Approvals pile up, so they have the last say, and their disagreeing is no error."""
        if not self._is_settled and (entries := _approved(self.rulebook)):
            with suppress(InputError):
                votes = self._votes(self._instances(entries))
                return self._elected(votes) or [self.given]
        return [self.given]

    @property
    def _is_settled(self) -> bool:
        source, database, schema = self.given
        may_have_tenants = self.dialect is Dialect.POSTGRES and schema is None
        return source is not None and database is not None and not may_have_tenants

    @property
    def _tables(self) -> set[str]:
        return self._survey.affected

    @cached_property
    def _survey(self) -> Survey:
        scope = self.given._replace(database=self.given.database or UNSTATED)
        if self.dialect is Dialect.POSTGRES and scope.schema is None:
            scope = scope._replace(schema=_ANY_SCHEMA)
        return survey(self.scripts, self.dialect, scope)

    @cached_property
    def _spellings(self) -> set[str]:
        """`ALTER TABLE Orders` is for `shop.sales.orders` too, if that source minds no case."""
        lowered = (table.lower() for table in self._tables if self.rulebook.lower_case)
        return {*self._tables, *lowered}

    def _homes(self, within: Scope) -> Iterator[Scope]:
        return filter(within.covers, {home(id_, source) for id_, source in self.sources.items()})

    def _rounds(self) -> Iterator[_Votes]:
        """The surest evidence first."""
        unseen = [p for p in self.rulebook.families if not members([p], self.sources)]
        instances = self._instances(pattern for pattern in unseen if not _is_anywhere(pattern))
        read = [id_ for instance in instances for id_ in self._in_known_shards(instance)]
        yield self._votes([*self.sources, *self.rulebook.consumers, *read])
        likely = self._instances([*(each.pattern for each in self.rulebook.overrides), *unseen])
        yield self._votes([id_ for id_ in likely if "*" not in id_])
        yield self._votes(likely)

    def _in_known_shards(self, instance: TableId) -> list[TableId]:
        """A family's table that is yet to be made will be made in each shard that there is."""
        name = instance.rpartition(".")[2]
        ids = {table_id(known.rpartition(".")[0], name) for known in self.sources}
        return list(map(TableId, members([instance], ids))) or [instance]

    def _circles(self, votes: _Votes) -> list[set[Scope]]:
        """For each family of the config, the scopes in which it has a table of the SQL."""
        names = {id_.rpartition(".")[2] for ids in votes.values() for id_ in ids}
        scopes: defaultdict[str, set[Scope]] = defaultdict(set)
        for scope, ids in votes.items():
            for place, name in product({id_.rpartition(".")[0] for id_ in ids}, names):
                scopes[table_id(place, name)].add(scope)
        named = (members(family, scopes) for family in families(self.rulebook))
        return [{scope for id_ in ids for scope in scopes[id_]} for ids in named]

    def _instances(self, patterns: Iterable[str]) -> list[TableId]:
        placed = [pattern for pattern in patterns if "." in pattern]
        tables = (
            table.replace(_ANY_SCHEMA, "public") for table in (self._spellings if placed else ())
        )
        return [id_ for table in tables for id_ in _instances(placed, table)]

    def _votes(self, known: Sequence[TableId]) -> _Votes:
        by_name = defaultdict(set)
        for id_ in known:
            by_name[id_.rpartition(".")[2]].add(id_)
        votes: _Votes = defaultdict(set)
        for table in self._spellings if known else ():
            for id_ in by_name[table.rpartition(".")[2]]:
                scope = self._scope(table, id_)
                if scope and (table in self._tables or scope.source in self.rulebook.lower_case):
                    votes[scope].add(id_)
        return votes

    def _scope(self, local: str, id_: TableId) -> Scope | None:
        """The scope that gives this id to a table of the SQL, if there is one."""
        given, schema = self.given, self.given.schema
        if f".{_ANY_SCHEMA}." in local:
            named = id_.rpartition(".")[0].rpartition(".")[2]
            local = local.replace(_ANY_SCHEMA, named)
            schema = None if named == "public" else named
            if schema == "" or (schema and local in self._tables):
                return None
        tail = local.removeprefix(f"{UNSTATED}.")
        prefix = id_.removesuffix(tail).removesuffix(".")
        source = self.sources.get(id_, given.source)
        if source is None:
            source = prefix if tail == local else prefix.rpartition(".")[0]
        database = None if tail == local else prefix.removeprefix(source).removeprefix(".")
        if table_id(source, database, tail) == id_ and given.source in (None, source):
            return Scope(source, database or given.database, schema)
        return None

    def _elected(self, votes: _Votes) -> list[Scope]:
        """Empty if no vote counts."""
        circles = self._circles(votes)
        # One table of that name in some other schema does not make the SQL a tenant's.
        tenants = {scope for scope in votes if scope.schema != self.given.schema}
        if not are_numbered(set(map(str, tenants))):
            strays = tenants.difference(*(c for c in circles if _are_many(c)))
            votes = {scope: ids for scope, ids in votes.items() if scope not in strays}
        if not votes:
            return []
        tally = _tally(votes)
        most = max(tally.values())
        best = {scope for scope, count in tally.items() if count == most}
        best = best - tenants or best
        kin = set[Scope]().union(*(circle for circle in circles if circle >= best))
        if len(best) > 1 and not (kin or are_numbered(set(map(str, best)))):
            choices = " or ".join(sorted(map(str, best))[:5])
            flags = "--schema" if best & tenants else "--source and --database"
            raise InputError(
                f"the SQL could be for {choices}; say which with {flags}, by name or by pattern"
            )
        scopes = best | kin.intersection(tally)
        # Beside `shop.shard_*`, the `*` of `shop.*` is taken for unknown and not for any.
        shards = [scope for scope in scopes if is_pattern(str(scope)) and UNKNOWN not in scope]
        vague = {s for s in scopes if UNKNOWN in s and any(map(s.covers, shards))}
        return sorted(scopes - vague, key=str)


def _are_many(scopes: set[Scope]) -> bool:
    return len(scopes) > 1 or any(is_pattern(scope.schema or "") for scope in scopes)


def _tally(votes: _Votes) -> dict[Scope, int]:
    """A statement that names its database or schema tells the rest, and backs each scope in it."""

    def around(scope: Scope) -> set[Scope]:
        return {Scope(scope.source), Scope(scope.source, scope.database)} - {scope}

    vague = {Scope(scope.source) for scope in votes if scope.database}
    return {
        scope: len(ids) + sum(len(votes.get(wider, ())) for wider in around(scope))
        for scope, ids in votes.items()
        if scope not in vague
    }


def _approved(rulebook: Rulebook) -> list[str]:
    entries = (entry for approval in rulebook.approvals for entry in approval.tables)
    return [entry for entry in dict.fromkeys(entries) if not entry.startswith("*.")]


def _is_anywhere(pattern: str) -> bool:
    return not pattern.rpartition(".")[0].strip("*.")


def _instances(patterns: Iterable[str], table: str) -> list[TableId]:
    """The table's id under each pattern that names a place, and more of the table than `*`.

    A `*` in the place stays in the id, where it stands for a part that is not known.
    """
    name = table.rpartition(".")[2]
    found = []
    for pattern in patterns:
        place, _, last = pattern.rpartition(".")
        if place and last != "*" and is_named(name, [last]):
            # The `*` of `shop.shard_*.orders` covers a schema as well as the database.
            spans = re.fullmatch(r"[^.*]+\.[^.]*\*", place) and table.count(".") == 2
            found.append(table_id(place, table.split(".")[1] if spans else None, name))
        # A table whose database is stated lacks only its source: `sales.t` under `shop.sales.*`.
        for dot in () if UNSTATED in table else re.finditer(r"\.", pattern):
            source, rest = pattern[: dot.start()], pattern[dot.end() :]
            if "." in rest and rest.strip("*.") and fnmatchcase(table, rest):
                found.append(table_id(source, table))
    return list(dict.fromkeys(found))
