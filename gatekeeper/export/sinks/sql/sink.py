"""A table in a database, with its manifest in a bookkeeping table beside it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from secrets import token_hex

import pyarrow as pa

from gatekeeper.databases.session import Table
from gatekeeper.databases.values import batch_of, parse_schema
from gatekeeper.databases.writer import Target, Writer
from gatekeeper.export.definition import Definition
from gatekeeper.export.evolution.evolution import Batches
from gatekeeper.export.manifest import Manifest, PartFile
from gatekeeper.export.sinks.sink import Load, Sink
from gatekeeper.export.sinks.sql.access import require_another_table, require_grants
from gatekeeper.export.sinks.sql.commit import Commit, Staged
from gatekeeper.export.sinks.sql.delivery import Delivery
from gatekeeper.export.sinks.sql.fit import Fit
from gatekeeper.export.sinks.sql.ledger import PREFIX, Entry, Ledger, Record
from gatekeeper.export.sinks.sql.loading import IDENTITY
from gatekeeper.export.sinks.sql.reading import Reading
from gatekeeper.export.sinks.sql.renames import Columns, renamed
from gatekeeper.export.sinks.sql.server import Server
from gatekeeper.export.sinks.sql.staging import Counts, Form, Staging
from gatekeeper.model.errors import InputError, Refused


class SqlSink(Sink):
    def __init__(self, export: Definition) -> None:
        self._export = export
        self._server = Server(export.settings.to, export.settings.retry_for)
        self._counts: Counts | None = None
        self._renames: Mapping[str, str] = {}
        self._prepared: tuple[Delivery, Fit | None] | None = None
        try:
            self._table = self._server.run(self._locate)
            self._staging = Staging(self._table, at_once=1 if export.settings.parallel > 1 else 2)
            self._load_entry()
        except BaseException:
            self.close()
            raise

    def require_writable(self) -> None:
        self._server.run(lambda writer: require_grants(self._export, writer, self._table))
        self._server.run(lambda writer: require_another_table(self._export, writer, self._table))

    def require_fit(self, load: Load) -> None:
        self._prepare(load)

    def expect(self, renames: Mapping[str, str]) -> None:
        self._renames = renames

    @contextmanager
    def writing(self, state_dir: Path) -> Iterator[None]:
        """A killed run leaves nothing half done: its transaction is rolled back."""
        lock = sha256(repr(self._table).encode()).hexdigest()[:32]
        with self._server.exclusive(lock, self._export.place):
            self._load_entry()
            self._server.run(lambda w: require_another_table(self._export, w, self._table))
            yield

    def stage(self, load: Load, chunk: int, fingerprint: str, batches: Batches) -> PartFile:
        """The batches cannot be read twice, so an outage here is the caller's to ride out."""
        known = self._prepared
        delivery, fit = known if known and known[0].load is load else self._prepare(load)
        self._counts = None
        form = self._server.run(lambda writer: delivery.form(writer, fit))
        check = self._server.run(lambda writer: delivery.checker(writer, form, fit))
        return self._staging.write(self._server, form, map(check, batches), chunk, fingerprint)

    def intact(self, part: PartFile) -> bool:
        if not (self._counts and self._counts.has(part)):
            self._counts = self._server.run(lambda writer: self._staging.counts(writer, [part]))
        return self._counts.has(part)

    def save(self, manifest: Manifest) -> None:
        record = self._entry.record
        saved = record.but(manifest=manifest) if record else Record(manifest=manifest)
        self._write(lambda *_: saved)

    def commit(
        self,
        load: Load,
        parts: Sequence[PartFile],
        manifest: Manifest,
        deletes: pa.Table | None = None,
    ) -> Manifest:
        delivery = Delivery(self._export, self._table, load, self._entry.record)
        staged = Staged(parts, self._stage_deletes(delivery, deletes), self._stage_fills(delivery))

        def commit(writer: Writer, claim: Callable[[], object]) -> Record:
            return Commit(delivery, writer, self._staging, staged, claim).run(manifest)

        for notice in self._server.run(delivery.notices):
            self.warn(notice)
        self._prepared = self._counts = None
        return self._write(commit).manifest

    def read(self, keys: pa.Table | None = None) -> Iterator[pa.RecordBatch]:
        """A table that is gone has no rows. `damage` and `require_fit` tell of it."""
        if not (self.manifest and self.manifest.arrow_schema):
            return
        schema = parse_schema(self.manifest.arrow_schema)
        if target := self._server.run(lambda writer: writer.look(self._table)):
            with self._server.writer() as writer:
                yield from self._reading(writer, target, schema).rows(keys)

    def damage(self) -> list[str]:
        manifest, place = self.manifest, self._export.place
        if not (manifest and manifest.arrow_schema):
            return []
        schema = parse_schema(manifest.arrow_schema)

        def look(writer: Writer) -> list[str]:
            if not (target := writer.look(self._table)):
                return [f"{place} is missing"]
            own, rows = self._reading(writer, target, schema).own, writer.count(self._table)
            lost = [f"{place} has lost the column {n}" for n in schema.names if n not in own]
            counted = f"{place} has {rows} rows, and the export left {manifest.rows}"
            return lost + [counted] * (rows != manifest.rows)

        return self._server.run(look)

    def keep(self, name: str, note: bytes) -> None:
        def keep(writer: Writer) -> None:
            (ledger := Ledger(writer, self._table)).ensure()
            ledger.keep(name, note)

        self._server.run(keep)

    def kept(self, name: str) -> bytes | None:
        return self._server.run(lambda writer: Ledger(writer, self._table).kept(name))

    def sweep(self) -> None:
        checkpoint = self.manifest.checkpoint if self.manifest else None
        notes = [name for each in (self.manifest, checkpoint) if each for name in each.notes]

        def sweep(writer: Writer) -> None:
            ledger = Ledger(writer, self._table)
            self._require_latest(ledger.read())
            self._staging.sweep(writer, checkpoint.parts if checkpoint else ())
            ledger.sweep(notes)

        self._counts = None
        self._server.run(sweep, locked=True)

    def close(self) -> None:
        self._server.close()

    def _locate(self, writer: Writer) -> Table:
        *above, name = path = self._export.path
        if len(above) > 1 or name.startswith(f"{PREFIX}_"):
            raise InputError(f"`into` is [schema.]table, and no table begins with {PREFIX}_")
        for piece in path:
            writer.require_name(piece)
        return writer.resolved(Table(above[0] if above else None, name))

    def _load_entry(self) -> None:
        def read(writer: Writer) -> Entry:
            ledger, export = Ledger(writer, self._table), self._export
            entry = ledger.read()
            other = entry.record and entry.record.manifest
            if other and other.export != export.name:
                raise InputError(
                    f"{export.place} belongs to the export {other.export!r} of {other.table}. Name "
                    f"another table with `into`; or, to give it up, run there: {ledger.forgetting}"
                )
            return entry

        self._prepared = self._counts = None
        self._take(self._server.run(read))

    def _take(self, entry: Entry) -> None:
        self._entry, self.manifest = entry, entry.record.manifest if entry.record else None

    def _prepare(self, load: Load) -> tuple[Delivery, Fit | None]:
        self.expect(load.evolution.renames)
        delivery = Delivery(self._export, self._table, load, self._entry.record)
        self._prepared = prepared = delivery, self._server.run(delivery.fit)
        return prepared

    def _write(self, change: Callable[[Writer, Callable[[], object]], Record]) -> Record:
        """One transaction. It can be repeated, since its revision shows whether it took effect."""
        revision = token_hex(16)

        def write(writer: Writer) -> Record:
            (ledger := Ledger(writer, self._table)).ensure()
            with writer.transaction():
                found = ledger.claim()
                if found.record and found.revision == revision:
                    return found.record
                self._require_latest(found)
                record = change(writer, lambda: self._require_latest(ledger.claim()))
                ledger.write(Entry(revision, record))
            return record

        record = self._server.run(write, locked=True)
        self._take(Entry(revision, record))
        return record

    def _require_latest(self, found: Entry) -> None:
        if found.revision != self._entry.revision:
            raise Refused(f"another run has written to {self._export.place} since this one began")

    def _stage_deletes(self, delivery: Delivery, deletes: pa.Table | None) -> list[PartFile]:
        if deletes is None or not len(deletes):
            return []
        key = delivery.layout.key
        schema = pa.schema(map(delivery.load.schema.field, key))
        batches = [batch_of((b[name] for name in key), schema) for b in deletes.to_batches()]

        def stage(writer: Writer) -> PartFile:
            form = Form(writer.staged(delivery.layout.only(key), key), purpose="deletes")
            check = delivery.checker(writer, form, None)
            return self._staging.write(self._server, form, map(check, batches))

        return [self._server.run(stage)]

    def _stage_fills(self, delivery: Delivery) -> list[PartFile]:
        """One row of values for all earlier rows; or with a lookup, one for each."""
        evolution, names = delivery.load.evolution, delivery.filled
        if not names:
            return []

        def looked_up(fit: Fit) -> Iterator[pa.RecordBatch]:
            now = {name: evolution.renames.get(name, name) for name in evolution.before.names}
            own = {old: fit.own[new] for old, new in now.items() if new in fit.own}
            identity = [fit.own[name] for name in evolution.identity]
            with self._server.writer() as reader:
                earlier = Reading(reader, fit.target, evolution.before, own)
                for batch in earlier.identified(identity):
                    (evolved,) = evolution.applied([batch.drop_columns(IDENTITY)])
                    yield evolved.append_column(IDENTITY, batch[IDENTITY])

        def stage(writer: Writer) -> list[PartFile]:
            if not (fit := delivery.fit(writer)):
                return []
            types = writer.staged(delivery.layout.only(names), ())
            batches: Batches
            if evolution.lookup:
                form = Form(types | {IDENTITY: "varchar(64)"}, indexed=(IDENTITY,), purpose="fills")
                batches = looked_up(fit)
            else:
                form = Form(types, purpose="fills")
                schema = pa.schema(map(evolution.after.field, names))
                batches = [batch_of((pa.repeat(evolution.fills[n], 1) for n in names), schema)]
            check = delivery.checker(writer, form, fit)
            return [self._staging.write(self._server, form, map(check, batches))]

        return self._server.run(stage)

    def _reading(self, writer: Writer, target: Target, schema: pa.Schema) -> Reading:
        fold, columns = writer.definitions.folded, target.described.shape.by_name
        then = self._entry.record.columns if self._entry.record else Columns()
        moved = renamed(then, Columns.of(target.described), self._renames)
        names = {fold(old): new for old, new in ({n: n for n in columns} | moved).items()}
        own = {name: columns[names[fold(name)]] for name in schema.names if fold(name) in names}
        return Reading(writer, target, schema, own)
