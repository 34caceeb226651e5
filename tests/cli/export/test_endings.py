"""What a scheduler sees of a run: one JSON object, a log, and a lock that a signal releases."""

import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from gatekeeper.cli.export import display
from gatekeeper.export.sinks.files.directory import Directory
from tests.cli.export.commands import configure
from tests.export.shop import TABLE

COMMANDS = [
    ("export", "orders"),
    ("plan", "orders", "-o", "plan.json"),
    ("apply", "plan.json"),
    ("verify", "orders"),
    ("watermark", "orders"),
]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_bad_config_and_bad_usage_are_told_as_json(run, command):
    Path("gatekeeper.yaml").write_text("exprts: {}")
    for extra, cause in (((), "'exports'"), (("--nope",), "--nope")):
        status, report = run(*command, *extra, "--json")
        assert (status, report["ok"], report["status"]) == (2, False, 2)
        assert cause in report["reason"]


def test_a_hold_times_out(shop, run):
    run("export", "orders")
    shop.sql("ALTER TABLE orders DROP note")
    status, report = run("export", "orders", "--timeout", "0.01", "--json")
    assert (status, report["status"], report["findings"][0]["rule"]) == (1, 1, "column-dropped")
    assert run("export", "orders", "--timeout", "nan", "--json")[0] == 2


def test_a_warning_is_shown_and_listed(shop, run):
    configure(shop, on_drift="warn")
    run("export", "orders")
    shop.sql("ALTER TABLE orders DROP note")
    status, report = run("export", "orders", "--json")
    assert status == 0 and ["note" in warning for warning in report["warnings"]] == [True]
    shop.sql("ALTER TABLE orders DROP seen")
    assert f"warning: {TABLE}: seen" in run("export", "orders")[1]


def test_shrinking_is_allowed_only_when_asked_for(shop, run):
    configure(shop, max_shrink=0.2)
    run("export", "orders")
    shop.sql("DELETE FROM orders WHERE id > 2")
    run("plan", "orders", "-o", "plan.json")
    assert run("export", "orders")[0] == run("apply", "plan.json")[0] == 1
    assert len(shop.column()) == 10
    assert (run("apply", "plan.json", "--allow-shrink")[0], shop.column()) == (0, [1, 2])


def test_a_column_that_cannot_be_converted_is_set_aside(shop, run):
    configure(shop, cursor="id", on_drift="warn")
    run("export", "orders")
    shop.retype("seen INT", "seen BOOLEAN")
    shop.sql("UPDATE orders SET seen = 1; INSERT INTO orders (id, seen) VALUES (11, 0)")
    assert run("export", "orders")[0] == 1
    assert run("export", "orders", "--set-aside", "seen")[0] == 0
    assert shop.column("seen__1") == [*range(1, 11), None]


def test_progress_is_logged_from_inside_one_chunk(shop, run, monkeypatch):
    logged, stage, log = threading.Event(), Directory.stage, display._log.info

    def slow(*arguments):
        logged.clear()
        assert logged.wait(60)
        return stage(*arguments)

    monkeypatch.setattr(display, "LOG_EVERY", 0.01)
    monkeypatch.setattr(display._log, "info", lambda *a, **k: (log(*a, **k), logged.set()))
    monkeypatch.setattr(Directory, "stage", slow)
    status, text = run("export", "orders")
    lines = [json.loads(line) for line in text.splitlines() if line.startswith("{")]
    assert status == 0
    assert {"event": "progress", "export": "orders", "chunks": 4}.items() <= lines[-1].items()


def test_sigterm_ends_a_wait_with_json_and_frees_the_export(shop, run):
    run("export", "orders")
    shop.sql("ALTER TABLE orders DROP note")
    command = [sys.executable, "-m", "gatekeeper", "export", "orders", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert any(line.startswith(b"waiting") for line in process.stderr)
        assert run("export", "orders", "--no-wait")[0] == 2
        process.send_signal(signal.SIGTERM)
        report = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, report["status"], report["ok"]) == (143, 143, False)
    shop.accept()
    assert run("export", "orders")[0] == 0
