"""Tables that the new files create, and files that hold nothing."""

import pytest

from tests.cli.checking import ORDERS, answer, in_an_empty_directory, run, written  # noqa: F401

DUMP = """
CREATE TABLE public.visits (id bigint NOT NULL, code text NOT NULL, at date NOT NULL);
CREATE SEQUENCE public.visits_id_seq;
ALTER TABLE ONLY public.visits ALTER COLUMN id SET DEFAULT nextval('public.visits_id_seq');
ALTER TABLE ONLY public.visits ADD CONSTRAINT visits_pkey PRIMARY KEY (id);
"""
FULL = "ALTER TABLE ONLY public.visits REPLICA IDENTITY FULL;\n"
NOTHING = "ALTER TABLE ONLY public.visits REPLICA IDENTITY NOTHING;\n"


def check(old, new, *options):
    files = written("old.sql", old), written("new.sql", new)
    return answer("check", *files, "--dialect", "postgres", *options)


def rules(report):
    return [finding["rule"] for table in report["tables"] for finding in table["findings"]]


@pytest.mark.parametrize("identity", ["", FULL, NOTHING])
@pytest.mark.parametrize("dumped_before", [False, True])
def test_a_dumped_table_has_no_finding_whether_it_is_new_or_as_it_was(dumped_before, identity):
    report = check(ORDERS + (DUMP + identity) * dumped_before, ORDERS + DUMP + identity)
    assert (report["ok"], rules(report)) == (True, [])


@pytest.mark.parametrize(
    ("new", "found"),
    [
        (DUMP.replace("KEY (id)", "KEY (id, at)") + FULL, ["key-changed"]),
        (DUMP.replace("code text NOT NULL, ", "") + FULL, ["column-dropped"]),
        (DUMP, ["identity-changed"]),
        (DUMP + NOTHING, ["identity-changed"]),
    ],
)
def test_two_dumps_are_compared_by_their_ends(new, found):
    report = check(DUMP + FULL, new)
    assert (report["ok"], rules(report)) == (False, found)


def test_a_new_table_is_judged_at_the_end_of_all_the_new_files_with_a_word_on_the_worker():
    written("pending/1.sql", "CREATE TABLE t (id int NOT NULL, a int, b int)")
    written("pending/2.sql", "ALTER TABLE t ADD PRIMARY KEY (id);\nALTER TABLE t RENAME a TO c")
    report = answer("check", written("old.sql", ORDERS), "pending", "--dialect", "postgres")
    assert (report["ok"], rules(report)) == (True, [])
    assert "key-changed at pending/2.sql:1" in report["notes"][0]


def test_a_new_table_is_held_to_its_contract_as_it_ends():
    consumers = {"c": {"table": "shop.sales.public.t", "columns": ["id", "b"]}}
    config = "--config", written("config.yaml", {"consumers": consumers})
    assert check(ORDERS, "CREATE TABLE t (id int); ALTER TABLE t ADD b int", *config)["ok"]
    broken = check(ORDERS, "CREATE TABLE t (id int, b int); ALTER TABLE t DROP b", *config)
    assert (broken["ok"], rules(broken)) == (False, ["contract"])


def test_a_table_is_not_new_for_having_a_new_name():
    report = check(ORDERS, "ALTER TABLE orders RENAME TO sales; ALTER TABLE sales DROP note")
    assert set(rules(report)) == {"table-dropped", "column-dropped"}


@pytest.mark.parametrize(
    ("statement", "rule", "ok"),
    [
        ("ALTER TABLE visits REPLICA IDENTITY NOTHING", "identity-changed", False),
        ("ALTER TABLE visits SET UNLOGGED", "unpublished", False),
        ("ALTER TABLE log ATTACH PARTITION late FOR VALUES IN (1)", "rows-added", True),
    ],
)
def test_what_the_stream_of_an_old_table_stops_telling_is_found_at_its_line(statement, rule, ok):
    log = "CREATE TABLE log (n int) PARTITION BY LIST (n); CREATE TABLE late (n int);"
    report = check(DUMP + log, f"\n{statement}")
    found = [(f["rule"], f["line"]) for table in report["tables"] for f in table["findings"]]
    assert (report["ok"], found) == (ok, [(rule, 2)])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.sql", ""),
        ("a.sql", "\ufeff \r\n"),
        ("a.sql", "--\n-- PostgreSQL database dump\n/* nothing */;\n"),
        (
            "a.sql",
            "\\restrict abc\nSET lock_timeout = 0;\nSELECT pg_catalog.set_config('a', '', false);",
        ),
        ("a.jsonl", "\ufeff\n"),
    ],
)
def test_an_empty_file_gets_a_note_as_the_old_one_or_the_new(name, text):
    full, empty = written("full.sql", DUMP), written(name, text)
    for files in ((full, empty), (empty, full)):
        assert f"note: {name}: the file is empty" in run("check", *files).stderr
        report = answer("check", *files)
        assert report["ok"] and report["notes"][0].startswith(f"{name}: the file is empty")
    assert f"::warning file={name}" in run("check", full, empty, "--format", "github").stdout


def test_a_file_that_changes_no_table_is_not_empty():
    assert check(ORDERS, "UPDATE orders SET note = ''")["notes"] == []
