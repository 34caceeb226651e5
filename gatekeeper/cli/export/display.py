"""Shows progress on standard error: as a bar on a terminal, and otherwise as a log."""

import logging
import threading
import time
from collections.abc import Sized
from typing import Self

from rich import progress as bars
from rich.console import Console
from rich.text import Text

from gatekeeper.cli.output import styled
from gatekeeper.export.definition import Definition
from gatekeeper.export.progress import (
    Committed,
    Discarded,
    Planned,
    Progress,
    Resumed,
    Waiting,
    Warned,
)
from gatekeeper.logs import get_logger
from gatekeeper.model.errors import Held
from gatekeeper.model.findings import Finding
from gatekeeper.model.tables import TableId
from gatekeeper.operations.remedies import counted, ways_out

LOG_EVERY = 10.0
"""Seconds. A thread keeps to it, since one chunk or one hold may last for hours."""

_log = get_logger(__name__)
logging.getLogger(__name__).setLevel(logging.INFO)


class Display:
    """It also notes in the report what any ending can tell: the warnings, and the time taken."""

    def __init__(self, export: Definition, report: dict[str, object], *, waits: bool) -> None:
        self._export, self._report, self._waits = export, report, waits
        self._console = Console(stderr=True)
        self._bar = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TextColumn("{task.fields[rows]:,} rows"),
            bars.TimeElapsedColumn(),
            console=self._console,
            transient=True,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task(export.name, total=None, rows=0)
        self._started = time.monotonic()
        self._ended = threading.Event()
        self._logger = threading.Thread(target=self._keep_logging, name="progress", daemon=True)
        self._latest: dict[str, object] = {"table": export.table}
        self._tables: tuple[Sized, int] | None = None
        self._held: set[TableId] = set()
        self._findings: tuple[Finding, ...] = ()
        self._found: dict[tuple[TableId, str | None], Finding] = {}
        self._warnings: list[str] = []
        self.rows = 0
        """Of the table that was heard of last."""
        place = {} if export.settings.by_pattern else {"to": export.place}
        report |= {"table": export.table, **place, "warnings": self._warnings}

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._bar.start()
        else:
            self._logger.start()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._ended.set()
        if self._console.is_terminal:
            self._bar.stop()
        else:
            self._logger.join()
        self._report["seconds"] = self.seconds
        if isinstance(error, Held):
            self._report["findings"] = [*self._findings, *self.found]
        elif self.found:
            self._report["findings"] = self.found

    @property
    def found(self) -> list[Finding]:
        """The run's own findings, which no verdict has."""
        return list(self._found.values())

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self._started, 2)

    def count(self, ended: Sized, tables: int) -> None:
        """`ended` grows as the tables of a pattern end."""
        self._tables = ended, tables

    def show(self, export: Definition, event: Progress) -> None:
        whose = f"{export.table}: " * export.member
        match event:
            case Planned(chunks, done, rows) | Committed(_, chunks, done, rows):
                self.rows = rows
                self._latest = {"table": export.table, "chunks": chunks, "done": done, "rows": rows}
                label = export.table if export.member else export.name
                self._bar.update(
                    self._task, description=label, total=chunks, completed=done, rows=rows
                )
            case Waiting(reason, verdict):
                self._held.add(export.table)
                self._findings = verdict.findings if verdict else ()
                if self._waits:
                    self._say(f"waiting: {reason}", "yellow")
                if verdict and verdict.paused:
                    self._say(f"To see what ends the hold: gatekeeper status {verdict.table}")
                    for lead, command in ways_out(verdict):
                        self._say(f"{lead}: {command}")
            case Resumed():
                self._held.discard(export.table)
                self._findings = ()
                self._say(f"{whose}resumed", "green")
            # Of a thousand tables that are replaced each night, the summary says enough.
            case Discarded(parts, reason) if parts and not export.member:
                self._say(f"dropping {counted(parts, 'earlier part')}: {reason}")
            case Warned(message, finding):
                if finding:
                    self._found[export.table, finding.column] = finding
                self._warnings.append(whose + message.removeprefix(whose))
                self._say(f"warning: {self._warnings[-1]}", "yellow")

    def _keep_logging(self) -> None:
        while not self._ended.wait(LOG_EVERY):
            facts = self._latest | {"held": len(self._held), "seconds": round(self.seconds)}
            if self._tables:
                facts |= {"tables_ended": len(self._tables[0]), "tables": self._tables[1]}
            _log.info("progress", export=self._export.name, **facts)

    def _say(self, text: str, colour: str | None = None) -> None:
        self._console.print(Text.from_ansi(styled(text, colour)), soft_wrap=True)
