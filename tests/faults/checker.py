"""Compares what the workers published with a replay of the same input."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from gatekeeper.cli.records import located
from gatekeeper.config.rulebook import rulebook
from gatekeeper.decision.ledger.ledger import Ledger
from gatekeeper.kafka.topics import Topics
from gatekeeper.model.events import Command, Observation, Script
from gatekeeper.registry.connect import open_registry
from gatekeeper.registry.subjects import Subjects
from tests.decision.story import answered
from tests.harness import records

OUTAGE = "registry-unavailable"


@dataclass
class Report:
    verdicts: int = 0
    outage_holds: int = 0
    lost: int = 0
    doubled: int = 0
    reordered: int = 0
    still_held: int = 0
    """By an outage that is over."""
    wrong_subjects: int = 0
    """Whose number of versions is not the replay's."""
    misjudged: int = 0
    """Tables with rows whose pauses are not the workload's breaking changes, one for one."""

    @property
    def clean(self):
        faults = self.lost, self.doubled, self.reordered, self.still_held, self.wrong_subjects
        return not (any(faults) or self.misjudged)

    def compare(self, replayed, final, history, verdicts):
        """Adds one table: the replay's history and last verdict, and the records of the topics."""
        expected = list(map(essence, replayed))
        actual = [essence(entry) for entry in history if entry["cause"] != "registry"]
        missing, extra = Counter(expected) - Counter(actual), Counter(actual) - Counter(expected)
        revisions = [entry["revision"] for entry in history]
        self.verdicts += len(history)
        self.outage_holds += sum(map(_in_outage, history))
        self.lost += missing.total()
        self.doubled += max(extra.total(), len(revisions) - len(set(revisions)))
        published = [verdict["revision"] for verdict in verdicts]
        in_order = revisions == list(range(1, len(history) + 1)) and published == sorted(published)
        self.reordered += not in_order or (not missing and not extra and actual != expected)
        if verdicts:
            self.still_held += _in_outage(verdicts[-1])
        if final:
            self.lost += not verdicts or essence(verdicts[-1])[1:] != essence(final)[1:]


def check(config, inputs, sources, home):
    """`inputs` is every record produced for these sources, without the garbage, in order."""
    # Registries differ in when they start a new generation, so the replay uses the workers' own.
    with open_registry(config) as registry:
        ledger = Ledger(rulebook(config), registry=True)
        subjects = Subjects(registry, aside := f"{config.namespace}_replay")
        replayed = defaultdict(list)
        for observation in _with_commands(config, inputs, sources, home):
            for entry in answered(ledger, ledger.decide(observation), subjects).history:
                replayed[entry.table].append(entry.model_dump(mode="json"))
        wanted, made = (_versions(registry, each, sources) for each in (aside, config.namespace))

    report, topics = Report(), Topics(config)
    history, verdicts = (by_table(config, t, sources) for t in (topics.history, topics.verdicts))
    for table in replayed.keys() | history.keys():
        final = ledger.verdict(table)
        final = final and final.model_dump(mode="json")
        report.compare(replayed[table], final, history[table], verdicts[table])
    report.wrong_subjects = sum(wanted.get(name) != made.get(name) for name in wanted | made)
    return report


def by_table(config, topic, sources):
    found = defaultdict(list)
    for table, record in records(config, topic):
        if _source(table) in sources:
            found[table].append(record)
    return found


def _source(table):
    return table.partition(".")[0]


def _versions(registry, namespace, sources):
    names = registry.subjects(prefix := f"{namespace}.")
    assert names, f"the registry lists no subject under {prefix}"
    tables = (name.removeprefix(prefix) for name in names)
    return {t: len(registry.versions(prefix + t)) for t in tables if _source(t) in sources}


def _with_commands(config, inputs, sources, home):
    """The input as `replay` reads it, with each command where it landed among the changes."""
    commands, latest, seen = defaultdict(list), {}, set()
    for source, stored in records(config, Topics(config).observations):
        for event in Observation.model_validate(stored).events if source in sources else ():
            if isinstance(event, Command):
                commands[latest.get(source)].append(Observation(source=source, events=(event,)))
            elif (name := _name(event)) not in seen:
                seen.add(name)
                latest[source] = name
    yield from commands.pop(None, ())
    (file := home / "input.jsonl").write_text("\n".join(inputs))
    for _, observation in located([file], config):
        yield observation
        for event in observation.events:
            yield from commands.pop(_name(event), ())


def _name(event):
    return event.id if isinstance(event, Script) else event.position.order


def essence(verdict):
    """What a verdict says, with an outage's hold left out."""
    findings = tuple((f["rule"], f["message"]) for f in verdict["findings"] if f["rule"] != OUTAGE)
    breaking = any(f["severity"] == "breaking" for f in verdict["findings"] if f["rule"] != OUTAGE)
    paused = breaking if _in_outage(verdict) else verdict["action"] == "pause"
    return verdict.get("cause"), verdict["fingerprint"], paused, findings


def _in_outage(verdict):
    return any(finding["rule"] == OUTAGE for finding in verdict["findings"])
