"""The `exports` section."""

import re
from functools import partial
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from gatekeeper.config.policy import PlaceholderText
from gatekeeper.model.base import Section
from gatekeeper.model.columns import TypeText
from gatekeeper.model.contents import PLACEHOLDER
from gatekeeper.model.tables import Spelled, TableId, is_pattern
from gatekeeper.model.terms import OnDrift

_SQL = ("postgresql", "postgres", "mysql", "mariadb", "sqlite")
_MONGODB = ("mongodb", "mongodb+srv")
_FIELD_PATH = re.compile(r"[^$.\0][^.\0]*(\.[^$.\0][^.\0]*)*")


def _starts_with(schemes: tuple[str, ...], url: SecretStr) -> SecretStr:
    if _scheme(url) not in schemes:
        raise ValueError(f"a database URL starts with {', '.join(f'{s}://' for s in schemes)}")
    return url


def _scheme(url: SecretStr) -> str | None:
    scheme, separator, _ = url.get_secret_value().partition("://")
    return scheme.lower() if separator else None


DatabaseUrl = Annotated[SecretStr, AfterValidator(partial(_starts_with, _SQL))]
_SourceUrl = Annotated[SecretStr, AfterValidator(partial(_starts_with, _SQL + _MONGODB))]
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


class ExportFormat(Spelled):
    PARQUET = "parquet"
    AVRO = "avro"
    CSV = "csv"
    ICEBERG = "iceberg"
    SQL = "sql"

    @property
    def is_table(self) -> bool:
        """Whether it is written to a table, and not to a directory."""
        return self in (ExportFormat.ICEBERG, ExportFormat.SQL)


class Write(Spelled):
    REPLACE = "replace"
    APPEND = "append"
    MERGE = "merge"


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
    url: _SourceUrl | None = None
    """The source database. Leave it out to read `topic`."""
    topic: str | None = None
    """A CDC topic, whose rows of `table` are exported."""
    table: TableId | None = None
    """An id, or a pattern for every table of the database that matches it."""
    query: str | None = None
    """A SELECT, instead of `table`. It is judged under the export's name."""
    relation: _Names = ()
    """The table's name in the database, as `[schema, table]`, where its id does not end in that."""
    to: Annotated[str, Field(repr=False)]
    """A directory of its own, as a path or an fsspec URL; Iceberg's `namespace.table`; or the URL
    of a database. `{table}`, `{schema}`, `{database}` and `{source}` stand for the id's parts."""
    into: str | None = None
    """For `format: sql`, the table to write, as `[schema.]table`. By default `{table}`."""
    catalog: Annotated[dict[str, str | bool] | None, Field(repr=False)] = None
    """For `format: iceberg`: pyiceberg's properties of the catalog, and its `name`."""
    write: Write | None = None
    """By default `append` with a `cursor` or a `topic`, and otherwise `replace`."""
    key: _Names = ()
    """The columns that tell one row from another. By default the primary key."""
    storage: Annotated[dict[str, object], Field(repr=False)] = {}
    """Options for the fsspec file system, such as its credentials."""
    storage_timeout: Annotated[float, Field(gt=0, le=86_400)] = 30
    """Seconds for which a store that is not local may leave one request unanswered."""
    format: ExportFormat = ExportFormat.PARQUET
    compression: Compression = Compression.ZSTD
    """Of Parquet parts."""
    chunk: ChunkSettings | None = None
    """With none, a table is read as one chunk."""
    parallel: Annotated[int, Field(ge=1, le=64)] = 1
    """Chunks read at once, each on its own connection."""
    cursor: str | None = None
    """Makes it incremental: each run adds the rows past this column's last exported value."""
    lookback: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0
    """How far behind the watermark each run looks again, for rows that were committed late. In
    the cursor's unit, or in seconds for a time."""
    snapshot: bool = False
    """Read one consistent state, in one transaction. DDL on the tables waits until it ends."""
    max_shrink: Annotated[float, Field(ge=0, le=1)] | None = None
    """Hold a run that would replace the destination's rows with fewer, by over this fraction."""
    growth_factor: Annotated[float, Field(ge=1, allow_inf_nan=False)] = 2
    """A value that is over this many times as long as any of earlier runs is `values-grew`."""
    portable: bool = False
    """Write only types that Spark, Polars, pandas and DuckDB all open."""
    spreadsheet: bool = False
    """For CSV: keep a spreadsheet from taking text for a formula."""
    types: dict[str, TypeText] = {}
    """By column: the type to write it in. A value that this would alter stops the run. From
    MongoDB, the fields that are also to be written as columns."""
    placeholder: PlaceholderText = PLACEHOLDER
    """For a topic: the connector's `unavailable.value.placeholder`."""
    ambiguous: dict[str, Literal["keep", "nullify"]] = {}
    """For a topic, by column: what to do, with no warning, with a value that may be a stand-in."""
    retry_for: Annotated[float, Field(ge=0)] = 30
    """Seconds for which a database that does not answer is tried again."""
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

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        iceberg, sql = self.format is ExportFormat.ICEBERG, self.format is ExportFormat.SQL
        mistakes = {
            "`format: iceberg` needs `catalog`": iceberg and self.catalog is None,
            "`catalog` needs `format: iceberg`": self.catalog is not None and not iceberg,
            "`into` needs `format: sql`": self.into and not sql,
            "`spreadsheet` needs `format: csv`": self.spreadsheet
            and self.format is not ExportFormat.CSV,
            "`lookback` needs a `cursor`": self.lookback and not self.cursor,
            "`snapshot` needs a `url`: a topic is read by offset": self.snapshot and self.topic,
            "`write: replace` would keep only the newest rows of a `cursor` or `topic`; "
            "use `append` or `merge`": self.write is Write.REPLACE and self.incremental,
        }
        for mistake in filter(mistakes.get, mistakes):
            raise ValueError(mistake)
        return self

    @model_validator(mode="after")
    def _suits_a_collection(self) -> Self:
        chunk, paths = self.chunk or ChunkSettings(), [*self.types, *filter(None, [self.cursor])]
        by_id = chunk.column in ((), ("_id",)) and chunk.by in (None, Chunking.KEYSET)
        mistakes = {
            "MongoDB takes no `query`; name a collection in `table`": self.query,
            "MongoDB is not read in a `snapshot`, which it keeps for only minutes": self.snapshot,
            "a collection is cut by `_id`, so `chunk` takes only `size`": chunk.days or not by_id,
            "a collection's `key` is `_id`": self.key not in ((), ("_id",)),
            "`_id` is text in extended JSON, and `types` cannot change it": "_id" in self.types,
            "`cursor` and `types` name a field as `name` or `name.inner`, and no part may start "
            "with `$`": not all(map(_FIELD_PATH.fullmatch, paths)),
        }
        for mistake in filter(mistakes.get, mistakes) if self.of_documents else ():
            raise ValueError(mistake)
        return self

    @property
    def of_documents(self) -> bool:
        """Whether `url` is MongoDB's."""
        return self.url is not None and _scheme(self.url) in _MONGODB

    @property
    def incremental(self) -> bool:
        return bool(self.cursor or self.topic)

    @property
    def by_pattern(self) -> bool:
        """An id may have a `[` or a `?` in it, and then its destination has no `{table}`."""
        place = self.to + (self.into or "{table}") * (self.format is ExportFormat.SQL)
        table = self.table or ""
        return not self.relation and ("*" in table or (is_pattern(table) and "{table}" in place))
