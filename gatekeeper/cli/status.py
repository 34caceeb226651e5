"""`gatekeeper status`: the present verdicts."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC
from pathlib import Path
from typing import Annotated

import typer

from gatekeeper.cli.changes import show_change
from gatekeeper.cli.options import ConfigFile, Json, Pattern, opened_verdicts, tell_of_losses
from gatekeeper.cli.output import (
    MOST_LISTED,
    emit_json,
    show_findings,
    show_verdict,
    styled,
    suggest,
    tally,
    warn_of_silence,
)
from gatekeeper.cli.scheduling import IgnoreSilence, asking
from gatekeeper.model.changes import Change, changes, open_findings
from gatekeeper.model.contents import Contents
from gatekeeper.model.errors import InputError
from gatekeeper.model.verdicts import Verdict
from gatekeeper.operations.approvals import some
from gatekeeper.operations.outlines import learning, learning_period, lines
from gatekeeper.operations.relaying import place, time_left
from gatekeeper.operations.remedies import counted, extent, ways_out, ways_through
from gatekeeper.verdicts.relays.status import RelayState, RelayStatus, concerning_any
from gatekeeper.verdicts.store import VerdictStore, every_verdict, matching

CATCHING_UP = 5.0
"""Seconds that a consumer's answer waits for the worker to judge what it has been sent."""


def status(
    table: Pattern = None,
    consumer: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Answer for this consumer, by default on its own tables."
        ),
    ] = None,
    held: Annotated[bool, typer.Option("--held", help="List only what is held.")] = False,
    outlines: Annotated[
        bool, typer.Option("--outlines", help="Also show the kinds of value inside columns.")
    ] = False,
    ignore_silence: IgnoreSilence = False,
    json: Json = False,
    config_file: ConfigFile = None,
) -> None:
    """Show the present verdicts, paused tables first, and the relays. Exits 1 if any is held."""
    if consumer is None:
        code = _for_all(table or None, config_file, only_held=held, json=json, outlines=outlines)
        raise typer.Exit(code)
    with asking(consumer, table, config_file, ignore_silence=ignore_silence) as question:
        for answer in question.answers(CATCHING_UP):
            if answer.clearance.needs_someone:
                break
        verdicts, obstacles, unknown, relays = answer.clearance
        if unknown:
            raise InputError(unknown[0])
        stopped = {obstacle.subject for obstacle in obstacles}
        shown = [verdict for verdict in verdicts if verdict.table in stopped or not held]
        _report(question.store, shown, relays or None, answer.as_json() if json else None, outlines)
    if not json:
        answer.show()
    raise typer.Exit(answer.exit_status)


def _for_all(
    pattern: str | None, config_file: Path | None, *, only_held: bool, json: bool, outlines: bool
) -> int:
    with opened_verdicts(config_file) as store:
        tell_of_losses(config_file)
        # Hearing the relays takes a moment, and the verdicts should be no older than that.
        configured = store.relays()
        verdicts = matching(store, pattern) if pattern else list(every_verdict(store))
        relays = concerning_any(verdicts, configured) if pattern else configured
        stopped = [relay for relay in relays if (relay.holds if pattern else relay.held)]
        paused = [verdict for verdict in verdicts if verdict.paused]
        shown, relays = (paused, stopped) if only_held else (verdicts, relays)
        _report(store, shown, relays if configured else None, {} if json else None, outlines)
        if not json:
            typer.echo(tally(verdicts))
        warn_of_silence(store.silence())
    return 1 if paused or stopped else 0


def _report(
    store: VerdictStore,
    verdicts: Sequence[Verdict],
    relays: Sequence[RelayStatus] | None,
    json: dict[str, object] | None,
    outlines: bool,
) -> None:
    """As JSON with these further members, or else as text."""
    verdicts = sorted(verdicts, key=lambda verdict: (not verdict.paused, verdict.table))
    if json is not None:
        emit_json({"tables": verdicts} | ({} if relays is None else {"relays": relays}) | json)
        return
    told = set()
    for change in _shared_changes(store, verdicts):
        show_change(change, MOST_LISTED)
        tables = set(change.tables)
        _show_translations([verdict for verdict in verdicts if verdict.table in tables])
        told |= tables
    for verdict in verdicts:
        shown = verdict.contents if outlines else ()
        if verdict.table not in told or shown or _has_more_to_it(verdict):
            show_table(verdict)
        for contents in shown:
            _show_outline(contents)
    for relay in relays or ():
        _show_relay(relay)


def _shared_changes(store: VerdictStore, verdicts: Sequence[Verdict]) -> list[Change]:
    """Those of several of these tables. Each is whole, since its accept is of all of its tables."""
    shared = {change.id for change in changes(verdicts) if len(change.tables) > 1}
    return [c for c in changes(every_verdict(store)) if c.id in shared] if shared else []


def _has_more_to_it(verdict: Verdict) -> bool:
    """Than its change: something that settling the change would leave."""
    breaking = sum(finding.breaking for finding in verdict.findings)
    return bool(verdict.blocked) or breaking > len(open_findings(verdict))


def _show_translations(verdicts: Sequence[Verdict]) -> None:
    for relay, number in Counter(name for v in verdicts for name in v.translated).items():
        where = styled(f"relay {relay}, on {counted(number, 'table')}")
        typer.echo(f"  {styled('translated', 'yellow', bold=True)} {where}")


def show_table(verdict: Verdict) -> None:
    """Its verdict, its blocked shapes, and what can be done about each."""
    show_verdict(verdict)
    if columns := learning(verdict):
        typer.echo(f"  learning {styled(f'{some(columns)}: {learning_period(verdict)}', dim=True)}")
    suggest(ways_out(verdict))
    for shape in verdict.blocked:
        rows = f"Rows in the earlier shape {shape.fingerprint}, {extent(shape)},"
        typer.echo(styled(f"  {rows} are blocked for {', '.join(shape.consumers)}:"))
        show_findings(shape.findings, indent="    ")
        suggest(ways_through(verdict, shape), "    ")


def _show_outline(contents: Contents) -> None:
    typer.echo(f"  {'outline':8} {styled(contents.name(), bold=True)}")
    told = lines(contents)
    width = max((len(line.path) for line in told), default=0)
    for path, usual, new, remark in told:
        facts = (
            styled(usual),
            new and styled(f"now {new}", "red"),
            remark and styled(remark, dim=True),
        )
        typer.echo(f"{'':11}{styled(f'{path:{width}}')}  {'  '.join(filter(None, facts))}")


def _show_relay(relay: RelayStatus) -> None:
    colour = "red" if relay.state is not RelayState.RUNNING else "green"
    sums = (
        f"copies {relay.copies}, partitions {relay.partitions} ({relay.held} held), "
        f"lag {relay.lag:,}, copied {relay.copied:,} ({relay.translated:,} translated)"
    )
    state = styled(relay.state, colour, bold=True)
    facts = styled(sums if relay.copies else "no copy is reporting", dim=True)
    typer.echo(f"relay  {styled(relay.relay, bold=True)}  {state}  {facts}")
    for trouble in relay.troubles:
        typer.echo(f"  {styled(trouble)}")
    for hold in relay.holds:
        since = f"since {hold.since.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z, {time_left(hold)}"
        typer.echo(
            f"  {styled('held', 'red')}     {styled(place(hold))}  {styled(since, dim=True)}"
        )
        typer.echo(f"{'':11}{styled(hold.reason)}")
    for target in relay.targets:
        lack = f"{target.target} cannot hold the new shape of {target.table}: {target.reason}"
        typer.echo(f"  {styled('target', 'yellow')}   {styled(lack)}")
        for statement in target.statements:
            typer.echo(f"{'':11}{styled(statement, bold=True)}")
