"""The `exports` section."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from gatekeeper.model.base import Section
from gatekeeper.model.tables import Spelled, TableId
from gatekeeper.model.terms import OnDrift

_SCHEMES = ("postgresql", "postgres", "mysql", "mariadb", "sqlite")


def _is_database_url(url: SecretStr) -> SecretStr:
    scheme, separator, _ = url.get_secret_value().partition("://")
    if not separator or scheme.lower() not in _SCHEMES:
        raise ValueError(f"a database URL starts with {', '.join(f'{s}://' for s in _SCHEMES)}")
    return url


DatabaseUrl = Annotated[SecretStr, AfterValidator(_is_database_url)]
_Names = Annotated[
    tuple[str, ...],
    BeforeValidator(
        lambda names: [names] if isinstance(names, str) else names,
        json_schema_input_type=str | list[str],
    ),
]


class Chunking(Spelled):
    RANGE = "range"
    KEYSET = "keyset"
    DATE = "date"


class FileFormat(Spelled):
    PARQUET = "parquet"
    AVRO = "avro"
    CSV = "csv"


class Compression(Spelled):
    ZSTD = "zstd"
    SNAPPY = "snappy"
    GZIP = "gzip"
    NONE = "none"


class ChunkSettings(Section):
    column: _Names = ()
    """One column, or several for a keyset. By default the primary key."""
    size: Annotated[int, Field(ge=1)] = 100_000
    """Key values in a range, or rows in a keyset chunk or in a topic's part."""
    days: Annotated[int, Field(ge=1, le=36_500)] | None = None
    """Days in a date chunk. Giving it selects `by: date`."""
    by: Chunking | None = None
    """By default `range` for one integer column, and otherwise `keyset`."""


class ExportSettings(Section):
    url: DatabaseUrl | None = None
    """The source database. Leave it out to read `topic`."""
    topic: str | None = None
    """A CDC topic, whose rows of `table` are exported."""
    table: TableId | None = None
    query: str | None = None
    """A SELECT, instead of `table`. It is judged under the export's name."""
    relation: _Names = ()
    """The table's name in the database, as `[schema, table]`, where its id does not end in that."""
    to: str
    """A directory of its own: a path, or an fsspec URL."""
    storage: Annotated[dict[str, object], Field(repr=False)] = {}
    """Options for the fsspec file system, such as its credentials."""
    format: FileFormat = FileFormat.PARQUET
    compression: Compression = Compression.ZSTD
    """Of Parquet parts."""
    chunk: ChunkSettings | None = None
    """With none, a table is read as one chunk."""
    parallel: Annotated[int, Field(ge=1, le=64)] = 1
    """Chunks read at once, each on its own connection."""
    cursor: str | None = None
    """Makes it incremental: each run adds the rows past this column's last exported value."""
    refresh: Literal["replace", "append"] = "replace"
    """What `--full-refresh` does with the parts of an incremental export's earlier runs."""
    duplicates: Literal["refuse", "accept"] = "refuse"
    """Whether a full refresh may append rows that are there already."""
    on_drift: OnDrift | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.url is None) == (self.topic is None):
            raise ValueError("give either `url` or `topic`")
        if (self.table is None) == (self.query is None):
            raise ValueError("give either `table` or `query`")
        if self.topic and (self.query or self.cursor or (self.chunk and self.chunk.column)):
            raise ValueError("a topic is read by offset: it takes no query, cursor or chunk column")
        if not self.to.strip():
            raise ValueError("`to` is empty")
        return self
