"""Runs, plans and applies exports."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from gatekeeper.config.sections import Config
from gatekeeper.export.clearance import Clearance
from gatekeeper.export.definition import Definition
from gatekeeper.export.manifest import Manifest, Plan
from gatekeeper.export.options import Options
from gatekeeper.export.planning.plan import make_plan
from gatekeeper.export.progress import OnProgress, Warned
from gatekeeper.export.sinks.connect import open_sink
from gatekeeper.export.source import Connections, Source
from gatekeeper.export.table.run import TableRun
from gatekeeper.gate.gate import Gate
from gatekeeper.model.errors import InputError


def run_export(
    config: Config, name: str, gate: Gate, *, on_progress: OnProgress | None = None, **options: Any
) -> Manifest:
    """Blocks until the export is complete. `gate` is `Gate(config, consumer=name)`."""
    return run(Definition.of(config, name), gate, Options(**options), on_progress)


def run(
    export: Definition,
    gate: Gate,
    options: Options,
    on_progress: OnProgress | None = None,
    connections: Connections | None = None,
) -> Manifest:
    """Of one table. `connections` are for several that share them, and are left open."""
    with opened(export, gate, options, on_progress, connections) as table:
        if export.settings.topic:
            # It brings every CDC format with it, which would only slow a table's start.
            from gatekeeper.export.topic.run import TopicRun

            return TopicRun(export, table.sink, table.clearance, options, table.on_progress).run()
        manifest = table.sink.manifest
        checkpoint = manifest.checkpoint if manifest and options.resume else None
        if checkpoint is None or (options.full_refresh and not checkpoint.plan.full_refresh):
            return table.run(table.plan(full_refresh=options.full_refresh), None)
        if checkpoint.plan.definition != export.digest:
            raise InputError(
                f"{export.name} was edited after its unfinished run began. "
                "Undo the edit, or start again without --resume"
            )
        return table.run(checkpoint.plan, checkpoint)


def plan_export(config: Config, name: str, *, full_refresh: bool = False) -> Plan:
    """Cuts the chunks and writes nothing. The drift check is made when the plan is applied."""
    export = Definition.of(config, name)
    _require_one_table(export)
    with closing(Source(export)) as source, closing(open_sink(export)) as sink:
        return make_plan(export, source, sink.manifest, full_refresh=full_refresh)


def apply_plan(
    config: Config, plan: Plan, gate: Gate, *, on_progress: OnProgress | None = None, **options: Any
) -> Manifest:
    """As `run_export`, with these chunks. An unfinished run of the same plan is resumed."""
    export = Definition.of(config, plan.export)
    again = f"Make a new one: gatekeeper plan {plan.export}"
    if plan.definition != export.digest:
        raise InputError(f"{plan.export} was edited after this plan was made. {again}")
    if plan != plan.sealed():
        raise InputError(f"this plan was changed after it was made. {again}")
    applying = Options(full_refresh=plan.full_refresh, **options)
    with opened(export, gate, applying, on_progress) as table:
        manifest = table.sink.manifest
        if plan.follows != (manifest and manifest.watermark):
            raise InputError(f"{plan.export} has run since this plan was made. {again}")
        checkpoint = manifest.checkpoint if manifest else None
        return table.run(plan, checkpoint if checkpoint and checkpoint.plan == plan else None)


@contextmanager
def opened(
    export: Definition,
    gate: Gate,
    options: Options,
    on_progress: OnProgress | None = None,
    connections: Connections | None = None,
) -> Iterator[TableRun]:
    """The export's source and sink, with every other run shut out."""
    name, config = export.name, gate.config
    if gate.consumer != name:
        raise InputError(f"the export {name!r} needs Gate(config, consumer={name!r})")
    if export.settings.topic and not config.kafka:
        raise InputError(f"{name} reads a topic, so the config needs `kafka`")
    _require_one_table(export)
    if config.kafka and export.settings.table:
        gate.require(export.table)
    tell = on_progress or (lambda _: None)
    with ExitStack() as cleanup:
        sink = cleanup.enter_context(closing(open_sink(export)))
        sink.warn = lambda message: tell(Warned(message))
        cleanup.enter_context(sink.writing(config.state_dir))
        _require_its_own(export, sink.manifest, options)
        source = Source(export, connections)
        if connections is None:
            cleanup.callback(source.close)
        clearance = Clearance(export, source, gate, sink.manifest, options, tell)
        yield TableRun(export, source, sink, clearance, options, tell)


def _require_one_table(export: Definition) -> None:
    if export.settings.by_pattern:
        raise InputError(
            f"{export.name} has a pattern for its `table`, and this is done for one table alone. "
            f"Run: {export.command('export')}"
        )


def _require_its_own(export: Definition, earlier: Manifest | None, options: Options) -> None:
    """One schema's `t` is dropped and another's is made, and a pattern gives both one place."""
    if export.member and earlier and earlier.table != export.table and not options.full_refresh:
        raise InputError(
            f"{export.place} holds the rows of {earlier.table}, and not of {export.table}. Move "
            f"them, or replace them: {export.command('export', '--full-refresh')}"
        )
