"""Notices when the destination would be left with rows missing, though no column has changed."""

import time
from datetime import date, timedelta

from gatekeeper.databases.conditions import Bound
from gatekeeper.databases.definitions import is_lifted
from gatekeeper.databases.mongodb.cursors import milliseconds
from gatekeeper.export.definition import Definition
from gatekeeper.export.manifest import Manifest, Plan, Provenance, Watermark
from gatekeeper.export.options import Options
from gatekeeper.export.planning.chunks import between, strays
from gatekeeper.export.progress import OnProgress, Warned
from gatekeeper.export.source import Source
from gatekeeper.model.errors import Held
from gatekeeper.model.types import Plain, Temporal

_SOON = timedelta(days=2)


def require_visible(
    export: Definition, options: Options, earlier: Manifest, now: Provenance
) -> None:
    """A policy hides rows with no error, so the table only seems to have fewer."""
    then = earlier.provenance
    if earlier.rows and then and now.row_security and not then.row_security:
        cause = "row-level security now applies to the export's user, and may hide rows from it"
        _hold(export, options, f"{cause}. Give that user BYPASSRLS")


def require_rows(
    export: Definition, options: Options, earlier: Manifest, rows: int, now: Provenance | None
) -> None:
    """Before that many rows replace the earlier ones."""
    most = export.settings.max_shrink
    shrinks = f"this run has {rows:,} rows, to replace the {earlier.rows:,} in {export.place}"
    if most is not None and (earlier.rows - rows) / earlier.rows > most:
        _hold(export, options, f"{shrinks}, and `max_shrink` is {most:g}. Look at the source")
    # The first release did not record whether row security applied.
    if not earlier.provenance and now and now.row_security and rows < earlier.rows:
        _hold(export, options, f"{shrinks}, under row-level security. Look at its policies")


def warn_if_ahead(export: Definition, source: Source, plan: Plan, tell: OnProgress) -> None:
    """New rows lie behind the watermark after a restore, or after one row with a wrong date."""
    if plan.upto and _is_in_the_future(plan.upto):
        tell(
            Warned(
                f"a row of {export.table} has put the watermark days into the future, and rows "
                f"will be missed until then. Mend it, and see: {export.command('watermark')}"
            )
        )
    if plan.after is None or plan.upto != plan.after:
        return
    reach = Bound(plan.after.columns[:1], ">=", plan.since or plan.after.values[:1])

    def is_ahead() -> bool:
        with source.locked() as (session, relation, _):
            near = session.has_rows(relation, between(reach, None))
            return not near and session.has_rows(relation)

    if source.reconnecting(is_ahead):
        tell(
            Warned(
                f"every row of {export.table} is behind the watermark. Unless the newest were "
                f"deleted, new rows are being missed. See: {export.command('watermark')}"
            )
        )


def warn_of_strays(export: Definition, source: Source, plan: Plan, tell: OnProgress) -> None:
    """None is lost, but a run that is meant to be small may be reading most of a collection."""
    if not (plan.upto and (unranked := strays(plan.upto))):
        return

    def count() -> int:
        with source.locked() as (session, relation, _):
            return session.count(relation, unranked)

    if found := source.reconnecting(count):
        tell(
            Warned(
                f"{export.settings.cursor!r} is missing, or not of the watermark's type, in "
                f"{found:,} of the documents of {export.table}. Every run reads those again"
            )
        )


def _is_in_the_future(mark: Watermark) -> bool:
    """By more than a time zone explains. `infinity` sorts after any date."""
    if is_lifted(mark.columns[0]):
        seconds = (milliseconds(str(mark.values[0])) or 0) / 1000
        return seconds > time.time() + _SOON.total_seconds()
    of, soon = mark.columns[0].type, date.today() + _SOON
    dated = of == Plain("date") or (isinstance(of, Temporal) and of.kind == "timestamp")
    return dated and str(mark.values[0]) > soon.isoformat()


def _hold(export: Definition, options: Options, cause: str) -> None:
    if not options.allow_shrink:
        command = export.command(
            "export", *["--full-refresh"] * options.full_refresh, "--allow-shrink"
        )
        raise Held(f"{export.table}: {cause}; or, if that is intended, run: {command}")
