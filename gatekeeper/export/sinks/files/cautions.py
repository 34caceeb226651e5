"""What is written exactly, and will still trouble some readers. Each is told once in a run."""

import threading
from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from gatekeeper.config.exports import ExportFormat
from gatekeeper.databases.texts import is_clock
from gatekeeper.databases.values import has_end_of_day
from gatekeeper.export.definition import Definition
from gatekeeper.export.evolution.evolution import Batches
from gatekeeper.export.manifest import Spelling, Spellings
from gatekeeper.export.sinks.files.delimited import FORMULA, text_columns
from gatekeeper.export.sinks.files.formats import element_type
from gatekeeper.export.sinks.sink import Load
from gatekeeper.schemas.arrow import canonical_type


class Cautions:
    """They are noticed on the threads that write, and told on the run's own."""

    def __init__(self, export: Definition) -> None:
        self._export, self._turn = export, threading.Lock()
        self._noticed: set[str] = set()
        self._untold: list[str] = []

    def watched(self, load: Load, batches: Batches) -> Iterator[pa.RecordBatch]:
        settings, texts, times = self._export.settings, [], []
        if settings.format is ExportFormat.CSV and not settings.spreadsheet:
            texts = text_columns(load)
            self._formulas("a column's name", pa.array(load.schema.names))
        if settings.format is ExportFormat.PARQUET:
            times = [f.name for f in load.schema if pa.types.is_time(element_type(f.type))]
            self._spark(load.schema)
        for batch in batches:
            for name in texts:
                self._formulas(f"a value of {name}", batch[name])
            for name in times:
                if has_end_of_day(batch[name]):
                    misread = "which most readers but DuckDB take for midnight, or refuse"
                    self._notice("24", f"{name} holds 24:00:00, {misread}; set `portable: true`")
            yield batch

    def respelled(self, load: Load, was: Spellings, now: Spellings) -> None:
        had_clocks = any(is_clock(element_type(of)) for of in load.evolution.before.types)
        changes = {
            "durations are now written as times, and 24:00:00 as it is": had_clocks
            and Spelling.CLOCK in set(now) - set(was),
            "`spreadsheet` has changed": Spelling.SPREADSHEET in set(now) ^ set(was),
        }
        for change in filter(changes.get, changes):
            rewritten = f"The earlier parts in {self._export.place} are rewritten to match"
            self._notice(change, f"{change}. {rewritten}, but not those that were taken from there")

    def tell(self, warn: Callable[[str], object]) -> None:
        while self._untold:
            warn(self._untold.pop(0))

    def _notice(self, kind: str, message: str) -> None:
        with self._turn:
            if kind not in self._noticed:
                self._noticed.add(kind)
                self._untold.append(f"{self._export.table}: {message}")

    def _formulas(self, what: str, values: pa.Array) -> None:
        if "formula" in self._noticed:
            return
        if pc.match_substring_regex(values.cast(pa.string()), f"^{FORMULA}").true_count:
            advice = "set `spreadsheet: true` if people open these files"
            self._notice("formula", f"a spreadsheet would take {what} for a formula; {advice}")

    def _spark(self, schema: pa.Schema) -> None:
        closed = [f"{f.name} ({canonical_type(f.type)})" for f in schema if _stops_spark(f.type)]
        if closed:
            advice = "set `portable: true`, or cast with `types`"
            self._notice("spark", f"Spark cannot open files with {', '.join(closed)}; {advice}")


def _stops_spark(of: pa.DataType) -> bool:
    of = element_type(of)
    return bool(of == pa.uuid() or pa.types.is_time(of) or pa.types.is_decimal256(of))
