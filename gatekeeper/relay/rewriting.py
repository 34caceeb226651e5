"""Finds the schemas that a translation needs, and rewrites whole records by it."""

import json
from collections.abc import Callable, Iterator
from typing import NamedTuple

from confluent_kafka import Message

from gatekeeper.cdc.debezium.rows import avro_layout
from gatekeeper.cdc.framing import EITHER, SchemaRef, frame, numbering
from gatekeeper.kafka.polling import header_list
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.tables import TableId
from gatekeeper.model.translations import TRANSLATED_HEADER, Translation
from gatekeeper.model.verdicts import Verdict
from gatekeeper.policy.translation import Untranslatable
from gatekeeper.registry.protocol import Registry
from gatekeeper.registry.rest import unless
from gatekeeper.relay import subjects
from gatekeeper.relay.translation.avro import AvroTranslator
from gatekeeper.relay.translation.json import JsonTranslator

_CANDIDATES = 16
"""Of the ids of one shape. Each partition of a table has its own, and any will do for columns."""


class Rewriter(NamedTuple):
    """For one topic's records in one schema."""

    table: TableId
    into: str
    shape: ColumnSet | None
    """As they are written."""
    changed: set[str]
    """Their fields that are written under another name or type."""
    translate: Callable[[bytes], bytes]
    schema_id: str | None = None
    """Of the Avro schema that is written. Each record names it where it named its own."""

    def __call__(self, message: Message) -> Message:
        """Raises `Inexact`, or whatever a decoder does."""
        value, headers = message.value() or b"", header_list(message)
        if self.schema_id and (framed := frame(value, dict(headers))):
            reference, value = framed.reference(self.schema_id), self.translate(framed.body)
            if framed.header:
                headers = [(n, reference if n == framed.header else v) for n, v in headers]
            else:
                value = reference + value
        else:
            value = self.translate(value)
        return Message(
            topic=message.topic(),
            partition=message.partition(),
            offset=message.offset(),
            key=message.key(),
            value=value,
            headers=[*headers, (TRANSLATED_HEADER, self.into.encode())],
            timestamp=message.timestamp(),
        )


def for_json(verdict: Verdict, plan: Translation, schema: bytes) -> Rewriter:
    old = next(filter(None, map(verdict.wire_schemas.get, plan.like)), ())
    if plan.like and not old:
        raise Untranslatable("the worker has seen no JSON row in the earlier shape")
    translator = JsonTranslator(plan, old, schema)
    return Rewriter(verdict.table, plan.into, translator.shape, translator.rows.changed, translator)


def for_avro(
    verdict: Verdict, plan: Translation, ref: SchemaRef, registry: Registry, subject: str
) -> Rewriter:
    """Blocks on the registry. A schema that readers do not know yet goes under `subject`."""
    context = subjects.context(registry, ref)
    earlier = dict(_earlier_schemas(verdict, plan, registry, context))
    if plan.like and not earlier:
        raise Untranslatable("the registry has no schema of its rows in the earlier shape")
    translator = AvroTranslator(plan, next(iter(earlier.values()), None), registry.schema(ref))
    same = (each for each, text in earlier.items() if translator.writes(text))
    if written := next((each for each in same if _can_stand_for(each, ref.id)), None):
        subjects.repeat(registry, subject, SchemaRef(written, context=context))
    else:
        written = subjects.register(registry, context + subject, translator.schema, ref.id)
    return Rewriter(
        verdict.table, plan.into, translator.shape, translator.rows.changed, translator, written
    )


def _can_stand_for(earlier: str, schema_id: str) -> bool:
    """Readers look the number up as they would the record's own, so the numbering must be one."""
    kind = numbering(schema_id)
    return numbering(earlier) in (kind, kind and EITHER)


def _earlier_schemas(
    verdict: Verdict, plan: Translation, registry: Registry, context: str
) -> Iterator[tuple[str, str]]:
    """By id, the latest first."""
    ids = [each for each, shape in reversed(verdict.schema_ids.items()) if shape in plan.like]
    for schema_id in ids[:_CANDIDATES]:
        with unless(404):
            text = registry.schema(SchemaRef(schema_id, context=context))
            shape = avro_layout(json.loads(text)).shape
            # A registry that lost its data gives its ids to other schemas, as each context does.
            if shape and shape.fingerprint in plan.like:
                yield schema_id, text
