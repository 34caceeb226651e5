"""How a run ended, for one table or for each of a pattern's."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import typer

from gatekeeper.cli.output import styled
from gatekeeper.export.definition import Definition
from gatekeeper.export.manifest import Manifest
from gatekeeper.model.findings import Finding
from gatekeeper.operations.remedies import counted

if TYPE_CHECKING:
    from gatekeeper.operations.exports.whole import Outcome

_COLOURS = {"exported": "green", "gone": "yellow", "held": "red", "failed": "red"}
_INDENT = " " * 9


def totals(rows: int, manifest: Manifest) -> dict[str, object]:
    return {"rows": rows, "total_rows": manifest.rows, "parts": manifest.parts}


def show_run(
    export: Definition, rows: int, seconds: float, manifest: Manifest, found: Sequence[Finding]
) -> None:
    exported = f"exported {counted(rows, 'row')} in {seconds:.1f} s"
    facts = [exported, _holds(export, manifest), *_noticed(found)]
    typer.echo(styled(f"{export.name}: {'; '.join(facts)}"))


def of_tables(outcomes: Sequence["Outcome"]) -> dict[str, object]:
    report: dict[str, object] = {
        "status": max(outcome.status for outcome in outcomes),
        "rows": sum(outcome.rows for outcome in outcomes),
        "total_rows": sum(outcome.manifest.rows for outcome in outcomes if outcome.manifest),
        "tables": list(map(_entry, outcomes)),
    }
    if report["status"]:
        report["reason"] = _tally(outcomes)
        report["findings"] = [finding for outcome in outcomes for finding in outcome.findings]
    return report


def show_tables(pattern: Definition, outcomes: Sequence["Outcome"], seconds: float) -> None:
    """What needs someone comes last, where a log's reader looks first."""
    for outcome in sorted(outcomes, key=lambda each: list(_COLOURS).index(each.state)):
        facts = [counted(outcome.rows, "row")] if outcome.state == "exported" else []
        facts += [_holds(outcome.export, outcome.manifest)] if outcome.manifest else []
        facts += [outcome.note] if outcome.note else []
        facts += _noticed(outcome.findings) if outcome.state == "exported" else []
        state = styled(f"{outcome.state:8}", _COLOURS[outcome.state])
        table = styled(outcome.export.table, bold=True)
        typer.echo(f"{state} {table}" + f"  {styled('; '.join(facts))}" * bool(facts))
        for line in (outcome.reason or "").splitlines():
            typer.echo(_INDENT + styled(line))
    rows = counted(sum(outcome.rows for outcome in outcomes), "row")
    typer.echo(styled(f"{pattern.name}: {_tally(outcomes)}; {rows} in {seconds:.1f} s"))


def _entry(outcome: "Outcome") -> dict[str, object]:
    return {
        "table": outcome.export.table,
        "to": outcome.export.place,
        "ok": not outcome.status,
        "status": outcome.status,
        "outcome": outcome.state,
        "write": outcome.export.write,
        "rows": outcome.rows,
        "total_rows": outcome.manifest.rows if outcome.manifest else None,
        "note": outcome.note,
        "reason": outcome.reason,
        "findings": outcome.findings,
    }


def _tally(outcomes: Sequence["Outcome"]) -> str:
    states = Counter[str](outcome.state for outcome in outcomes)
    each = ", ".join(f"{states[state]:,} {state}" for state in _COLOURS if states[state])
    return f"of {counted(len(outcomes), 'table')}, {each}"


def _noticed(findings: Sequence[Finding]) -> list[str]:
    return [f"{finding.rule} in {finding.column}" for finding in findings]


def _holds(export: Definition, manifest: Manifest) -> str:
    if manifest.format.is_table:
        return f"the table {export.place} holds {manifest.rows:,}"
    return f"{export.place} holds {manifest.rows:,} in {counted(len(manifest.parts), 'part')}"
