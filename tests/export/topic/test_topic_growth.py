import pytest

from gatekeeper.model.errors import Held
from tests.export.topic.test_run import stop_at_the_first_part


def test_a_run_is_compared_with_earlier_runs_and_not_with_its_own_first_part(stream):
    stream.send(stream.event("c", 4, 1, "a"), stream.event("c", 8, 1, "x" * 100))
    export = stream.export(chunk={"size": 1})
    with pytest.raises(KeyboardInterrupt):
        export.run(stop_at_the_first_part)
    assert export.run().longest == {"body": 100}
    assert not export.warned("values-grew")
    stream.send(stream.event("c", 12, 1, "x" * 201), stream.event("c", 16, 1, "b"))
    assert export.run().longest == {"body": 201}
    assert export.warned("values-grew", "body grew from 100 to 201 bytes")


def test_a_run_warns_of_a_column_once_though_each_commit_has_a_longer_value(stream):
    stream.send(stream.event("c", 4, 1, "a"))
    (export := stream.export(chunk={"size": 1})).run()
    stream.send(*(stream.event("c", 4 * n, 1, "x" * 50 * n) for n in (2, 3, 4)))
    assert export.run().longest == {"body": 200}
    assert sum("values-grew" in warning for warning in export.warnings) == 1


def test_a_breaking_growth_is_not_merged_until_it_is_allowed(stream):
    policy = stream.gate.config.policy.but(rules={"values-grew": "breaking"}, on_drift="fail")
    stream.gate.config = stream.gate.config.but(policy=policy)
    stream.send(stream.event("c", 1, 1, "a"))
    (export := stream.export(write="merge")).run()
    stream.send(stream.event("u", 1, 1, "x" * 50))
    with pytest.raises(Held, match="from 1 to 50 bytes"):
        export.run()
    assert export.rows("body") == [("a",)]
    export.run(allow_growth=True)
    assert export.rows("body") == [("x" * 50,)]
