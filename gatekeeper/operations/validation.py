"""Checks a config, and everything that it connects to, reporting every problem together."""

import os
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial
from itertools import chain, filterfalse
from pathlib import Path
from textwrap import shorten

from gatekeeper.check.families import members
from gatekeeper.config.consumers import entries
from gatekeeper.config.relays import RelayTarget
from gatekeeper.config.rulebook import checked_contract, rulebook, table_contract
from gatekeeper.config.sections import Config
from gatekeeper.databases.target import check_target
from gatekeeper.kafka.clients import require_broker
from gatekeeper.kafka.topics import awaits_first_start, inspect_topics
from gatekeeper.model.backfills import marked, vouched_for
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.errors import GatekeeperError, InputError, Unavailable
from gatekeeper.model.findings import Finding, Severity
from gatekeeper.model.tables import TableId, is_pattern
from gatekeeper.model.terms import OnDrift
from gatekeeper.model.verdicts import Verdict
from gatekeeper.operations.approvals import some, use_of
from gatekeeper.operations.checks import Check, attempt, passed
from gatekeeper.operations.exports.checks import Inspection, check_definitions
from gatekeeper.operations.inside_checks import check_named, stray_paths
from gatekeeper.operations.row_checks import RowCheck, gravest, owned_rows
from gatekeeper.operations.sampling import Sample, sample, watches
from gatekeeper.policy.contracts import conform
from gatekeeper.policy.judge import judge
from gatekeeper.policy.rulebook import Rulebook
from gatekeeper.registry.connect import open_registry
from gatekeeper.relay.targets.target import Target
from gatekeeper.verdicts.connect import losses, open_verdicts
from gatekeeper.verdicts.local import stored_verdicts
from gatekeeper.verdicts.store import VerdictStore, every_verdict, known

_Probe = tuple[str, Callable[[], Check]]

_REMOVABLE_UNLESS = (
    "it can be removed, unless new tables of its pattern are made by replaying the migrations: "
    "without it, those are held"
)


def check_config(config: Config) -> list[Check]:
    """What can be told with no connection: each contract loads, and the exports do not clash."""
    probes: list[_Probe] = [
        *((f"contract of {name}", partial(_contract, config, name)) for name in config.consumers),
        ("exports", partial(check_definitions, config)),
    ]
    return [attempt(*probe) for probe in probes]


def check_connections(config: Config) -> list[Check]:
    """Probes side by side, and only reads: no shape is reported, and no verdict changes."""
    with ExitStack() as opened, ThreadPoolExecutor(8) as pool:
        live = _Live(config, opened)
        # Each stage needs what the one before it has fetched.
        checks = list(pool.map(lambda probe: attempt(*probe), live.services()))
        checks += chain.from_iterable(pool.map(Inspection.checks, live.exports.values()))
        for stage in (live.contents, live.readers, live.rows, live.targets):
            checks += pool.map(lambda probe: attempt(*probe), stage())
        return [*checks, *_approvals(config, live.verdicts)]


def check_approvals(config: Config) -> list[Check]:
    """With no connection. Local state tells which are spent; a broker would have to be asked."""
    verdicts = None
    if config.approvals and not config.kafka:
        with suppress(InputError):  # It is for --connect to report state that cannot be read.
            verdicts = stored_verdicts(config)
    return list(_approvals(config, verdicts))


def _approvals(config: Config, verdicts: Sequence[Verdict] | None) -> Iterator[Check]:
    """They never fail: one that is spent or expired allows nothing."""
    now = datetime.now(UTC)
    for entry in config.approvals:
        uses = tuple(use_of(approval, verdicts, now) for approval in entry.approvals())
        notes = [repr(shorten(entry.reason, 80, placeholder="..."))]
        if all(use.state in ("spent", "expired") for use in uses):
            lasts = any(approval.lasts(now) for approval in entry.approvals())
            reaches_new_tables = lasts and any(map(is_pattern, entries(entry.table)))
            notes.append(_REMOVABLE_UNLESS if reaches_new_tables else "it can be removed")
        elif verdicts is None and config.kafka:
            notes.append("its use is known only with --connect")
        subject = f"approval for {some(entries(entry.table))}"
        yield Check(subject=subject, note="; ".join(notes), approvals=uses)


def _found(findings: tuple[Finding, ...], *, blocks: bool = True) -> Check:
    breaks = blocks and any(finding.breaking for finding in findings)
    return Check(subject="", status=int(breaks), findings=findings)


def _contract(config: Config, name: str) -> Check:
    consumer, export = config.consumers[name], config.exports.get(name)
    # Of a pattern's tables, it may be for some.
    if export and not export.by_pattern and not consumer.reads(export.table or TableId(name)):
        raise InputError(
            f"it is for {some(consumer.tables)}, "
            f"but the export of its name reads {export.table or name}"
        )
    contract = checked_contract(config, name)
    note = f"{len(contract.columns)} columns" if contract else "none is declared"
    return passed(note).but(findings=tuple(stray_paths(config, name)))


def _reachable(target: RelayTarget) -> Check:
    Target(target).ping()
    return passed()


def _require_writable(directory: Path) -> None:
    """It need not exist yet."""
    nearest = next(each for each in (directory, *directory.absolute().parents) if each.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{directory}: {nearest} is not a directory that can be written to")


@dataclass
class _Live:
    config: Config
    opened: ExitStack
    store: VerdictStore | None = None
    """Kafka's. To open local state would judge it on this config, which may be only on trial."""
    verdicts: list[Verdict] | None = None

    @cached_property
    def exports(self) -> dict[str, Inspection]:
        return {name: Inspection(self.config, name) for name in self.config.exports}

    def services(self) -> Iterator[_Probe]:
        yield ("kafka", self._kafka) if self.config.kafka else ("local state", self._local_state)
        if self.config.kafka:
            yield "the worker's topics", self._own_topics
        if self.config.registry.url:
            yield "registry", self._registry

    def contents(self) -> Iterator[_Probe]:
        tables = {v.table: v.columns for v in self.verdicts or () if v.columns}
        tables |= {t: s.columns for e in self.exports.values() for t, s in e.shapes.items()}
        for pattern, settings in self.config.tables.items():
            if settings.inside:
                yield f"inside of {pattern}", partial(check_named, pattern, settings.inside, tables)

    def readers(self) -> Iterator[_Probe]:
        for name in dict.fromkeys([*self.config.exports, *self.config.consumers]):
            yield f"shape for {name}", partial(self._shapes, name)

    def rows(self) -> Iterator[_Probe]:
        exports = self.config.exports
        names = dict.fromkeys([*exports, *self.config.consumers])
        from_kafka = [name for name in names if name not in exports or exports[name].topic]
        if not (self.store and self.config.kafka and from_kafka):
            return
        found = sample(self.config, {table for name in from_kafka for table in self._tables(name)})
        for name in from_kafka:
            yield f"rows for {name}", partial(self._rows, name, found)

    def targets(self) -> Iterator[_Probe]:
        for name, consumer in self.config.consumers.items():
            if consumer.target:
                yield f"target of {name}", partial(self._target, name)
        for name, relay in self.config.relays.items():
            if relay.target:
                yield f"target of relay {name}", partial(_reachable, relay.target)

    def _local_state(self) -> Check:
        self.verdicts = stored_verdicts(self.config) or []
        _require_writable(self.config.state_dir)
        self._require_topics(())
        return passed(f"{len(self.verdicts)} tables have a verdict")

    def _kafka(self) -> Check:
        cluster = require_broker(self.config)
        if awaits_first_start(self.config, cluster):
            notes = [f"answers; no worker has run yet in the namespace {self.config.namespace}"]
        else:
            self.store = self.opened.enter_context(closing(open_verdicts(self.config)))
            self.verdicts = list(every_verdict(self.store))
            notes = [f"{len(self.store.tables())} tables have a verdict"]
        self._require_topics(cluster.topics)
        relayed = [topic for relay in self.config.relays.values() for topic in relay.topics]
        for watched in dict.fromkeys([*self.config.topics, *relayed]):
            if not any(watches(watched, topic) for topic in cluster.topics):
                notes.append(f"no topic matches {watched} yet")
        return passed("; ".join(notes))

    def _own_topics(self) -> Check:
        flaws = inspect_topics(self.config, require_broker(self.config))
        if refusals := [flaw.message for flaw in flaws if flaw.fatal]:
            raise InputError("; ".join(refusals))
        if loss := losses(self.config):
            raise InputError(loss)
        return passed("; ".join(flaw.message for flaw in flaws) or None)

    def _require_topics(self, topics: Container[str]) -> None:
        wanted = [export.topic for export in self.config.exports.values() if export.topic]
        if lacking := [topic for topic in wanted if topic not in topics]:
            raise InputError(f"there is no topic {', '.join(lacking)}")

    def _registry(self) -> Check:
        with open_registry(self.config) as registry:
            registry.ping()
        return passed()

    def _shapes(self, name: str) -> Check:
        """Over a family, a finding is told once, with the tables that have it."""
        export, tables = self.config.exports.get(name), self._tables(name)
        if not export.by_pattern if export else self.config.consumers[name].only_table:
            return self._shape(name, *tables)
        own = [export.table or name] if export else self.config.consumers[name].tables
        for pattern in filter(is_pattern, own):
            if not members([pattern], tables):
                raise self._failure(f"no known table matches {pattern}")
        checks = {table: self._shape(name, table) for table in tables}
        having = defaultdict(list)
        for table, check in checks.items():
            for finding in check.findings:
                having[finding].append(table)
        worst = max(checks.values(), key=lambda check: check.status)
        return worst.but(
            columns=None if export else worst.columns,  # A database's tables are not alike.
            note=f"{len(tables)} tables",
            findings=[f.but(message=f"{some(of)}: {f.message}") for f, of in having.items()],
        )

    def _shape(self, name: str, table: TableId) -> Check:
        verdict = self._by_table.get(table)
        export = self.config.exports.get(name)
        # A query is judged when it first runs, and a pattern adopts its new tables.
        if (
            self.store
            and self.config.kafka
            and not (export and (export.query or export.by_pattern))
        ):
            verdict = known(self.store, table)
        if (shape := self._shape_of(name, table)) is None:
            if verdict:
                return _found(verdict.findings)
            raise self._failure(f"nothing gave the shape of {table}")
        terms = self._rulebook.terms(table)
        consumer = terms.consumers[name]
        baseline = (verdict.baseline or verdict.columns) if verdict else None
        dialect = next((e.dialect for e in self.exports.values() if table in e.shapes), None)
        probed = marked(shape, vouched_for(shape, dialect))
        drift = (
            judge(ColumnSet(columns=baseline, key=verdict and verdict.key), probed, terms)
            if baseline
            else ()
        )
        blocks = (consumer.on_drift or terms.on_drift) is OnDrift.FAIL
        if consumer.contract is None:
            return _found(drift, blocks=blocks).but(columns=shape.columns)
        sent = verdict.carried if verdict and not export else None
        broken = conform(shape, consumer.contract, consumer.match, carried=sent)
        # A contract has no native types. The baseline shows a change such as varchar to nvarchar.
        noticed = (
            finding.but(severity=Severity.NOTICE)
            for finding in drift
            if any(map(finding.concerns, consumer.contract.by_name))
            and finding.column not in {each.column for each in broken}
        )
        return _found((*broken, *noticed))

    def _rows(self, name: str, found: Sample) -> Check:
        assert self.store is not None
        rows, tables = owned_rows(found, self.store), dict.fromkeys(self._tables(name))
        contract = self._contract(name)
        reads = frozenset(contract.by_name) if contract else None
        checks = [RowCheck(self.config, self.store, rows, name, t, reads, tables) for t in tables]
        findings = tuple(gravest(finding for check in checks for finding in check.findings()))
        topics = sorted({topic for check in checks for topic in check.topics})
        notes = [f"read from {some(topics)}"] if topics else []
        if not (notes or findings):
            notes = ["no row of its table was found in the watched topics", *found.gaps[:3]]
        if findings and not any(finding.breaking for finding in findings):
            notes.append("with a warning")
        return _found(findings).but(note="; ".join(notes) or None)

    def _target(self, name: str) -> Check:
        consumer = self.config.consumers[name]
        assert consumer.target is not None
        contract, target = self._contract(name), consumer.target
        shapes = [shape for table in self._tables(name) if (shape := self._shape_of(name, table))]
        if contract:
            # It writes the contract's columns, with the values that the source gives.
            columns = ([s.by_name.get(c.name, c) for c in contract.columns] for s in shapes)
            shapes = [ColumnSet(columns=tuple(each)) for each in columns] or [contract]
        if not shapes:
            tables = some(consumer.tables)
            raise InputError(f"there is no contract, and nothing gave the shape of {tables}")
        distinct = {shape.fingerprint: shape for shape in shapes}.values()
        found = (f for shape in distinct for f in check_target(target.url, target.table, shape))
        return _found(tuple(dict.fromkeys(found)))

    def _contract(self, name: str) -> ColumnSet | None:
        """Of the columns themselves, and not of paths inside them."""
        if (consumer := self.config.consumers.get(name)) is None:
            return None
        return table_contract(self.config, name, [*self._tables(name), *consumer.tables][0])

    @cached_property
    def _rulebook(self) -> Rulebook:
        return rulebook(self.config)

    @cached_property
    def _by_table(self) -> dict[TableId, Verdict]:
        return {verdict.table: verdict for verdict in self.verdicts or ()}

    def _failure(self, message: str) -> GatekeeperError:
        return Unavailable(message) if self.verdicts is None else InputError(message)

    def _shape_of(self, name: str, table: TableId) -> ColumnSet | None:
        """The source's, as the export or consumer would meet it."""
        own_first = sorted(self.exports.values(), key=lambda export: export.name != name)
        if shape := next((e.shapes[table] for e in own_first if table in e.shapes), None):
            return shape
        verdict = self._by_table.get(table)
        if verdict is None or verdict.columns is None:
            return None
        return ColumnSet(columns=verdict.columns, key=verdict.key)

    def _tables(self, name: str) -> list[TableId]:
        """Those that it names, and those there are that its patterns match."""
        if export := self.config.exports.get(name):
            found = self.exports[name].shapes
            return list(found) if export.by_pattern else [export.table or TableId(name)]
        consumer = self.config.consumers[name]
        exported = (table for export in self.exports.values() for table in export.shapes)
        present = (v.table for v in self.verdicts or () if v.columns is not None or v.paused)
        matched = filter(consumer.reads, sorted({*exported, *present}))
        return list(dict.fromkeys([*filterfalse(is_pattern, consumer.tables), *matched]))
