import json
import subprocess
import sys
from functools import partial

from gatekeeper.export.source import Connections
from gatekeeper.model.errors import Unavailable

RETRY = """
import contextlib, httpx
from gatekeeper.config.sections import RegistrySettings
from gatekeeper.model.errors import Unavailable
from gatekeeper.registry.protocol import Registry
from gatekeeper.registry.remote import Remote

down = httpx.MockTransport(lambda _: httpx.Response(503))
with contextlib.suppress(Unavailable):
    Registry(Remote(RegistrySettings(url="http://localhost", timeout=60), down)).ping()
"""

FAILING_LISTENER = """
import threading
from confluent_kafka import OFFSET_BEGINNING, TopicPartition
from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.kafka.embedded import embedded_broker
from gatekeeper.kafka.tail import Follower

heard = threading.Event()

def take(message):
    if message.value() == b"late":
        heard.set()
        raise ValueError("no good")

with embedded_broker() as kafka:
    config = Config(kafka=kafka)
    producer = clients.producer(config)
    clients.admin(config, allow_auto_create_topics=True).list_topics("news", timeout=30)
    follower = Follower(config, [TopicPartition("news", 0, OFFSET_BEGINNING)], take)
    producer.produce("news", b"late", partition=0)
    producer.flush()
    assert heard.wait(60)
    follower.close()
"""


def run(*pieces):
    program = [sys.executable, "-c", "\n".join(pieces)]
    return subprocess.run(program, capture_output=True, text=True, check=True, timeout=120)


def test_a_program_that_sets_up_no_logging_gets_nothing_on_standard_output():
    ran = run(RETRY, FAILING_LISTENER)
    assert ran.stdout == ""
    assert "retrying callable='registry'" in ran.stderr
    assert "listener failed topic='news'" in ran.stderr


def test_a_program_silences_us_by_name():
    ran = run("import logging; logging.getLogger('gatekeeper').setLevel(99)", RETRY)
    assert (ran.stdout, ran.stderr) == ("", "")


def test_a_retry_is_one_warning_without_the_arguments_of_its_call(caplog):
    failures = [Unavailable("the server has gone away")]

    def read_chunk(lower, upper):
        if failures:
            raise failures.pop()
        return lower, upper

    work = partial(read_chunk, "ann@a.example", upper="bo@a.example")
    assert Connections(None, retry_for=30).reconnecting(work) == ("ann@a.example", "bo@a.example")
    (record,) = caplog.records
    assert (record.levelname, "gone away" in record.message) == ("WARNING", True)
    assert "a.example" not in repr(vars(record))


def test_the_command_line_logs_each_event_as_json_with_its_fields():
    ran = run(
        "from gatekeeper.cli.logs import configure_logs; configure_logs()", RETRY, FAILING_LISTENER
    )
    first, second, failure = map(json.loads, ran.stderr.splitlines())
    assert ran.stdout == ""
    assert (first["event"], first["level"]) == ("retrying", "warning")
    assert (first["callable"], first["retry_num"], second["retry_num"]) == ("registry", 1, 2)
    assert list(failure) == ["topic", "event", "level", "timestamp", "exception"]
    assert (failure["event"], failure["level"]) == ("listener failed", "error")
    assert failure["exception"].endswith("ValueError: no good")
