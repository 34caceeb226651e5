"""Runs the commands on exports in this process, as a scheduler would call them."""

import json
import sys

import pytest

from gatekeeper.cli.export.display import Display
from gatekeeper.cli.main import main
from tests.cli.export.commands import configure
from tests.export.shop import Shop


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop = Shop(tmp_path).fill()
    configure(shop)
    return shop


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Gives the exit status, and the JSON or else all the text."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gatekeeper", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        return ended.value.code, json.loads(out) if "--json" in arguments else out + err

    return run


@pytest.fixture
def when(monkeypatch):
    """Does something once, when a table next tells of an event of a kind."""
    show, todo = Display.show, {}

    def hooked(self, export, event):
        show(self, export, event)
        if action := todo.pop((export.table.rpartition(".")[2], type(event)), None):
            action()

    monkeypatch.setattr(Display, "show", hooked)
    return lambda table, kind, action: todo.update({(table, kind): action})
