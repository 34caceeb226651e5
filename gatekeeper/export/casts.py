"""The types in which an export writes its columns: `types`, and `portable`."""

import pyarrow as pa

from gatekeeper.config.exports import ExportSettings
from gatekeeper.databases.values import arrow_type


def written_schema(settings: ExportSettings, read: pa.Schema) -> pa.Schema:
    """`batch_of` converts to it, and refuses a value that would be altered. It is idempotent."""
    named = {name: arrow_type(of) for name, of in settings.types.items()}
    return pa.schema([(field.name, named.get(field.name, field.type)) for field in read])
