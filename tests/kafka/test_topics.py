"""What the topics are made with, and what is said of those that exist."""

import json

import pytest
from pydantic import ValidationError
from typer.testing import CliRunner

from gatekeeper.cli.app import app
from gatekeeper.config.sections import Config
from gatekeeper.kafka.fitness import flaws
from gatekeeper.kafka.topics import layout
from tests.processes import write_config

MSK_SERVERLESS = {
    "cleanup.policy",
    "compression.type",
    "max.message.bytes",
    "message.timestamp.difference.max.ms",
    "message.timestamp.type",
    "retention.bytes",
    "retention.ms",
}
"""All that it lets a client set. Confluent Cloud takes these too, but for the compression."""


def specs(**topic_settings):
    config = Config(worker={"topic_settings": topic_settings})
    return {spec.name.removeprefix("gatekeeper."): spec for spec in layout(config)}


def test_nothing_is_asked_that_a_managed_platform_refuses():
    asked = {key for spec in specs().values() for key in spec.asks}
    assert asked <= MSK_SERVERLESS - {"compression.type", "max.message.bytes"}


def test_a_topic_s_own_settings_win_and_null_drops_one():
    found = specs(**{"*": {"retention.bytes": None, "a": True}, "history": {"a": 2}})
    assert found["history"].asks == {"cleanup.policy": "delete", "retention.ms": "-1", "a": "2"}
    assert found["state"].asks == {"cleanup.policy": "compact", "a": "true"}


def test_a_setting_that_is_not_asked_for_is_still_needed():
    found = specs(**{"*": None})
    assert not any(spec.asks for spec in found.values())
    assert found["state"].needs == {"cleanup.policy": "compact"}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"verdict": {}}, "nearest known one is 'verdicts'"),
        ({"state": {"cleanup.policy": "delete"}}, "cleanup.policy cannot be changed"),
    ],
)
def test_a_mistake_in_the_settings_is_refused(given, message):
    with pytest.raises(ValidationError, match=message):
        specs(**given)


@pytest.mark.parametrize(
    ("topic", "actual", "fatal"),
    [
        ("history", {"retention.ms": "604800000"}, [False]),
        ("history", {"retention.bytes": "268435456000"}, [False]),
        ("observations", {"retention.ms": "-1", "max.message.bytes": "1048588"}, []),
        ("state", {"retention.ms": "1"}, []),
        ("state", {"cleanup.policy": "compact,delete"}, [True]),
        ("state", {"unclean.leader.election.enable": "true"}, [True]),
        ("verdicts", {"max.message.bytes": "262144"}, [False]),
        ("verdicts", {"max.message.bytes": "1000"}, [True]),
        ("verdicts", {}, []),
    ],
)
def test_an_existing_topic_is_refused_or_warned_of(topic, actual, fatal):
    assert [flaw.fatal for flaw in flaws(topic, specs()[topic].needs, actual)] == fatal


def test_the_topics_are_printed_with_no_broker(tmp_path):
    worker = {"partitions": 3, "replication_factor": 2}
    file = write_config(tmp_path, {"namespace": "gk", "worker": worker})

    def printed(*options):
        return CliRunner().invoke(app, ["topics", "--config", str(file), *options]).stdout

    listed = {topic.pop("name"): topic for topic in json.loads(printed("--json"))["topics"]}
    compacted = {"replication_factor": 2, "config": {"cleanup.policy": "compact"}}
    assert listed["gk.state"] == {"partitions": 3, **compacted}
    assert listed["gk.judged"] == {"partitions": 1, **compacted}
    assert len(listed) == len(printed().splitlines()) == 11
    options = "gk.state --partitions 3 --replication-factor 2 --config cleanup.policy=compact\n"
    assert options in printed("--commands")
