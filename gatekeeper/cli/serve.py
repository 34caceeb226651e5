"""`gatekeeper serve`."""

import logging
import signal
from collections.abc import Sequence
from contextlib import ExitStack, closing
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from gatekeeper.cli.options import ConfigFile

if TYPE_CHECKING:
    from gatekeeper.worker.worker import Service


class Duty(StrEnum):
    ALL = "all"
    SCANNER = "scanner"
    DECIDER = "decider"
    SERVER = "server"


def serve(
    role: Annotated[Duty, typer.Option(help="Run one part alone.")] = Duty.ALL,
    verbose: Annotated[bool, typer.Option(help="Log the Kafka libraries' warnings too.")] = False,
    restore_terms: Annotated[
        bool,
        typer.Option("--restore-terms", help="Put the file's terms in force even if outdated."),
    ] = False,
    config_file: ConfigFile = None,
) -> None:
    """Run the worker and its HTTP server, until SIGTERM or Ctrl-C. SIGHUP rereads the config."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # The file is read again once all has started.

    from gatekeeper.cli.logs import configure_logs
    from gatekeeper.config import loading
    from gatekeeper.config.watching import ConfigWatch
    from gatekeeper.kafka.topics import ensure_topics
    from gatekeeper.registry.connect import open_registry
    from gatekeeper.server.http import HttpServer
    from gatekeeper.server.notify.webhook import Notifier
    from gatekeeper.verdicts.connect import open_verdicts
    from gatekeeper.verdicts.local import LocalVerdicts
    from gatekeeper.verdicts.terms import FollowedTerms, LocalTerms
    from gatekeeper.worker.decider.decider import Decider
    from gatekeeper.worker.reloader import Enactor, Reloader
    from gatekeeper.worker.scanner.scanner import Scanner

    configure_logs(logging.DEBUG if verbose else logging.INFO)
    file = loading.config_file(config_file)
    config = loading.load_config(file)
    watch = ConfigWatch(file, config) if file and file.is_file() else None
    saved_at = watch.saved_at() if watch and not restore_terms else None
    with ExitStack() as resources:
        registry = resources.enter_context(open_registry(config))
        if role is not Duty.SERVER:  # The page is wanted most while the registry is down.
            registry.ping()
        if config.kafka or role is not Duty.SERVER:
            ensure_topics(config)
        services: list[Service] = []
        enactor: Enactor | None = None
        amend = None
        if role in (Duty.ALL, Duty.SCANNER):
            services.append(scanner := Scanner(config, registry))
            amend = scanner.amend
        if role in (Duty.ALL, Duty.DECIDER):
            services.append(decider := Decider(config, registry, saved_at))
            enactor = decider.proposer
        store, terms = None, None
        if role in (Duty.ALL, Duty.SERVER):
            store = resources.enter_context(closing(open_verdicts(config)))
            if isinstance(store, LocalVerdicts):
                enactor = local = LocalTerms(config, store)
                terms = local.rulebook
            else:
                followed = resources.enter_context(closing(FollowedTerms(config)))
                enactor, terms = enactor or followed, followed.rulebook
                services.append(Notifier(config, store))
        server = HttpServer(config, store, registry, services, terms)
        unprobed: list[Service] = [server]
        if watch:
            unprobed.append(reloader := Reloader(watch, enactor, listener=amend))
            signal.signal(signal.SIGHUP, lambda *_: reloader.ask())
        run_until_signalled([*services, *unprobed], "serving", role=str(role), url=server.url)


def run_until_signalled(services: Sequence["Service"], event: str, **fields: str) -> None:
    """Logs the event once they are started."""
    from gatekeeper.logs import get_logger
    from gatekeeper.worker.worker import Worker

    worker = Worker(services)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: worker.stop.set())
    with worker:
        get_logger(__name__).info(event, **fields)
        worker.stop.wait()
