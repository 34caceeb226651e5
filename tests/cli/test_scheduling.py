"""`status` and `wait`, as a scheduler and an on-call engineer use them."""

import json
import shlex
import subprocess
import sys

import pytest

from gatekeeper.cli import status
from gatekeeper.model.errors import InputError
from gatekeeper.model.relays import RelayHold
from gatekeeper.verdicts.local import LocalVerdicts
from gatekeeper.verdicts.relays.status import RelayStatus
from tests.cli.checking import in_an_empty_directory, run, written  # noqa: F401
from tests.server.serving import CREATE_ORDERS, RESCALE, configured, serving

DROP = "ALTER TABLE orders DROP note"
A, B, C = (f"shop.{shard}.orders" for shard in "abc")
SECTIONS = {
    "consumers": {
        "billing": {"table": "shop.*.orders", "columns": ["note"], "owner": "payments"},
        "search": {"table": [A, B], "columns": ["id"]},
        "mail": {"table": "shop.*.letters"},
    },
    "exports": {"dump": {"url": "sqlite:///shop.db", "table": C, "to": "out"}},
    "relays": {"lake": {"topics": [A], "to": "gated.{topic}"}},
}


@pytest.fixture
def api(tmp_path, monkeypatch):
    monkeypatch.setattr(status, "CATCHING_UP", 0)
    written("gatekeeper.yaml", {"state_dir": str(tmp_path), **SECTIONS})
    with serving(configured(tmp_path, **SECTIONS)) as client:
        for shard in "abc":
            client.apply(CREATE_ORDERS, database=shard)
        yield client


@pytest.fixture(params=[("status",), ("wait", "--timeout", 0)], ids=["status", "wait"])
def ask(request, api):
    return lambda *arguments: run(*request.param, "--consumer", *arguments).exit_code


def listed(*arguments):
    return [
        each["table"] for each in json.loads(run("status", "--json", *arguments).stdout)["tables"]
    ]


def test_each_consumer_gets_its_own_answer_on_its_own_tables(api, ask):
    api.apply(DROP, database="c")
    assert [ask(name) for name in ("billing", "search", "dump", "lake")] == [1, 0, 1, 0]
    assert [ask("billing", pattern) for pattern in ("shop.[ab].*", A, C)] == [0, 0, 1]
    assert (ask("*", A), ask("*", C), ask("search", C)) == (0, 1, 1)


@pytest.mark.parametrize(
    ("name", "message"), [("biling", "nearest is billing"), ("", "not a known"), ("*", "a pattern")]
)
def test_a_name_that_is_no_consumer_s_is_an_error(ask, name, message):
    with pytest.raises(InputError, match=message):
        ask(name)


@pytest.mark.parametrize("arguments", [("mail",), ("billing", "shop.*.order"), ("billing", "")])
def test_no_table_is_no_permission(api, arguments):
    with pytest.raises(InputError, match="known table"):
        run("status", "--consumer", *arguments)
    assert run("wait", "--timeout", 0, "--consumer", *arguments).exit_code == 1


def test_a_silent_decider_is_status_3_unless_a_hold_is_known(api, ask, monkeypatch):
    api.apply(DROP, database="c")
    monkeypatch.setattr(LocalVerdicts, "silence", lambda _: 31)
    assert (ask("search"), ask("search", "--ignore-silence"), ask("billing")) == (3, 0, 1)
    assert run("status", A).exit_code == 0


def test_an_entry_that_the_worker_has_not_taken_up_is_not_judged(api, ask, monkeypatch):
    monkeypatch.setattr(LocalVerdicts, "judge_by", lambda *_: None)
    written("gatekeeper.yaml", {"state_dir": ".", "consumers": {"new": {"table": A}}})
    assert (ask("new"), ask("search")) == (1, 0)


def test_blocked_rows_of_the_past_stop_no_job(api, ask):
    api.apply(DROP, "ALTER TABLE orders ADD note TEXT", database="a")
    assert api.verdict(A)["blocked"]
    assert ask("billing") == 0
    assert "earlier rows of 1 table are blocked" in run("changes").stderr


def test_a_relay_may_not_run_while_it_holds_a_partition(api, ask, monkeypatch):
    hold = RelayHold(topic=A, partition=0, offset=7, table=A, reason="too long", since=0)
    relay = RelayStatus(relay="lake", state="held", held=1, holds=[hold])
    monkeypatch.setattr(LocalVerdicts, "relays", lambda _: [relay])
    assert (ask("lake"), ask("lake", B), ask("search")) == (1, 0, 0)
    assert (run("status", "shop.[ab].*").exit_code, run("status", "shop.[bc].*").exit_code) == (
        1,
        0,
    )


def test_wait_returns_once_the_change_is_reverted(api):
    api.apply(DROP, database="b")
    command = [sys.executable, "-m", "gatekeeper", "wait", "--consumer", "billing", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--timeout", "100"], **pipes) as wait:
        assert wait.stderr.readline() == "billing must wait:\n"
        assert f"{B} is paused" in wait.stderr.readline()
        api.apply("ALTER TABLE orders ADD note TEXT", database="b")
        assert json.loads(wait.communicate()[0])["may_run"]
    assert wait.returncode == 0


def test_status_narrows_by_a_pattern_and_to_what_is_held(api):
    api.apply(DROP, database="b")
    assert (listed("shop.[ab].*"), listed("--held"), listed(A, "--held")) == ([B, A], [B], [])
    assert (listed("--consumer", "search"), listed("--consumer", "search", "--held")) == (
        [B, A],
        [],
    )
    assert "owner payments" in run("status", B).stdout
    with pytest.raises(InputError, match="no known table matches"):
        run("status", "mall.*")


def test_status_shows_a_change_once_and_with_all_that_its_accept_would_take(api):
    for shard in "abc":
        api.apply(RESCALE, database=shard)
    shown = run("status", "shop.[ab].*").stdout
    assert (shown.count("decimal-rescaled"), C in shown) == (1, True)
    assert "--change" not in run("status", A).stdout
    api.command("pause", B, reason="drill")
    lines = run("status").stdout.splitlines()
    first, *_, last = (line.partition("run: gatekeeper ")[2] for line in lines if "run: " in line)
    assert [run(*shlex.split(line)).exit_code for line in (first, "status")] == [0, 1]
    assert last.startswith(f"resume {B}")


def test_watch_says_who_made_each_new_revision_and_why(api):
    api.apply(DROP, database="a")
    command = [sys.executable, "-m", "gatekeeper", "watch"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watch:
        try:
            assert watch.stdout.readline().startswith(f"pause  {A}")
            run("forget", A, "--reason", "retired", "--actor", "ops")
            told = next(line for line in watch.stdout if line.startswith("forgot"))
        finally:
            watch.kill()
    assert "forget by ops, 'retired'" in told
    assert told in run("history", A).stdout
