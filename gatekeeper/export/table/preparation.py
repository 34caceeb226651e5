"""Decides how a run's rows will join the destination's, before any is read. It may hold the run."""

from dataclasses import replace

from gatekeeper.config.exports import Write
from gatekeeper.export.casts import written_schema
from gatekeeper.export.clearance import Clearance, Probe
from gatekeeper.export.declaring import load_of
from gatekeeper.export.evolution.changes import Changes
from gatekeeper.export.evolution.evolution import Evolution
from gatekeeper.export.evolution.joining import join
from gatekeeper.export.manifest import Manifest
from gatekeeper.export.planning.plan import write_of
from gatekeeper.export.progress import Warned
from gatekeeper.export.sinks.sink import Load
from gatekeeper.export.table.comparison import Comparison
from gatekeeper.model.errors import Held

_DIFFERS = "has other values in the source than those that were exported"


def prepare(clearance: Clearance, probe: Probe, earlier: Manifest, comparison: Comparison) -> Load:
    export = clearance.export
    write = write_of(export, comparison.plan, earlier)
    if write is Write.REPLACE or not (earlier.delivered and earlier.rows):
        evolution = Evolution.afresh(written_schema(export.settings, probe.schema))
        if then := earlier.provenance:
            # A SQL table outlasts its rows, and would be left with a column of nulls.
            renames = clearance.changes_since(then, probe).renames.items()
            kept = {old: new for old, new in renames if new in probe.schema.names}
            evolution = replace(evolution, renames=kept)
    else:
        evolution = _evolution(clearance, probe, earlier, comparison)
    return load_of(export, write, probe.shape, probe.schema, evolution)


def _evolution(
    clearance: Clearance, probe: Probe, earlier: Manifest, comparison: Comparison
) -> Evolution:
    export, then = clearance.export, earlier.provenance
    schema = written_schema(export.settings, probe.schema)

    def joined(changes: Changes) -> Evolution:
        return join(export, earlier, probe.shape, schema, changes, clearance.options.set_aside)

    changes = clearance.changes_since(then, probe) if then else Changes()
    evolution = joined(changes)
    comparison.sink.expect(evolution.renames)
    if then and export.write is Write.MERGE:
        was = tuple(evolution.renames.get(name, name) for name in export.key(then.shape))
        if set(was) != set(export.key(probe.shape)):
            raise Held(
                f"{export.table}: the rows in {export.place} were merged by ({', '.join(was)}), "
                f"which is no longer the key. Run: {export.command('export', '--full-refresh')}"
            )
    if then:
        # A column that was dropped and has come back has its old values in the earlier rows.
        had = {changes.renames.get(name, name) for name in then.shape.by_name}
        doubtful = changes.doubtful | (probe.shape.by_name.keys() - had)
    else:
        doubtful = frozenset(field.name for field in schema if field not in evolution.before)
    if altered := comparison.altered(evolution, doubtful):
        evolution = joined(
            replace(changes, stale={**changes.stale} | dict.fromkeys(altered, _DIFFERS))
        )
    for old, new in evolution.renames.items():
        if new in evolution.retired:
            clearance.on_progress(Warned(f"the earlier values of {old} are to be kept as {new}"))
    return comparison.filled(evolution)
