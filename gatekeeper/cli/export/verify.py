"""`verify`."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from gatekeeper.cli.export.ending import reported
from gatekeeper.cli.export.options import Name, OneTable, start
from gatekeeper.cli.options import ConfigFile, Json
from gatekeeper.cli.output import MOST_LISTED, styled
from gatekeeper.operations.remedies import counted

if TYPE_CHECKING:
    from gatekeeper.operations.exports.verification import Proof

_COLOURS = {"ok": "green", "repaired": "yellow", "differs": "red", "held": "red", "failed": "red"}


def verify(
    name: Name,
    table: OneTable = None,
    source: Annotated[
        bool, typer.Option("--source", help="Also compare each chunk's rows with the database's.")
    ] = False,
    repair: Annotated[
        bool, typer.Option("--repair", help="Read the chunks that differ again.")
    ] = False,
    config: ConfigFile = None,
    json: Json = False,
) -> None:
    """Find missing and damaged parts of an export. Exits 1 on a difference that is not repaired."""
    with reported(json, export=name) as report:
        settings = start(config)
        from gatekeeper.cli.export.display import Display
        from gatekeeper.operations.exports.tables import named
        from gatekeeper.operations.exports.verification import proved

        export, proofs = named(settings, name, table), []
        with Display(export, report, waits=False) as display:
            for proof in proved(
                settings, export, table, display.show, source=source, repair=repair
            ):
                proofs.append(proof)
                if not json:
                    _show(proof)
        report["status"] = max(proof.status for proof in proofs)
        if not export.settings.by_pattern:
            report |= _entry(*proofs)
            return
        report["tables"] = list(map(_entry, proofs))
        if not json:
            each = ", ".join(f"{n:,} {word}" for word, n in Counter(map(_outcome, proofs)).items())
            typer.echo(styled(f"{name}: of {counted(len(proofs), 'table')}, {each}"))


def _outcome(proof: "Proof") -> str:
    if not proof.status:
        return "repaired" if proof.repaired else "ok"
    return "failed" if proof.status > 1 else "differs" if proof.differences else "held"


def _entry(proof: "Proof") -> dict[str, object]:
    return {
        "table": proof.export.table,
        "to": proof.export.place,
        "ok": not proof.status,
        "status": proof.status,
        "outcome": _outcome(proof),
        "total_rows": proof.rows,
        "compared_rows": proof.compared,
        "differences": proof.differences,
        "chunks": proof.mismatches,
        "repaired": proof.repaired,
        "note": proof.note,
        "reason": str(proof.error) if proof.error else proof.lost,
    }


def _show(proof: "Proof") -> None:
    outcome, export = _outcome(proof), proof.export
    held = f"the manifest of {export.place} has {counted(proof.rows, 'row')}"
    facts = [export.place if proof.status and not proof.rows else held]  # It may have none.
    facts += [] if proof.compared is None else [f"compared with {proof.compared:,} of the source"]
    heading = f"{styled(f'{outcome:8}', _COLOURS[outcome])} {styled(export.table, bold=True)}"
    typer.echo(f"{heading}  {styled('; '.join(facts))}")
    lines = proof.differences[:MOST_LISTED]
    if rest := len(proof.differences) - len(lines):
        lines.append(f"and {rest:,} more; --json lists them all")
    lines += filter(None, [proof.note, proof.lost, *str(proof.error or "").splitlines()])
    if outcome == "differs" and proof.rows and not (proof.repaired or proof.error):
        options = ["--source"] * (proof.compared is not None or bool(proof.stale))
        lines.append(f"To read them again: {export.command('verify', *options, '--repair')}")
    for line in lines:
        typer.echo(f"{'':9}{styled(line)}")
