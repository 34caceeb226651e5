"""The options of a table, which follow its columns and may be an action of ALTER TABLE."""

from dataclasses import dataclass

from gatekeeper.ddl.syntax.cursor import Cursor, keywords
from gatekeeper.ddl.types.mysql import read_charset
from gatekeeper.model.tables import Dialect

_MYSQL = keywords(
    """AUTO_INCREMENT AUTOEXTEND_SIZE AVG_ROW_LENGTH CHECKSUM TABLE_CHECKSUM COMMENT COMPRESSION
    CONNECTION DELAY_KEY_WRITE ENCRYPTION ENGINE_ATTRIBUTE INSERT_METHOD KEY_BLOCK_SIZE MAX_ROWS
    MIN_ROWS PACK_KEYS PASSWORD ROW_FORMAT SECONDARY_ENGINE SECONDARY_ENGINE_ATTRIBUTE STORAGE
    STATS_AUTO_RECALC STATS_PERSISTENT STATS_SAMPLE_PAGES TABLESPACE UNION PAGE_CHECKSUM
    TRANSACTIONAL ALGORITHM LOCK"""
)
_TIDB = keywords(
    """SHARD_ROW_ID_BITS PRE_SPLIT_REGIONS AUTO_ID_CACHE AUTO_RANDOM_BASE TTL_ENABLE
    TTL_JOB_INTERVAL ATTRIBUTES AFFINITY STATS_OPTIONS STATS_BUCKETS STATS_TOPN STATS_SAMPLE_RATE
    STATS_COL_CHOICE STATS_COL_LIST"""
)
_WITH_A_VALUE = _MYSQL | _TIDB
_PHRASES_WITH_A_VALUE = (
    ("DATA", "DIRECTORY"),
    ("INDEX", "DIRECTORY"),
    ("PLACEMENT", "POLICY", "SET"),
    ("PLACEMENT", "POLICY"),
)


@dataclass(slots=True)
class Options:
    """Those that bear on the table's columns or rows."""

    charset: str | None = None
    engine: str | None = None
    versioned: bool | None = None
    """Whether MariaDB keeps the old versions of its rows, where the statement says."""


def read_options(cursor: Cursor, options: Options) -> None:
    """Stops at the first token that is no part of an option."""
    start = cursor.index
    while _read_option(cursor, options):
        start = cursor.index
    cursor.index = start


def _read_option(cursor: Cursor, options: Options) -> bool:
    cursor.take("DEFAULT")
    if charset := read_charset(cursor):
        options.charset = charset
    elif cursor.take_any(("ENGINE", "TYPE")):
        cursor.take("=")
        options.engine = cursor.name().upper()
    elif cursor.take("WITH", "SYSTEM", "VERSIONING"):
        options.versioned = True
    elif cursor.take("TTL"):
        cursor.take("=")
        cursor.name()
        cursor.expect("+", "INTERVAL")
        cursor.skip()
        cursor.next()
    elif (
        cursor.take_any(_WITH_A_VALUE)
        or any(cursor.take(*phrase) for phrase in _PHRASES_WITH_A_VALUE)
        or (cursor.dialect is Dialect.MARIADB and cursor.peek(1).key == "=" and cursor.name())
    ):
        cursor.take("=")
        cursor.skip()
    else:
        return cursor.take("START", "TRANSACTION")
    return True
