"""`gatekeeper serve`."""

import logging
import signal
from contextlib import ExitStack, closing
from enum import StrEnum
from typing import Annotated

import typer

from gatekeeper.cli.options import ConfigFile


class Duty(StrEnum):
    ALL = "all"
    SCANNER = "scanner"
    DECIDER = "decider"
    SERVER = "server"


def serve(
    role: Annotated[Duty, typer.Option(help="Run one part alone.")] = Duty.ALL,
    verbose: Annotated[bool, typer.Option(help="Log the Kafka libraries' warnings too.")] = False,
    config_file: ConfigFile = None,
) -> None:
    """Run the worker and its HTTP server, until SIGTERM or Ctrl-C."""
    import structlog

    from gatekeeper.cli.logs import configure_logs
    from gatekeeper.config.loading import load_config
    from gatekeeper.registry.connect import open_registry
    from gatekeeper.server.http import HttpServer
    from gatekeeper.server.webhook import Notifier
    from gatekeeper.stream.connect import open_board
    from gatekeeper.stream.decider import Decider
    from gatekeeper.stream.part import Part
    from gatekeeper.stream.scanner import Scanner
    from gatekeeper.stream.topics import ensure_topics
    from gatekeeper.stream.worker import Worker

    configure_logs(logging.DEBUG if verbose else logging.INFO)
    config = load_config(config_file)
    with ExitStack() as resources:
        registry = resources.enter_context(open_registry(config))
        if role is not Duty.SERVER:  # The page is wanted most while the registry is down.
            registry.ping()
        if config.kafka or role is not Duty.SERVER:
            ensure_topics(config)
        parts: list[Part] = []
        if role in (Duty.ALL, Duty.SCANNER):
            parts.append(Scanner(config, registry))
        if role in (Duty.ALL, Duty.DECIDER):
            parts.append(Decider(config, registry))
        board = None
        if role in (Duty.ALL, Duty.SERVER):
            board = resources.enter_context(closing(open_board(config)))
            parts += [Notifier(config)] if config.kafka else []
        server = HttpServer(config, board, registry, parts)
        worker = Worker([*parts, server])
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: worker.stop.set())
        with worker:
            structlog.get_logger().info("serving", role=str(role), url=server.url)
            worker.stop.wait()
