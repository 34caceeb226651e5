"""`gatekeeper topics` and `gatekeeper recover`."""

import logging
import shlex
from typing import Annotated

import typer

from gatekeeper.cli.options import ConfigFile, Json


def recover(
    partial: Annotated[
        bool, typer.Option("--partial", help="Go on even if some tables may have left no trace.")
    ] = False,
    json: Json = False,
    config_file: ConfigFile = None,
) -> None:
    """Rebuild the worker's state from its other topics, once serve says that it is lost."""
    from gatekeeper.cli.logs import configure_logs
    from gatekeeper.cli.output import emit_json, styled
    from gatekeeper.config.loading import load_config
    from gatekeeper.decision.ledger.rebuilding import RebuiltFrom
    from gatekeeper.worker.decider import recovery

    configure_logs(logging.ERROR)
    partitions = list(recovery.recover(load_config(config_file), partial=partial))
    tables = sorted(table for partition in partitions for table in partition)
    if doubtful := sum(each.origin is RebuiltFrom.VERDICT for each in tables):
        typer.echo(
            f"warning: {doubtful} of the tables had only a verdict to go by. If one was changing "
            "when the state was lost, its rows from that time may be judged wrongly. Read its "
            "history before its consumers go on, or restore a backup: see docs/recovery.md",
            err=True,
        )
    if json:
        emit_json({"partitions": len(partitions), "tables": [each._asdict() for each in tables]})
        return
    for table, origin, paused in tables:
        if paused or origin is RebuiltFrom.VERDICT:
            typer.echo(f"{'pause' if paused else 'resume':6} {styled(table)}  from its {origin}")
    done = f"The state is rebuilt, with {len(tables)} tables. Start the workers."
    typer.echo(done if partitions else "The state is sound. gatekeeper serve rebuilds the rest.")


def topics(
    commands: Annotated[
        bool, typer.Option("--commands", help="Print a kafka-topics.sh command for each.")
    ] = False,
    json: Json = False,
    config_file: ConfigFile = None,
) -> None:
    """Print the topics that the worker needs, to make them by hand. It connects to nothing."""
    from gatekeeper.cli.output import emit_json
    from gatekeeper.config.loading import load_config
    from gatekeeper.kafka.topics import layout

    config = load_config(config_file)
    specs, replicas = layout(config), config.worker.replication_factor
    if json:
        listed = [
            {
                "name": spec.name,
                "partitions": spec.partitions,
                "replication_factor": replicas,
                "config": spec.needs,
            }
            for spec in specs
        ]
        emit_json({"topics": listed})
        return
    width = max(len(spec.name) for spec in specs)
    for spec in specs:
        settings = [f"{key}={value}" for key, value in spec.needs.items()]
        if commands:
            options = ["--topic", spec.name, "--partitions", str(spec.partitions)]
            options += ["--replication-factor", str(replicas)] if replicas else []
            options += (word for setting in settings for word in ("--config", setting))
            typer.echo(f'kafka-topics.sh "$@" --create --if-not-exists {shlex.join(options)}')
        else:
            typer.echo(f"{spec.name:{width}}  partitions={spec.partitions}  {' '.join(settings)}")
