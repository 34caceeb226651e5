"""A table with `inside`, as the commands, the page, the webhook and a relay show it."""

import json
import re
import shlex
from contextlib import closing

import pytest

from gatekeeper.config.loading import load_config
from gatekeeper.model.events import Observation
from gatekeeper.relay.takeover import _judged
from gatekeeper.server.notify.announcement import announce
from gatekeeper.verdicts.connect import open_verdicts
from tests.cdc.records import read
from tests.cli.checking import in_an_empty_directory, run, submit, written  # noqa: F401
from tests.decision.story import TABLE
from tests.inside.test_answers import COLUMNS, NAMED, held_by_size, shown
from tests.inside.test_drift import reading
from tests.registry.serving import record
from tests.relay.pipeline import pipeline
from tests.server.front.test_review import opinion
from tests.server.page.reading import text_of
from tests.server.serving import configured, serving
from tests.stack.servers import wait_until

CREATE = f"CREATE TABLE t ({COLUMNS.replace('json', 'json NOT NULL')});"
PACKING = {"packing": {"table": TABLE, "model": "tests.inside.test_drift:Packing"}}
CONSUMERS = reading(sizes={"attrs.size": "int64"}, colors=["attrs.color"], whole=["attrs"])
LEARNT = shown(11, {"size": "integer", "color": "string null"})
SIZE, COLOR = shown(12, {"size": "string"}), shown(13, {"color": "boolean"})


def tell(*events):
    with closing(open_verdicts(load_config())) as store:
        store.request(Observation(source="shop", events=events))


def begun(*events, **config):
    written("gatekeeper.yaml", {"tables": NAMED} | config)
    submit(CREATE)
    tell(*events)


def paste(lead, *command):
    """Runs what the output suggests after that lead-in."""
    line = re.search(rf"{lead}.*: gatekeeper (.*)", run(*command or ["status"]).stdout)
    done = run(*shlex.split(line[1]))
    assert done.exit_code == 0, done.output
    return done.stdout.splitlines()[-1]


def may_run(consumer):
    return run("status", "--consumer", consumer).exit_code == 0


def test_status_tells_of_learning_and_shows_the_outline():
    begun()
    assert "learning attrs: the kinds in the first 1 rows are usual" in run("status").stdout
    tell(LEARNT, SIZE)
    shown = " ".join(run("status", "--outlines").stdout.split())
    assert "learning" not in shown
    assert "attrs object attrs.color string may be null attrs.size integer now string" in shown


def test_the_suggested_accept_frees_all_but_the_contract():
    begun(LEARNT, SIZE, consumers=CONSUMERS)
    assert [may_run(name) for name in CONSUMERS] == [False, True, False]
    assert "Revert" not in run("status").stdout + run("changes").stdout
    assert paste("To accept it") == (
        "accepted the new kinds at attrs.size. "
        "Still paused: sizes, since no accept overrides a contract"
    )
    assert [may_run(name) for name in CONSUMERS] == [False, True, True]
    assert "for sizes; the next row like them holds again" in paste("If sizes can take")
    assert run("wait", "--consumer", "sizes", "--timeout", 0).exit_code == 0


def test_the_suggested_admits_end_the_hold_in_their_order():
    begun(LEARNT, SIZE, consumers=CONSUMERS)
    ways = re.findall(r"gatekeeper admit \S+ --fingerprint \w+ (--\w+)", run("status").stdout)
    assert ways == ["--consumer", "--revision"]
    assert "shows as paused while a finding stands" in paste("If sizes can take")
    assert paste("If its writer is mended").endswith("an export finds in the database")
    assert run("status").exit_code == 0
    causes = [e["cause"] for e in json.loads(run("history", TABLE, "--json").stdout)["history"]]
    assert causes == ["baseline", "change", "admit", "admit"]


def test_a_plain_admit_says_whom_the_rows_will_still_stop():
    begun(LEARNT, SIZE, consumers=CONSUMERS)
    assert "They will still stop sizes" in paste("If its writer is mended")


def test_a_consumer_is_told_only_of_the_paths_that_stop_it():
    begun(LEARNT, SIZE, COLOR, consumers=CONSUMERS)
    answer = run("status", "--consumer", "colors").stdout.splitlines()
    (reason,) = (line for line in answer if "is paused:" in line)
    assert ("attrs.color" in reason, "attrs.size" in reason) == (True, False)


def test_one_change_is_accepted_on_every_table_that_has_it():
    begun(tables={"*": NAMED[TABLE]})
    submit(CREATE, database="more")
    tell(LEARNT, SIZE, *(each.but(table="shop.more.t") for each in (LEARNT, SIZE)))
    assert "2 tables" in run("changes").stdout
    paste("To accept it", "changes")
    assert run("status").exit_code == 0


def test_a_field_that_has_gone_can_be_accepted():
    begun(LEARNT, shown(12, {}, gone=["$.color"]))
    assert paste("as they are now") == "accepted its documents as they are now"
    assert "notice" not in run("status").stdout


def test_the_page_and_the_api_show_and_end_the_hold(tmp_path):
    page = f"/tables/{TABLE}"
    with serving(configured(tmp_path, tables=NAMED, consumers=CONSUMERS)) as api:
        api.apply(CREATE)
        api.store.request(Observation(source="shop", events=(LEARNT, SIZE)))
        # The server's overview hears of a verdict that it did not ask for on another thread.
        held = 'gatekeeper_held{consumer="whole"'
        wait_until(lambda: held in api.get("/metrics").text, "the hold in the metrics")
        assert text_of(api, page, "consumers") == (
            "Consumers colors Running sizes Paused type-changed: attrs.size contract: attrs.size "
            "whole Paused type-changed: attrs.size All unlisted Paused type-changed: attrs.size"
        )
        assert "attrs.size integer now string" in text_of(api, page, "inside-1")
        assert "revert" not in text_of(api, page, "ways")
        dialog = text_of(api, page, "accept")
        assert "It frees whole and all unlisted consumers" in dialog
        assert "It does not free sizes" in dialog
        assert "baseline" not in dialog
        assert "CREATE" not in dialog

        blind = {"fingerprint": api.verdict(TABLE)["fingerprint"], "reason": "meant"}
        assert api.command("accept", TABLE, **blind).status_code == 409
        for _ in ("sizes", "the others"):
            form = re.search(r'/admit" method="post" data-members="([^"]*)', api.get(page).text)
            members = json.loads(form[1].replace("&#34;", '"'))
            receipt = api.command("admit", TABLE, **members, reason="mended").json()
            assert receipt["outcome"] == "admitted"
        assert "Paused" not in text_of(api, page, "consumers")


def test_the_webhook_names_the_path_and_both_ways_out():
    story = held_by_size()
    message = announce(story.history[-1:])
    assert "attrs.size: was number and is now string" in message
    assert f"`gatekeeper accept {TABLE} --revision 2 --reason ...`" in message
    assert f"admit {TABLE} --fingerprint {story.verdict.contents[0].fingerprint}" in message


def checks(*options):
    result = run("validate", "--json", *options)
    return result.exit_code, {c["subject"]: c for c in json.loads(result.stdout)["checks"]}


def test_a_path_is_no_column_to_validate_check_conform_or_the_registry_front():
    consumers = CONSUMERS | PACKING
    begun(consumers=consumers)
    status, found = checks("--connect")
    assert (status, [f for check in found.values() for f in check["findings"]]) == (0, [])
    for name in consumers:
        assert run("conform", written("t.sql", CREATE), name).exit_code == 0
    where = "--source", "shop", "--database", "sales", "--dialect", "mysql"
    for change, status in (("ADD more int", 0), ("DROP attrs", 1)):
        script = written("new.sql", f"ALTER TABLE t {change};")
        done = run("check", "--live", script, *where)
        assert (done.exit_code, "sizes: attrs:" in done.stdout) == (status, bool(status))
    schema, subject = record(id="long", attrs="string"), f"{TABLE}-value"
    assert opinion(None, schema, subject=subject, tables=NAMED, consumers=consumers) == ([], [])


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("atrs", f"atrs is no column of {TABLE} (the nearest is attrs)"),
        ("ID", f"ID is int64 in {TABLE}, which holds no documents"),
    ],
)
def test_validate_tells_of_a_name_that_can_have_no_contents(name, problem):
    begun(tables={"shop.*": {"inside": ["note", name]}})
    status, found = checks("--connect")
    assert (status, found["inside of shop.*"]["note"]) == (2, problem)


def test_a_path_in_a_column_that_is_not_named_says_what_to_do():
    begun(tables={}, consumers=reading(sizes=["attrs.size"]) | PACKING)
    status, found = checks()
    assert (status, found["contract of sizes"]["findings"][0]["column"]) == (0, "attrs.size")
    status, found = checks("--connect")
    hints = [found[f"shape for {name}"]["findings"][0]["hint"] for name in ("sizes", "packing")]
    assert status == 1
    assert all(hint.startswith("To read paths in attrs, name it under") for hint in hints)


@pytest.mark.parametrize("path", ["attrs.", "attrs..size", "attrs.tags[0]", "attrs" + ".a" * 13])
def test_a_malformed_path_is_an_error_of_the_config(path):
    written("gatekeeper.yaml", {"tables": {"shop.*": NAMED[TABLE]}, "consumers": reading(c=[path])})
    status, found = checks()
    assert status == 2
    assert found["contract of c"]["note"].startswith(f"consumers.c.columns: {path!r} is not a path")


ROW = "id int PRIMARY KEY", "attrs varchar(99)", "note varchar(20)"
LAKE = {"*": NAMED[TABLE]}


def test_a_relay_translates_up_to_the_row_with_a_new_kind(tmp_path):
    with pipeline(tmp_path, tables=LAKE) as relay:
        relay.create(*ROW)
        relay.write(1, '{"size": 1}', "a")
        relay.alter("RENAME COLUMN note TO remark", *ROW[:2], "remark varchar(20)")
        for size in ("2", "3", '"4"', "5"):
            relay.write(1, f'{{"size": {size}}}', "a")
        past = read(json.loads(relay.waiting[1].value()))
        assert [seen.translated for seen in relay.seen()] == [False, True, True]
        assert (relay.hold.offset, "attrs.size is string" in relay.hold.reason) == (3, True)
        # What `--from-group` asks, lest it send a consumer back behind the rename.
        assert _judged(past, relay.gate).translation
        relay.command("accept", only="earlier", fingerprint=relay.verdict.contents[0].fingerprint)
        assert [seen.translated for seen in relay.seen()] == [True, True]


def test_a_relay_does_not_translate_documents_that_are_no_longer_inspected(tmp_path):
    with pipeline(tmp_path, tables=LAKE) as relay:
        relay.create(*ROW)
        relay.write(1, '{"size": 1}', "a")
        assert len(relay.seen()) == 1
        relay.alter("RENAME COLUMN attrs TO props", ROW[0], "props varchar(99)", ROW[2])
        relay.write(1, '{"size": "2"}', "a")
        assert relay.seen() == []
        assert "what attrs holds is judged only under that name" in relay.hold.reason
