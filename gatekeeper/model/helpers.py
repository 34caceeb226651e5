"""The scratch tables and columns of online schema changes, by the names that their tools give."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

_TABLES = {
    "pt-online-schema-change": ("_*_new", "_*_old"),
    "gh-ost": ("_*_gho", "_*_ghc", "_*_del", "_*_ghk"),
    "Spirit": ("_*_chkpnt", "_*_old_[0-9]*", "_spirit_sentinel", "_spirit_checkpoint"),
    "LHM": ("lhmn_*", "lhma_*"),
    "Vitess": ("_vt_*", "_*_vrepl"),
    "pg_repack": ("repack.log_[0-9]*", "repack.table_[0-9]*"),
    "pg-osc": ("pgosc_at_*", "pgosc_st_*", "pgosc_op_table_*"),
    "pgroll": ("pgroll.migrations", "pgroll.pgroll_version", "_pgroll_del_*", "_pgroll_temp_*"),
}
HELPER_TABLES = tuple(pattern for patterns in _TABLES.values() for pattern in patterns)

_STAND_IN = "_pgroll_new_"


def is_helper_table(table: str, patterns: Iterable[str]) -> bool:
    """A pattern is matched against as many of the id's last parts as it has itself."""
    parts = table.split(".")
    return any(fnmatchcase(".".join(parts[-1 - p.count(".") :]), p) for p in patterns)


def is_helper_column(name: str) -> bool:
    return name.startswith(_STAND_IN) or name == "_pgroll_needs_backfill"


def successor_of(name: str) -> str:
    """The column that pgroll fills, and then renames into this one's place."""
    return _STAND_IN + name
