"""Rows that are checked unread must give what reading each of them gives, at the same row."""

import random
from collections import Counter
from types import SimpleNamespace
from unittest.mock import Mock, patch

import pytest

from gatekeeper import Gate
from gatekeeper.cdc.reader import Reader
from gatekeeper.config.sections import Config
from gatekeeper.gate.consumer.screen import Screen
from gatekeeper.kafka.polling import Partition
from gatekeeper.model.events import Command, ContentsSighting, Observation
from gatekeeper.model.identity import TableIndex
from gatekeeper.model.verdicts import Verdict
from gatekeeper.worker.scanner.contents import ContentsScan
from gatekeeper.worker.scanner.scanner import Scanner, _Lane
from tests.cdc.debezium.documents import as_bare_json, registered
from tests.decision.story import TABLE, Story
from tests.inside.stream import at
from tests.inside.traffic import ENCODINGS, Traffic
from tests.stack.repetitions import repetitions

PARTITIONS = Partition(TABLE, 0), Partition(TABLE, 1)


class CountingReader(Reader):
    def __init__(self, counts, *, checks):
        super().__init__({}, registered)
        self._counts, self._checks = counts, checks

    def read(self, value, origin):
        self._counts[self._checks] += 1
        return super().read(value, origin)

    def cells(self, *arguments):
        return super().cells(*arguments) if self._checks else None


class Verdicts:
    """A decider that works only when it is told to, and the store that its readers have."""

    def __init__(self, settings):
        self.story, self.inbox = Story(**settings), []
        self._latest, self._index, self._taken = {}, TableIndex(), 0

    def decide(self, now):
        for observation in self.inbox:
            self.story.note(self.story.ledger.decide(observation, at(now)))
        for record in self.story.records[self._taken :]:
            self._latest[record.table] = Verdict.model_validate_json(record.text)
            self._index.add(record.table, {})
        self.inbox, self._taken = [], len(self.story.records)

    def command(self, draw):
        if (verdict := self.verdict(TABLE)) and verdict.findings:
            quoted = next(filter(None, (each.fingerprint for each in verdict.contents)), None)
            how = draw.choice([{}, {"only": "earlier", "fingerprint": quoted}])
            command = Command(kind="accept", table=TABLE, actor="ops", reason="why", **how)
            self.inbox.append(Observation(source="shop", events=(command,)))

    def generation(self):
        return self._taken

    def verdict(self, table):
        return self._latest.get(table)

    def owners(self, name, at):
        return self._index.owners(name, at)

    def look(self, source, since):
        return ""

    def unjudged(self, source):
        return ()


class Scanning:
    """The real scanner, but for its Kafka clients."""

    def __init__(self, config, store, reader):
        scanner = self._scanner = Scanner(config, Mock())
        scanner._reader, scanner._contents = reader, ContentsScan(config, scanner._terms)
        scanner._contents._store = store
        scanner._inquiries = SimpleNamespace(blanked=lambda observation: observation)
        scanner._ddl = type("NoDdl", (frozenset,), {"unopened": ()})()
        scanner._lanes = {each: _Lane(scanner._new_filter()) for each in PARTITIONS}

    def scan(self, partition, run):
        """The observations, and the offsets of the dead letters."""
        said = []
        outbox = SimpleNamespace(add=said.append, reject=lambda at, _: said.append(at.offset))
        assert self._scanner._scan(None, partition, run, outbox) is None
        return [*said, *self._scanner._contents.progress()]


class Gating:
    def __init__(self, config, store, reader):
        with patch("gatekeeper.gate.gate.open_for_gate", return_value=store):
            self._gate = Gate(config)
        self._screen = Screen(self._gate, "skip")
        self._screen._reader = reader

    def screen(self, partition, run):
        """How far it gets, what it delivers, why it stops, and what it reports."""
        said = []
        self._gate.report = lambda source, seen: said.append(
            Observation(source=source, events=(seen,))
        )
        admitted, done, hold = self._screen.screen(partition, run, 0)
        return done, [each.offset() for each in admitted], hold and hold.reason, said


def of_contents(observations):
    return [each for each in observations if isinstance(each.events[0], ContentsSighting)]


def play(encoding, seed, steps):
    """Returns how many records were read by the readers that check, and by those that do not."""
    draw, reads = random.Random(f"{encoding} {seed}"), Counter()
    named = {} if encoding.layout in ("mongodb", "outbox") else {"inside": ["attrs", "extra"]}
    settings = {"tables": {TABLE: named | {"learning_rows": 8, "absent_rows": 4}}}
    config, store, traffic = Config(**settings), Verdicts(settings), Traffic(draw, encoding)
    scanned, delivered = Counter(), Counter()

    def pair(kind):
        return [kind(config, store, CountingReader(reads, checks=each)) for each in (True, False)]

    def unread(partition, done):
        return traffic.partitions[partition.number][done[partition] :][: draw.randint(1, 40)]

    scanners, gates = pair(Scanning), pair(Gating)
    for _ in range(steps):
        traffic.write(draw.randrange(20))
        for partition in PARTITIONS:
            if draw.random() < 0.7 and (run := unread(partition, scanned)):
                checked, read = (each.scan(partition, run) for each in scanners)
                assert checked == read
                scanned[partition] += len(run)
                store.inbox += [each for each in read if isinstance(each, Observation)]
            if run := unread(partition, delivered):
                checked, read = (each.screen(partition, run) for each in gates)
                assert checked[:3] == read[:3]
                assert of_contents(checked[3]) == of_contents(read[3])
                delivered[partition] += read[0]
                store.inbox += read[3]
        if draw.random() < 0.5:
            store.command(draw)
        if draw.random() < 0.6:
            store.decide(traffic.now)
        if draw.random() < 0.03:
            scanners = pair(Scanning)
            scanned = Counter({at: max(0, n - draw.randrange(9)) for at, n in scanned.items()})
        if draw.random() < 0.03:
            gates = pair(Gating)
    return reads[True], reads[False]


@pytest.mark.repeated
@pytest.mark.parametrize("encoding", ENCODINGS, ids=str)
def test_checking_rows_unread_changes_no_sighting_and_no_hold(encoding):
    played = [play(encoding, seed, 25) for seed in range(repetitions(short=1, long=40))]
    checking, reading = map(sum, zip(*played, strict=True))
    has_short_cut = encoding.layout != "outbox" and encoding.convert is not as_bare_json
    assert checking < reading if has_short_cut else checking == reading
