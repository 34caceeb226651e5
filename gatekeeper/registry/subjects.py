"""Registers baselines under the gatekeeper's own subjects."""

import json
import math
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

from gatekeeper.decision.registration import Outage, Refusal, Registration, Result, Unfit
from gatekeeper.model.errors import GatekeeperError, Unavailable
from gatekeeper.model.limits import clipped
from gatekeeper.model.verdicts import Subject
from gatekeeper.registry.protocol import Registry
from gatekeeper.registry.rest import Call, Rejected
from gatekeeper.schemas.avro.columns import to_avro

_CONCURRENCY = 4
_FEWEST_LISTED_FOR = 20
"""New subjects in a batch. For fewer, to look each up is quicker than to list all twice."""
_NAMES_A_CALL = 500
"""So many names in a list cost about one call. Some registries list all, whatever the prefix."""
_GENERATIONS_TRIED = 20
"""More than one is needed only where subjects have outlived the state that knew of them."""


class Subjects:
    """Writes only subjects that start with the namespace, and deletes nothing.

    A repeat takes the same path to the same version: the baseline's version never changes, a
    subject that refused the schema refuses it again, and one that has it answers with its id.
    """

    def __init__(self, registry: Registry, namespace: str) -> None:
        self._registry = registry
        self._namespace = namespace
        # Apicurio's in-memory store locks up when it is asked for several ids at once. There,
        # only the calls around a registration overlap.
        self._turn = threading.Lock() if registry.is_apicurio else nullcontext()
        self._tells_versions = True
        """Until it has answered a registration with an id alone."""
        self._listed: float = 0
        """How many names its last list had. Endless, once it has cut one short."""

    def register(self, batch: Sequence[Registration]) -> list[Result]:
        """One answer for each, in order. Threads may share it.

        Never raises for the registry's sake, and gives up within seconds when it is down.
        """
        run = _Batch(self._registry, self._namespace, self._turn)
        if len(batch) == 1:
            answers = [run.answer(batch[0])]
        else:
            with ThreadPoolExecutor(_CONCURRENCY, "registry") as pool:
                answers = self._together(run, batch, pool)
        if run.looked_up:
            self._tells_versions = False
        return answers

    def _together(
        self, run: "_Batch", batch: Sequence[Registration], pool: Executor
    ) -> list[Result]:
        """Two lists may stand in for a lookup of each new table's version.

        A subject that is missing from the list before, and is in the one after, has just got its
        version 1. One list alone would prove nothing, since a registry may cut it short.
        """
        new = {run.name(wanted) for wanted in batch if wanted.previous is None}
        pays = len(new) >= max(_FEWEST_LISTED_FOR, 2 * self._listed / _NAMES_A_CALL)
        prefix = os.path.commonprefix(list(new))  # noqa: RUF071 (they are no paths)
        if pays and not self._tells_versions and (before := run.listed(prefix)) is not None:
            run.unlisted, self._listed = new - before, len(before)
        answers = list(pool.map(run.answer, batch))
        if not run.unlisted:
            return answers
        after = run.listed(prefix)
        doubtful, run.unlisted = run.unlisted - (after or set()), set()
        # To register is safe to repeat, and this time the version is looked up.
        again = [
            at for at, a in enumerate(answers) if isinstance(a, Subject) and a.name in doubtful
        ]
        if again and after is not None:
            self._listed = math.inf
        for at, answer in zip(
            again, pool.map(run.answer, (batch[at] for at in again)), strict=True
        ):
            answers[at] = answer
        return answers


class _Batch:
    def __init__(
        self, registry: Registry, namespace: str, turn: AbstractContextManager[object]
    ) -> None:
        self._registry = registry
        self._namespace = namespace
        self._turn = turn
        self._outage: Unavailable | None = None
        self.unlisted: set[str] = set()
        """The subjects that are taken to be new."""
        self.looked_up = False

    def name(self, wanted: Registration, generation: int = 1) -> str:
        return f"{self._namespace}.{wanted.table}" + (f".g{generation}" if generation > 1 else "")

    def listed(self, prefix: str) -> set[str] | None:
        """None if it will not say. The versions of a deleted subject keep their numbers."""
        call = Call("GET", ("subjects",), query={"subjectPrefix": prefix, "deleted": "true"})
        with suppress(GatekeeperError):
            return None if self._outage else set(self._registry.ask(list[str], call))
        return None

    def answer(self, wanted: Registration) -> Result:
        try:
            with self._unless_down():
                return self._register(wanted)
        except Rejected as rejection:
            return (Unfit if rejection.of_the_content else Outage)(rejection.unquoted)
        except GatekeeperError as error:
            return Outage(str(error))

    @contextmanager
    def _unless_down(self) -> Iterator[None]:
        """One outage answers for the rest of the batch, or each table would wait out its own."""
        if self._outage:
            raise Unavailable(str(self._outage))
        try:
            yield
        except Rejected:  # About one subject alone.
            raise
        except Unavailable as outage:
            self._outage = outage
            raise

    def _register(self, wanted: Registration) -> Subject | Refusal:
        text = json.dumps(to_avro(wanted.shape, wanted.table), separators=(",", ":"))
        baseline = wanted.previous
        if baseline is None:
            return self._begin(wanted, text, generation=1)
        if wanted.level_changed:
            self._registry.set_level(baseline.name, wanted.level)

        # After a revert the baseline is not `latest`, which is all that registering looks at.
        answer = self._registry.check(baseline.name, baseline.version, text)
        if answer is None:  # The registry was emptied or replaced.
            return self._begin(wanted, text, baseline.generation)
        if not answer.is_compatible and not wanted.forced:
            return _refusal(baseline.name, baseline.version, answer.messages)
        if subject := self._add(baseline.name, text, baseline.generation):
            return subject
        if wanted.level.transitive and not wanted.forced:
            for version in reversed(self._registry.versions(baseline.name)):
                older = version < baseline.version
                answer = self._registry.check(baseline.name, version, text) if older else None
                if answer and not answer.is_compatible:
                    return _refusal(baseline.name, version, answer.messages)
        return self._begin(wanted, text, baseline.generation + 1)

    def _begin(self, wanted: Registration, text: str, generation: int) -> Subject | Refusal:
        """Registers in the first subject, from this generation on, that takes the schema."""
        for tried in range(generation, generation + _GENERATIONS_TRIED):
            name = self.name(wanted, tried)
            self._registry.set_level(name, wanted.level)
            if subject := self._add(name, text, tried):
                return subject
        return Refusal(f"{name} and the generations before it all refuse the schema")

    def _add(self, name: str, text: str, generation: int) -> Subject | None:
        with self._turn, self._unless_down():
            registered = self._registry.register(name, text)
        if registered is None:
            return None
        version = registered.version or self._version_of(name, registered.id, text)
        return Subject(name=name, version=version, id=registered.id, generation=generation)

    def _version_of(self, name: str, schema_id: int, text: str) -> int:
        if name in self.unlisted:
            return 1
        self.looked_up = True
        found = self._registry.lookup(name, text)
        if found is None:
            # A follower answers reads from its own copy, which may not have the write yet.
            raise Rejected(404, 40403, f"{name} does not list schema {schema_id} yet")
        return found.version


def _refusal(name: str, version: int, messages: Sequence[str] | None) -> Refusal:
    # Only the first is a reason for certain: Confluent appends the whole old schema to them.
    reason = f": {clipped(messages[0], 300)}" if messages else ""
    return Refusal(f"the registry holds it incompatible with version {version} of {name}{reason}")
