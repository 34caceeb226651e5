"""Records that go through the reader, the scanner's filter and the ledger, as a worker's do."""

from gatekeeper.cdc.prefilter import ChangeFilter
from gatekeeper.cdc.reader import Reader
from gatekeeper.cdc.record import Origin, Row
from gatekeeper.config.rulebook import rulebook
from gatekeeper.config.sections import Config
from gatekeeper.model.admission import admit
from tests.cdc.records import encoded
from tests.decision.story import Story


class Scanned(Story):
    """It is also what a consumer knows of the verdicts."""

    def __init__(self, **config):
        self.reader, self.forwarded, self._offset = Reader({}), 0, 0
        super().__init__(**config)

    def restart(self, **config):
        self._changes = ChangeFilter(rulebook(Config.model_validate(config)).has_partial_rows)
        return super().restart(**config)

    def read(self, value, key=None, **origin):
        self._offset += 1
        place = Origin("shop.sales.t", 0, self._offset, key=encoded(key) if key else b"", **origin)
        return self.reader.read(value if isinstance(value, bytes) else encoded(value), place)

    def scan(self, value, key=None, **origin) -> Row:
        reading = self.read(value, key, **origin)
        if observation := self._changes.sift(reading):
            self.forwarded += 1
            self.note(self.ledger.decide(observation))
        return reading.content

    def obstacle(self, row, consumer=None):
        """Once the worker has answered whatever a consumer would report of the row."""
        if self.admission(row, consumer).news:
            self.tell(row.sighting())
        return self.admission(row, consumer).obstacle

    def admission(self, row, consumer=None):
        return admit(row.claim(), consumer, _Published(self.ledger))


class _Published:
    def __init__(self, ledger):
        self.verdict = ledger.verdict

    def owners(self, name, at):
        return [name.id]

    def unjudged(self, source):
        return []
