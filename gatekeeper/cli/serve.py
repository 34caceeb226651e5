"""`gatekeeper serve`."""

import logging
import signal
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gatekeeper.cli.options import ConfigFile

if TYPE_CHECKING:
    from gatekeeper.config.sections import Config
    from gatekeeper.verdicts.store import VerdictStore
    from gatekeeper.worker.worker import Service

REBUILT_WITHIN = 60.0
_ENDING = signal.SIGTERM, signal.SIGINT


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
    from gatekeeper.logs import get_logger
    from gatekeeper.worker.lookout import TopicsLost

    configure_logs(logging.DEBUG if verbose else logging.INFO)
    signalled = threading.Event()
    while not signalled.is_set():
        try:
            _serve(role, config_file, signalled, restore_terms=restore_terms)
            return
        except TopicsLost as loss:
            get_logger(__name__).error("topics were lost; starting again", cause=str(loss))
            restore_terms = False
            for number in _ENDING:  # No worker is there to hear of them.
                signal.signal(number, signal.SIG_DFL)


def _serve(
    role: Duty, config_file: Path | None, signalled: threading.Event, *, restore_terms: bool
) -> None:
    from gatekeeper.config import loading
    from gatekeeper.config.watching import ConfigWatch
    from gatekeeper.kafka.topics import ensure_topics
    from gatekeeper.logs import get_logger
    from gatekeeper.registry.connect import open_registry
    from gatekeeper.server.http import HttpServer
    from gatekeeper.server.notify.webhook import Notifier
    from gatekeeper.verdicts.local import LocalVerdicts
    from gatekeeper.verdicts.terms import FollowedTerms, LocalTerms
    from gatekeeper.worker.decider.decider import Decider
    from gatekeeper.worker.lookout import Lookout
    from gatekeeper.worker.reloader import Enactor, Reloader
    from gatekeeper.worker.scanner.scanner import Scanner

    file = loading.config_file(config_file)
    config = loading.load_config(file)
    watch = ConfigWatch(file, config) if file and file.is_file() else None
    saved_at = watch.saved_at() if watch and not restore_terms else None
    with ExitStack() as resources:
        registry = resources.enter_context(open_registry(config))
        if role is not Duty.SERVER:  # The page is wanted most while the registry is down.
            registry.ping()
        unprobed: list[Service] = []
        if config.kafka or role is not Duty.SERVER:
            partitions = ensure_topics(config, get_logger(__name__).warning)
            unprobed.append(resources.enter_context(Lookout(config, partitions)))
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
            store = resources.enter_context(closing(_open_store(config, role)))
            if isinstance(store, LocalVerdicts):
                enactor = local = LocalTerms(config, store)
                terms = local.rulebook
            else:
                followed = resources.enter_context(closing(FollowedTerms(config)))
                enactor, terms = enactor or followed, followed.rulebook
                services.append(Notifier(config, store))
        server = HttpServer(config, store, registry, services, terms)
        unprobed.append(server)
        if watch:
            unprobed.append(reloader := Reloader(watch, enactor, listener=amend))
            signal.signal(signal.SIGHUP, lambda *_: reloader.ask())
        everything = [*services, *unprobed]
        run_until_signalled(everything, "serving", signalled, role=str(role), url=server.url)


def _open_store(config: "Config", role: Duty) -> "VerdictStore":
    """Lost verdicts are for a decider to rebuild: the one beside it, or one that it waits for."""
    from gatekeeper.model.errors import Unavailable
    from gatekeeper.retries import retrying
    from gatekeeper.verdicts.connect import open_verdicts
    from gatekeeper.verdicts.kafka import KafkaVerdicts

    if role is Duty.ALL:
        return KafkaVerdicts(config)
    patient = retrying("verdicts", lambda e: isinstance(e, Unavailable), timeout=REBUILT_WITHIN)
    return patient(open_verdicts, config)


def run_until_signalled(
    services: Sequence["Service"],
    event: str,
    signalled: threading.Event | None = None,
    **fields: str,
) -> None:
    """Logs the event once they are started."""
    from gatekeeper.logs import get_logger
    from gatekeeper.worker.worker import Worker

    def end(*_: object) -> None:
        for each in filter(None, (signalled, worker.stop)):
            each.set()

    worker = Worker(services)
    for number in _ENDING:
        signal.signal(number, end)
    with worker:
        get_logger(__name__).info(event, **fields)
        worker.stop.wait()
