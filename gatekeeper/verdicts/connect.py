"""Opens the store that the config names."""

from contextlib import ExitStack, closing

from gatekeeper.config.sections import Config
from gatekeeper.kafka.losses import Remains
from gatekeeper.model.errors import Unavailable
from gatekeeper.model.verdicts import Verdict
from gatekeeper.verdicts.kafka import KafkaVerdicts
from gatekeeper.verdicts.store import VerdictStore, every_verdict


def open_verdicts(config: Config) -> VerdictStore:
    """Blocks until every verdict is read. The caller closes it.

    It raises `Unavailable` rather than show no table because the verdicts were lost.
    """
    if config.kafka:
        with ExitStack() as unless_it_fails:
            store = unless_it_fails.enter_context(closing(KafkaVerdicts(config)))
            if not store.tables():
                require_verdicts(config)
            unless_it_fails.pop_all()
        return store
    # It brings the whole engine with it, which a reader of Kafka has no use for.
    from gatekeeper.verdicts.local import LocalVerdicts

    return LocalVerdicts(config)


def require_verdicts(config: Config) -> None:
    """Raises `Unavailable` if any are lost, as far as the topics that may be read can tell."""
    with closing(Remains(config)) as remains:
        if loss := remains.loss_of_verdicts():
            raise Unavailable(loss)


def losses(config: Config) -> str | None:
    """As `require_verdicts`, and says so if the state is lost: the verdicts then stand still."""
    if not config.kafka:
        return None
    with closing(Remains(config)) as remains:
        if loss := remains.loss_of_verdicts():
            raise Unavailable(loss)
        return remains.loss_of_state()


def read_verdicts(config: Config) -> list[Verdict]:
    """Every table's, and records nothing: the config may be one that is only being tried out."""
    if config.kafka:
        with closing(open_verdicts(config)) as store:
            return list(every_verdict(store))
    from gatekeeper.verdicts.local import stored_verdicts

    return stored_verdicts(config) or []


def open_for_gate(config: Config) -> VerdictStore:
    """As `open_verdicts`, and it watches for unjudged DDL and for a lost broker."""
    store = open_verdicts(config)
    try:
        store.guard()
    except BaseException:
        store.close()
        raise
    return store
