"""Workers on one real broker, while they, the broker and the registry fail in turn."""

from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from tests.faults.checker import check
from tests.faults.flaky_registry import MOODS, FlakyRegistry
from tests.faults.trial import Trial, quick_client
from tests.faults.workload import PIPELINE
from tests.harness import records
from tests.stack.broker import Broker

FAULTS = ("kill", "terminate", "freeze", "scale", "restart_broker", "upset_registry", "compact")


def run(stack, home, *, changes, faults, workers=3, partitions=6, **workload):
    """Returns the checker's report, and how often each thing was done."""
    with (
        Broker(home / "broker", {"log.cleaner.backoff.ms": 300}) as broker,
        FlakyRegistry(stack.registry_url) as registry,
    ):
        settings = stack.settings(
            kafka=quick_client(broker.bootstrap, session=3),
            registry={"url": registry.url},
            worker={"partitions": partitions},
        )
        with OneBroker(broker, registry, settings, home, **workload) as trial:
            trial.begin(workers)
            for fault in faults:
                trial.endure(fault, changes // len(faults))
            trial.settle()
            direct = trial.config.but(registry=stack.settings()["registry"])
            return check(direct, trial.inputs, trial.workload.sources, home), trial.done


class OneBroker(Trial):
    def __init__(self, broker, registry, *arguments, **options):
        super().__init__(*arguments, **options)
        self.broker, self.registry = broker, registry

    def restart_broker(self):
        (self.broker.kill if self.done["restart_broker"] % 2 else self.broker.stop)()
        self.broker.start()

    def upset_registry(self):
        """A table that is held asks again and again, so each mood is met."""
        registry, moods = self.registry, self.random.sample(MOODS, len(MOODS))
        registry.mood = moods[0]
        table = self.probe(PIPELINE)
        self.until(lambda: self.in_outage(table), "a hold for the registry's outage")
        for mood in moods:
            before, registry.mood = registry.answered[mood], mood
            self.until(lambda m=mood, n=before: registry.answered[m] > n, f"a request: {mood}")
        registry.mood = None

    def compact(self):
        """Has the broker really compact the state, then restarts every worker from what is left."""
        eager = {"segment.ms": "500", "min.cleanable.dirty.ratio": "0.01"}
        entries = [
            ConfigEntry(*e, incremental_operation=AlterConfigOpType.SET) for e in eager.items()
        ]
        topics = self.topics.state, self.topics.verdicts
        resources = [ConfigResource("topic", name, incremental_configs=entries) for name in topics]
        for altered in self.admin.incremental_alter_configs(resources).values():
            altered.result()
        seen = set()

        def compacted():
            # Only a write closes a segment, and only a closed one is compacted.
            table = self.probe(PIPELINE)
            self.until(lambda: self.store.verdict(table), "a write to the state")
            state = records(self.config, self.topics.state)
            seen.update(kept := {str(value) for key, value in state if key == "progress"})
            return seen - kept

        self.until(compacted, "the state to be compacted")
        workers = len(self.workers)
        self.kill_workers()
        self.start(workers)
