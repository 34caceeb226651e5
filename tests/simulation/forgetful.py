"""The simulation, with a state that is lost at each restart and after each episode."""

from collections import defaultdict
from datetime import UTC, datetime

from gatekeeper.decision.ledger.rebuilding import Rebuilder
from gatekeeper.decision.ledger.records import StateRecords
from gatekeeper.worker.decider.resubmissions import Resubmissions
from tests.simulation import today
from tests.simulation.run import Simulation
from tests.simulation.source import SOURCE


class Product(today.Product):
    keeps_observations = False

    def __init__(self, *arguments):
        self.decided = []
        super().__init__(*arguments)

    def decide(self, most):
        for index, (observation, place) in enumerate(list(self.observations)[:most]):
            if observation:
                self.decided.append(Resubmissions(self.records).sift(observation))
                self.observations[index] = self.decided[-1], place
        return super().decide(most)

    def restart(self, rewind):
        history = defaultdict(list)
        for entry in self.history:
            history[entry.table].append(entry)
        self.records = StateRecords()
        events = (event for observation in self.decided for event in observation.events)
        dialects = dict(
            zip([SOURCE], filter(None, (getattr(e, "dialect", None) for e in events)), strict=False)
        )
        rebuilder = Rebuilder(self.rules, self.records, self.verdicts, history, dialects)
        for observation in self.decided if self.keeps_observations else ():
            rebuilder.replay(observation, datetime.now(UTC), decided=True)
        rebuilder.finish()
        Resubmissions(self.records).close_past(self.verdicts.values())
        super().restart(rewind)
        outcome = self.ledger.rejudge(self.ledger.tables())
        self.verdicts |= {verdict.table: verdict for verdict in outcome.verdicts}
        self.history += outcome.history


class Replaying(Product):
    keeps_observations = True


class ForgetfulSimulation(Simulation):
    def _operate(self):
        self.product.restart(rewind=0)
        self._catch_up()
        super()._operate()

    def _check_nobody_waits_needlessly(self):
        """A state that is worked back from verdicts may hold more than the lost one did."""
        if self.product.keeps_observations:
            super()._check_nobody_waits_needlessly()

    def _check_no_verdict_is_doubled(self):
        if self.product.keeps_observations:
            super()._check_no_verdict_is_doubled()
