"""The last word on each admitted row: its translation, and whether the target can hold it."""

import json
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from functools import partial

from confluent_kafka import Message

from gatekeeper.cdc import cloudevents
from gatekeeper.cdc.framing import SchemaRef, frame, key_frame, meanings, numbering
from gatekeeper.cdc.reader import Reading
from gatekeeper.cdc.record import Row
from gatekeeper.config.relays import RelaySettings
from gatekeeper.gate.consumer.retention import Hold, hold_at
from gatekeeper.gate.gate import Gate
from gatekeeper.kafka.polling import Partition, headers, offset
from gatekeeper.logs import get_logger
from gatekeeper.model.admission import Admission
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.routes import Route
from gatekeeper.model.translations import Translation
from gatekeeper.model.verdicts import Verdict
from gatekeeper.registry.protocol import Registry
from gatekeeper.relay import rewriting, subjects
from gatekeeper.relay.errands import Errands, Waiting
from gatekeeper.relay.readiness import Readiness
from gatekeeper.relay.rewriting import Rewriter
from gatekeeper.relay.translation.json import schema_text
from gatekeeper.relay.translation.values import Inexact

_log = get_logger(__name__)


class RelayOutlet:
    """The `Outlet` of a relay's consumer. No call blocks for long."""

    def __init__(self, settings: RelaySettings, gate: Gate, registry: Registry) -> None:
        self._settings, self._gate, self._registry = settings, gate, registry
        self._errands = Errands("registry")
        self.readiness = Readiness(settings.target, gate)
        self._unread: defaultdict[Partition, dict[bytes, Rewriter]] = defaultdict(dict)
        """By signature, for the rows that the screen lets pass unread."""
        self._read: dict[tuple[Partition, int], Message] = {}
        """What became of the rows that it has read since the last `written`."""
        self._unlisted = False

    def obstacle(
        self, partition: Partition, message: Message, reading: Reading, admission: Admission
    ) -> str:
        row, signature = reading
        assert isinstance(row, Row)
        verdict, plan = self._gate.verdict(admission.table), admission.translation
        output, rewriter = self._settings.output(partition.topic), None
        try:
            self._enter(f"{output}-key", self._key_schema(row, message))
            if verdict and plan:
                rewriter = self._rewriter(verdict, plan, row, message, f"{output}-value")
                self.readiness.foresee(verdict, row.shape, admission.era)
                self.readiness.require(verdict, rewriter.shape, plan.into)
                message = _rewritten(message, rewriter)
            elif verdict:
                self._enter(f"{output}-value", _value_schema(row, message))
                self.readiness.require(
                    verdict, _table_shape(verdict, row, admission), admission.era
                )
                self._share_schema(verdict, row)
                self._warn_if_unlisted(verdict)
        except Waiting as reason:
            return str(reason)
        self._read[partition, offset(message)] = message
        if signature and (admission.wherever or admission.closed):
            self._unread[partition].pop(signature, None)
            self._unread[partition].update({signature: rewriter} if rewriter else {})
        return ""

    def written(
        self, partition: Partition, admitted: list[Message]
    ) -> tuple[list[Message], Hold | None]:
        read, self._read = self._read, {}
        if not (rewriters := self._unread.get(partition)):
            return [
                read.get((partition, offset(m)), m) for m in admitted
            ] if read else admitted, None
        written: list[Message] = []
        for message in admitted:
            value = message.value()
            framed = frame(value, headers(message)) if value else None
            if read and (partition, offset(message)) in read:
                message = read[partition, offset(message)]
            elif framed and (rewriter := rewriters.get(framed.signature)):
                try:
                    message = _rewritten(message, rewriter)
                except Waiting as reason:
                    return written, hold_at(message, rewriter.table, f"{rewriter.table} {reason}")
            written.append(message)
        return written, None

    def close(self) -> None:
        self._errands.close()
        self.readiness.close()

    def _rewriter(
        self, verdict: Verdict, plan: Translation, row: Row, message: Message, subject: str
    ) -> Rewriter:
        schema: SchemaRef | bytes
        if cloudevents.MARK in row.metadata:
            raise Waiting("cannot be translated: its rows are CloudEvents")
        if ref := _value_schema(row, message):
            schema = ref
            build = partial(rewriting.for_avro, verdict, plan, schema, self._registry, subject)
        elif row.route is Route.JSON_ROWS and (inline := schema_text(message.value() or b"")):
            schema = inline
            build = partial(rewriting.for_json, verdict, plan, schema)
        else:
            raise Waiting("cannot be translated: its rows are not Avro, nor JSON with its schema")
        # The fingerprint tells a schema from another that a registry has since given its id to.
        key = subject, verdict.table, schema, row.shape and row.shape.fingerprint, repr(plan)
        rewriter = self._errands.result(key, "its translation", build)
        if keyed := rewriter.changed.intersection(self._key_fields(row, message)):
            cause = "is in the record's key, whose bytes choose its partition"
            raise Waiting(f"cannot be translated: {min(keyed)} {cause}")
        return rewriter

    def _key_fields(self, row: Row, message: Message) -> Collection[str]:
        """Rows alone do not tell the worker the key, and `message.key.columns` may set another."""
        if ref := self._key_schema(row, message):
            fetch = partial(subjects.field_names, self._registry, ref)
            return self._errands.result(ref, "its key's schema", fetch)
        with suppress(ValueError):
            match json.loads(message.key() or b""):
                case {"schema": _, "payload": dict(fields)} | dict(fields):
                    return fields.keys()
        return ()

    def _key_schema(self, row: Row, message: Message) -> SchemaRef | None:
        """Beside a JSON value, a key that starts as Avro does is more likely a raw number."""
        framed = key_frame(message.key(), headers(message)) if row.schema_id else None
        if not (framed and framed.schema_id):
            return None
        ids = meanings(framed, self._gate.config.registry.apicurio_id)
        kind = numbering(row.schema_id or "")
        schema_id = next((each for each in ids if numbering(each) == kind), ids[0])
        return SchemaRef(schema_id, message.topic() or "", "key")

    def _enter(self, subject: str, ref: SchemaRef | None) -> None:
        if ref:
            enter = partial(subjects.repeat, self._registry, subject, ref)
            self._errands.result((subject, ref), f"the subject {subject}", enter)

    def _warn_if_unlisted(self, verdict: Verdict) -> None:
        relay = self._gate.consumer
        if self._settings.translate and relay not in verdict.consumers and not self._unlisted:
            self._unlisted = True
            _log.warning(
                "the worker does not list this relay, so it will translate nothing; "
                "restart the worker with the same `relays` section",
                relay=relay,
                table=verdict.table,
            )

    def _share_schema(self, verdict: Verdict, row: Row) -> None:
        """A worker of the first release kept no schema of the JSON rows that it scanned."""
        if row.route is not Route.JSON_ROWS or not row.shape:
            return
        plans = (era.translations.get(self._gate.consumer or "") for era in verdict.eras)
        lacking = (p.like for p in plans if p and verdict.wire_schemas.keys().isdisjoint(p.like))
        if any(row.shape.fingerprint in like for like in lacking) and (seen := row.sighting()):
            self._gate.report(row.source, seen)


def _value_schema(row: Row, message: Message) -> SchemaRef | None:
    return SchemaRef(row.schema_id, message.topic() or "") if row.schema_id else None


def _table_shape(verdict: Verdict, row: Row, admission: Admission) -> ColumnSet | None:
    """A target may go on requiring the columns that an update or a delete only leaves out."""
    if not (admission.by_columns and row.shape):
        return row.shape
    named = (era for era in reversed(verdict.stretches) if era.name == admission.era)
    return verdict.completed(row.shape, next(named, verdict.stretches[-1]))


def _rewritten(message: Message, rewriter: Rewriter) -> Message:
    try:
        return rewriter(message)
    except Inexact as reason:
        cause = str(reason)
    except Exception as error:  # A decoder's own message may quote the row.
        cause = f"its data does not fit its schema ({type(error).__name__})"
    raise Waiting(f"cannot be translated at offset {offset(message)}: {cause}")
