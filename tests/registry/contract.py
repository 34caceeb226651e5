"""What the gatekeeper relies on in any registry. A subclass gives the `registry` fixture."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product

import fastavro
import pytest

from gatekeeper.cdc.framing import SchemaRef
from gatekeeper.decision.registration import Refusal, Registration
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.terms import Level
from gatekeeper.registry.rest import Reference, Rejected
from gatekeeper.registry.subjects import Subjects
from tests.registry.serving import record

V1 = record(id="int")
WIDER = record(id="long")
RETYPED = record(id="string")
TYPES = """json string bytes bits(8) boolean int32 uint64 float32 float64 decimal decimal(10,2) date
year time(3) time(9) timetz(6) timestamp(6) timestamptz(3) interval uuid xml enum('a') list<int32?>
map<string,int32> map<int32,int32> record<a:int32,b:string?> opaque('point')""".split()  # noqa: SIM905
DEFAULTS = ["{}", "[]", '{"a": "{}"}', "", "\0é\\", "1", "-1.5e300", "NaN", "9999-12-31", "now()"]


def baseline(previous=None, *, table="shop.orders", level=Level.BACKWARD, forced=False, **types):
    """A type that ends in `?` is nullable."""
    columns = [
        Column(name=name, type=type_.rstrip("?"), nullable=type_.endswith("?"))
        for name, type_ in types.items()
    ]
    return Registration(table, ColumnSet(columns=columns), level, previous, forced)


class RegistryContract:
    @pytest.fixture
    def name(self):
        return f"t{uuid.uuid4().hex}"

    @pytest.fixture
    def register(self, registry, name):
        """Registers twice, as a crash may make it, and requires the same answer."""

        def register(registration):
            first, again = (Subjects(registry, name).register([registration]) for _ in range(2))
            assert first == again
            return first[0]

        return register

    def test_a_schema_is_found_by_id_by_version_and_by_text(self, registry, name):
        registry.ping()
        schema_id = registry.register(name, V1).id
        assert json.loads(registry.schema(str(schema_id))) == json.loads(V1)
        for found in (registry.version(name), registry.version(name, 1), registry.lookup(name, V1)):
            assert (found.subject, found.version, found.id) == (name, 1, schema_id)

    def test_references_are_put_in_place_at_any_depth(self, registry, name):
        def refer(kind, text, *kinds):
            references = [Reference(name=k, subject=f"{name}.{k}", version=1) for k in kinds]
            return registry.register(f"{name}.{kind}", text, references).id

        refer("Money", record("Money", **{name: "long"}))
        refer("Line", record("Line", **{name: "Money"}), "Money")
        order = refer("Order", record(**{name: "Line"}), "Line")
        by_id = registry.schema(SchemaRef(str(order), "orders"))
        assert by_id == registry.resolve(registry.version(f"{name}.Order"))
        fastavro.validate({name: {name: {name: 1}}}, json.loads(by_id), strict=True)

    def test_what_is_not_there_is_an_answer_and_no_failure(self, registry, name):
        assert registry.versions(name) == []
        assert registry.version(name) is None
        assert registry.check(name, 1, V1) is None
        registry.register(name, V1)
        assert registry.version(name, 2) is None
        assert registry.lookup(name, WIDER) is None

    def test_an_unknown_id_and_an_invalid_schema_are_rejected(self, registry, name):
        with pytest.raises(Rejected, match="answered 404"):
            registry.schema("2000000000")
        with pytest.raises(Rejected, match="answered 422"):
            registry.register(name, '{"type": "nothing"}')

    def test_the_level_refuses_what_it_cannot_read(self, registry, name):
        registry.set_level(name, Level.FULL)
        registry.register(name, V1)
        assert registry.level(name) is Level.FULL
        assert not registry.check(name, 1, WIDER).is_compatible
        assert registry.register(name, WIDER) is None
        registry.set_level(name, Level.BACKWARD)
        assert registry.check(name, 1, WIDER).is_compatible
        assert registry.register(name, WIDER)
        assert registry.register(name, RETYPED) is None

    def test_an_earlier_schema_keeps_its_id_and_does_not_become_the_latest(self, registry, name):
        registry.set_level(name, Level.BACKWARD)
        first, second, again = (registry.register(name, text).id for text in (V1, WIDER, V1))
        assert again == first != second
        assert registry.versions(name) == [1, 2]

    def test_a_subject_may_have_any_characters(self, registry, name):
        subjects = sorted(f"{name}{odd}" for odd in ("/versions", " a+b", "é?#", "%2F"))
        for subject in subjects:
            registry.register(subject, V1)
        assert registry.subjects(name) == subjects
        assert [registry.version(subject).subject for subject in subjects] == subjects

    def test_threads_may_share_it(self, registry, name):
        def round_trip(index):
            text = record(**{f"{name}_{index}": "int"})
            schema_id = registry.register(f"{name}.{index}", text).id
            return json.loads(registry.schema(str(schema_id))) == json.loads(text)

        with ThreadPoolExecutor(3) as pool:
            assert all(pool.map(round_trip, range(6)))

    def test_a_batch_gets_its_subjects_in_order_and_at_their_level(self, registry, name):
        batch = [baseline(table=f"shop.t{i}", level=Level.FULL, id="int32") for i in range(10)]
        answers = Subjects(registry, name).register(batch)
        assert [(a.name, a.version) for a in answers] == [(f"{name}.{r.table}", 1) for r in batch]
        assert {registry.level(answer.name) for answer in answers} == {Level.FULL}

    def test_a_large_batch_tells_a_subject_that_was_there_from_the_new_ones(self, registry, name):
        subjects = Subjects(registry, name)
        subjects.register([baseline(table="shop.t3", id="int32")])
        batch = [baseline(table=f"shop.t{i}", id="int32", note="string?") for i in range(22)]
        answers = subjects.register(batch)
        assert [answer.version for answer in answers] == [1] * 3 + [2] + [1] * 18
        assert [registry.version(a.name, a.version).id for a in answers] == [a.id for a in answers]

    def test_a_compatible_baseline_is_the_next_version(self, register, registry):
        first = register(baseline(id="int32"))
        second = register(baseline(first, id="int32", note="string?"))
        assert (second.name, second.version) == (first.name, 2)
        assert registry.version(first.name).id == second.id

    def test_a_refused_baseline_writes_nothing(self, register, registry, name):
        first = register(baseline(id="int32"))
        assert isinstance(register(baseline(first, id="string")), Refusal)
        assert (registry.subjects(name), registry.versions(first.name)) == ([first.name], [1])

    def test_an_accepted_baseline_that_is_refused_starts_a_generation(self, register, registry):
        first = register(baseline(id="int32"))
        second = register(baseline(first, forced=True, id="string"))
        assert (second.name, second.version, second.generation) == (f"{first.name}.g2", 1, 2)
        assert registry.level(second.name) is Level.BACKWARD
        assert registry.versions(first.name) == [1]

    def test_after_a_revert_the_baseline_decides_and_not_the_latest(self, register):
        first = register(baseline(id="int32", note="string?"))
        second = register(baseline(first, id="int32"))
        reverted = register(baseline(second, id="int32", note="string?"))
        assert reverted == first
        assert isinstance(register(baseline(reverted, id="int32", note="int32?")), Refusal)

    def test_when_only_the_latest_stands_in_the_way_a_generation_starts(self, register):
        first = register(baseline(id="int32"))
        second = register(baseline(first, id="int32", note="string?"))
        reverted = register(baseline(second, id="int32"))
        assert register(baseline(reverted, id="int32", note="int32?")).generation == 2

    def test_a_transitive_level_refuses_for_an_older_version(self, register):
        level = Level.BACKWARD_TRANSITIVE
        first = register(baseline(level=level, id="int32", note="string?"))
        second = register(baseline(first, level=level, id="int32"))
        assert isinstance(
            register(baseline(second, level=level, id="int32", note="int32?")), Refusal
        )

    def test_a_changed_level_reaches_the_subject(self, register, registry):
        first = register(baseline(id="int32"))
        changed = replace(baseline(first, level=Level.FULL, id="int32"), level_changed=True)
        assert register(changed) == first
        assert registry.level(first.name) is Level.FULL

    def test_a_subject_that_outlived_the_state_is_left_alone(self, register):
        register(baseline(id="int32"))
        assert register(baseline(id="string")).generation == 2

    def test_a_subject_that_the_registry_lost_is_made_again(self, register, registry, name):
        lost = register(baseline(id="int32")).but(name=f"{name}.shop.lost", version=7)
        again = register(baseline(lost, table="shop.lost", id="int64"))
        assert (again.name, again.version) == (lost.name, 1)
        assert registry.level(lost.name) is Level.BACKWARD

    def test_every_kind_of_default_is_taken_and_read_back(self, register, registry):
        columns = [
            Column(name=f"c{place}", type=type_, nullable=False, default=default)
            for place, (type_, default) in enumerate(product(TYPES, DEFAULTS))
        ]
        first = replace(baseline(), shape=ColumnSet(columns=columns[:-1]))
        second = replace(first, shape=ColumnSet(columns=columns), previous=register(first))
        stored = json.loads(registry.schema(str(register(second).id)))
        assert [field["default"] for field in stored["fields"][: len(DEFAULTS)]] == DEFAULTS
        assert registry.versions(second.previous.name) == [1, 2]
