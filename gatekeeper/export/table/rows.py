"""The source's rows in one admitted shape, in the types in which they are written."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass

import pyarrow as pa

from gatekeeper.databases.conditions import Condition
from gatekeeper.databases.definitions import Description
from gatekeeper.export.definition import Definition
from gatekeeper.export.evolution.evolution import aligned
from gatekeeper.export.manifest import Provenance
from gatekeeper.export.source import Source
from gatekeeper.model.errors import InputError


class Moved(Exception):
    """The source is no longer as it was when it was admitted."""


@dataclass(frozen=True)
class AdmittedRows:
    export: Definition
    source: Source
    provenance: Provenance

    def read(
        self, schema: pa.Schema, conditions: Sequence[Condition]
    ) -> Generator[tuple[int, pa.RecordBatch], None, None]:
        """The rows of each condition in turn, under its index, in one transaction.

        Raises `Moved`, and then those that it gave must not be used.
        """
        described = None
        try:
            with self.source.locked() as (session, relation, described):
                self._require(described)
                columns = [
                    c for c in self.export.columns(described.shape) if c.name in schema.names
                ]
                for index, where in enumerate(conditions):
                    batches = session.read(relation, columns, where, self.export.as_text)
                    with closing(batches):
                        yield from ((index, batch) for batch in aligned(batches, schema))
                # PostgreSQL alters an enum or a domain without locking the tables that use it.
                self._require(session.describe(relation))
        except InputError:
            if described:
                raise
            raise Moved from None  # It is gone, and whether that is a hold is the gate's to say.

    def where(
        self, schema: pa.Schema, condition: Condition
    ) -> Generator[pa.RecordBatch, None, None]:
        with closing(self.read(schema, [condition])) as batches:
            yield from (batch for _, batch in batches)

    def confirm(self) -> None:
        """Raises `Moved` as `read` does, and reads no row."""
        self.source.reconnecting(lambda: list(self.read(pa.schema([]), ())))

    def _require(self, described: Description) -> None:
        then = self.provenance
        now = described.shape, described.storage, described.row_security, described.text_order
        if now != (then.shape, then.storage, then.row_security, then.text_order):
            raise Moved
