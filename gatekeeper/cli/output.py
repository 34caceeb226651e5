"""Prints results, for a terminal or as JSON."""

import re
from collections.abc import Iterable, Sequence

import typer
from pydantic_core import to_json

from gatekeeper.model.findings import Finding
from gatekeeper.model.verdicts import Action, HistoryEntry, Verdict
from gatekeeper.operations.relaying import rewritings

SILENT_AFTER = 30
"""Seconds without a heartbeat before the verdicts are called stale."""

MOST_LISTED = 10
"""Lines of a list that is only a part of what a command tells."""

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_UNREAD = "a revision that this release cannot read"


def emit_json(result: object) -> None:
    """One line. Models may appear anywhere inside the result."""
    typer.echo(to_json(result, serialize_as_any=False))


def styled(text: str, colour: str | None = None, *, bold: bool = False, dim: bool = False) -> str:
    """Users' names stay text: a control character in one is shown, not sent to the terminal."""
    shown = _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)
    return typer.style(shown, fg=colour, bold=bold or None, dim=dim or None)


def show_findings(findings: Iterable[Finding], indent: str = "  ") -> None:
    for finding in findings:
        severity = styled(f"{finding.severity:8}", "red" if finding.breaking else "yellow")
        owner = styled(f"  owner {finding.owner}", dim=True) if finding.owner else ""
        rule = styled(finding.rule, bold=True)
        typer.echo(f"{indent}{severity} {rule} {styled(finding.message)}{owner}")
        if finding.hint:
            typer.echo(f"{indent}{'':8} {styled(finding.hint, dim=True)}")


def show_tables(label: str, tables: Sequence[str], most: int | None) -> None:
    """One a line: the first `most` of them, or all."""
    lines = [styled(table) for table in tables[:most]]
    if rest := len(tables) - len(lines):
        lines.append(styled(f"and {rest:,} more", dim=True))
    typer.echo(f"  {label:8} " + f"\n{'':11}".join(lines))


def suggest(ways: Iterable[tuple[str, str]], indent: str = "  ") -> None:
    for lead, command in ways:
        typer.echo(f"{indent}{styled(lead)}: {styled(command, bold=True)}")


def silence_told(silence: float | None) -> str:
    """Empty while the deciders are heard."""
    if silence is not None and silence <= SILENT_AFTER:
        return ""
    since = "yet" if silence is None else f"for {silence:.0f} s"
    return f"no decider has been heard {since}; changes go unjudged"


def warn_of_silence(silence: float | None) -> None:
    if told := silence_told(silence):
        typer.echo(f"warning: {told}", err=True)


def show_action(action: Action) -> str:
    return styled(f"{action:6}", "red" if action is Action.PAUSE else "green", bold=True)


def show_verdict(verdict: Verdict) -> None:
    """A heading line, then the findings and whoever is treated differently from the rest."""
    if isinstance(verdict, HistoryEntry) and not verdict.readable:
        typer.echo(f"{'?':6} {styled(verdict.table, bold=True)}  {styled(_UNREAD, dim=True)}")
        return
    facts = [f"revision {verdict.revision if verdict.readable else 'unknown'}"]
    if isinstance(verdict, HistoryEntry):
        facts.append(" by ".join(filter(None, (verdict.cause, verdict.actor))))
        facts += [repr(verdict.reason)] if verdict.reason else []
    if verdict.position:
        facts.append(f"at {verdict.position.text}")
    if verdict.held_from and verdict.held_from != verdict.position:
        facts.append(f"held from {verdict.held_from.text}")
    if verdict.at:
        facts.append(f"{verdict.at:%Y-%m-%d %H:%M:%S}Z")
    table = styled(verdict.table, bold=True)
    action = styled("forgot", bold=True) if verdict.forgotten else show_action(verdict.action)
    typer.echo(f"{action} {table}  {styled(', '.join(facts), dim=True)}")
    for finding in verdict.approved if isinstance(verdict, HistoryEntry) else ():
        rule = styled(finding.rule, bold=True)
        typer.echo(f"  {styled('approved', 'green')} {rule} {styled(finding.message)}")
    show_findings(verdict.findings)
    if verdict.paused or verdict.translated:
        _show_consumers(verdict)


def _show_consumers(verdict: Verdict) -> None:
    translated = rewritings(verdict)
    for name, action in verdict.consumers.items():
        if rewriting := translated.get(name):
            paused = ", and paused at some rows" if action is Action.PAUSE else ""
            typer.echo(
                f"  {styled('translated', 'yellow', bold=True)} relay {styled(name)}{paused}"
            )
            for step in rewriting.steps:
                typer.echo(f"{'':11}{styled(step)}")
            typer.echo(f"{'':11}{styled(rewriting.limits, dim=True)}")
        elif why := verdict.untranslatable.get(name):
            typer.echo(
                f"  {show_action(action)}   relay {styled(f'{name} cannot translate: {why}')}"
            )
        else:
            typer.echo(f"  {show_action(action)}   consumer {styled(name)}")


def tally(verdicts: Sequence[Verdict]) -> str:
    paused = f"{sum(verdict.paused for verdict in verdicts)} of {len(verdicts)} tables paused"
    translated = sum(bool(verdict.translated) for verdict in verdicts)
    return f"{paused}; relays translate {translated}" if translated else paused
