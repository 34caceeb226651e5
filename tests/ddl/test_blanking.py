"""Blanking changes no judgement, and leaves no other value. The truth is the text as it was."""

from pathlib import Path
from random import Random

import pytest

from gatekeeper.cdc.statements import blanked
from gatekeeper.ddl.blanking.script import blank
from gatekeeper.decision.ledger.ledger import Ledger
from gatekeeper.decision.ledger.records import StateRecords
from gatekeeper.model.errors import InputError
from gatekeeper.model.events import Observation, Script
from gatekeeper.model.positions import SUBMITTED, Position
from gatekeeper.model.tables import Dialect
from gatekeeper.policy.rulebook import Rulebook
from tests.ddl import canaries, guarded, indirect
from tests.ddl.test_cases import CASES
from tests.ddl.test_fuzz import ROUNDS, SEED, mangled, pieces


class Source:
    """Sends its scripts to a ledger, as they are or as the scanner does."""

    def __init__(self, dialect, *, blanks):
        self.dialect, self.blanks, self.records = dialect, blanks, StateRecords()
        self.ledger, self.written, self.refused = Ledger(Rulebook(), self.records), [], []

    def send(self, ddl, id=None):
        at = Position(text="a test", log=SUBMITTED, order=())
        id_ = id or str(len(self.written))
        script = Script(id=id_, dialect=self.dialect, database="db", ddl=ddl, position=at)
        if self.blanks:
            script = blanked(script, self._ask)
            assert script.ddl.count("\n") == ddl.count("\n")
        outcome = self.ledger.decide(Observation(source="s", events=(script,)), None, self._refuse)
        self.written.append(f"{script!r} {outcome!r} {self.records.drain()}")
        return self

    def judged(self):
        verdicts = filter(None, map(self.ledger.verdict, self.ledger.tables()))
        told = {
            v.table: (v.revision, v.action, v.columns, v.key, [f.rule for f in v.findings])
            for v in verdicts
        }
        return told, len(self.refused)

    def _ask(self, inquiry):
        asking = Observation(source="s", events=(), request="r", inquiry=inquiry)
        return self.ledger.decide(asking).replies[0].routines

    def _refuse(self, cause, _event, error):
        assert isinstance(error, InputError), error
        self.refused.append(cause)


def judged_alike(dialect, *scripts):
    plain, source = Source(dialect, blanks=False), Source(dialect, blanks=True)
    for script in scripts:
        assert source.send(script).judged() == plain.send(script).judged(), script
    assert source.judged()[0]
    return source


def test_the_cases_of_real_servers_are_judged_alike():
    for case in CASES:
        dialect = Dialect(case["dialect"])
        scripts = [";\n".join(case[part]) for part in ("setup", "change")]
        if any(blank(script, dialect).text != script for script in scripts):
            judged_alike(dialect, *scripts)


def _guards(dialect, setup, scripts, *conditions):
    asked = (guarded.asking(dialect, each) for each in conditions)
    unforeseen = (script for own, script in guarded.UNFORESEEN if own == dialect)
    return [(dialect, setup, script) for script in (*scripts, *asked, *unforeseen)]


CORPUS = [
    *_guards(
        "postgres",
        guarded.POSTGRES_SETUP,
        guarded.POSTGRES_SCRIPTS,
        guarded.POSTGRES_CONDITIONS,
        guarded.POSTGRES_UNDECIDED,
    ),
    *_guards(
        "mysql",
        guarded.MYSQL_SETUP,
        guarded.MYSQL_SCRIPTS,
        guarded.MYSQL_CONDITIONS,
        guarded.MYSQL_UNDECIDED,
    ),
    *(("postgres", indirect.ENUMS, edit) for edit in indirect.ENUM_EDITS),
    *(("postgres", indirect.WELLS, call) for call in indirect.POSTGIS_CALLS),
    *((file.stem, "CREATE TABLE z (id int)", file.read_text("utf-8"))
      for file in sorted((Path(__file__).parent / "scripts").glob("*.sql"))),
    (
        "mysql",
        """CREATE TABLE "q" ("a" int, "b" char(3) CHARACTER SET 'latin1', PRIMARY KEY ("a"))""",
        """ALTER TABLE "q" CHANGE "b" "c" int, ADD "d" int AS ("a" + 100000) AFTER "a" """,
    ),
    (
        "postgres",
        """CREATE TABLE t (a int); CREATE PROCEDURE apply(VARIADIC actions text[])
        LANGUAGE plpgsql AS $$ DECLARE a text;
        BEGIN FOREACH a IN ARRAY actions LOOP EXECUTE 'ALTER TABLE t ' || a; END LOOP; END $$""",
        "CALL apply('ADD role text', 'ALTER role SET DEFAULT ''x''', 'ADD b varchar(100000)')",
    ),
    (
        "mysql",
        """CREATE TABLE t (a int, b int); CREATE PROCEDURE p() BEGIN
        SET @s = CONCAT('ALTER TABLE ', @t, ' DROP b'); PREPARE s FROM @s; EXECUTE s; END""",
        "SET @t = 't'; CALL p()",
    ),
    (
        "mysql",
        """CREATE TABLE t (a int, b int);
        CREATE PROCEDURE p() BEGIN CALL run('ALTER TABLE t DROP b'); END""",
        """CREATE PROCEDURE run(q text) BEGIN SET @q = q; PREPARE s FROM @q; EXECUTE s; END;
        CALL p()""",
    ),
    (
        "postgres",
        "CREATE TABLE t (a int, b int)",
        """DO $$ DECLARE mode text := 'new'; step text := 'x'; c text := 'a'; e text := 'no'; BEGIN
        IF mode = 'new' THEN step := 'y'; END IF; IF step = 'y' THEN c := 'b'; END IF;
        BEGIN IF e = 'yes' THEN RAISE 'stop'; END IF; EXECUTE 'ALTER TABLE t DROP ' || c;
        EXCEPTION WHEN others THEN NULL; END; END $$""",
    ),
    (
        "sqlserver",
        "CREATE TABLE t (a int)",
        """DECLARE @m char(1) = 'a', @n char(1) = 'a' IF @m = 'b' RETURN
        IF @n = 'c' PRINT 'x' ELSE ALTER TABLE t ADD b int""",
    ),
]  # fmt: skip


@pytest.mark.parametrize(("dialect", "setup", "script"), CORPUS, ids=range(len(CORPUS)))
def test_guards_and_indirect_ddl_are_judged_alike(dialect, setup, script):
    judged_alike(dialect, setup, script)


@pytest.mark.parametrize(
    ("dialect", "number"),
    [(dialect, n) for dialect, scripts in canaries.SCRIPTS.items() for n in range(len(scripts))],
)
def test_a_value_that_no_shape_needs_is_written_nowhere(dialect, number):
    source = judged_alike(dialect, canaries.SETUPS[dialect], canaries.SCRIPTS[dialect][number])
    written = f"{source.written[-1]} {source.refused}"
    assert canaries.WORD not in written
    assert canaries.NUMBER not in written


@pytest.mark.parametrize("dialect", canaries.SCRIPTS)
def test_no_text_makes_blanking_fail(dialect):
    random, scripts = Random(SEED), canaries.SCRIPTS[dialect]
    vocabulary = pieces(" ".join(scripts))
    for _ in range(ROUNDS):
        text = mangled(random, random.choice(scripts), vocabulary)
        assert blank(text, Dialect(dialect)).text.count("\n") == text.count("\n"), text


def test_a_script_is_known_again_after_its_routine_is_gone_and_told_from_one_with_other_values():
    source = Source("mysql", blanks=True).send(canaries.SETUPS["mysql"])
    source.send("CALL tenant('acme', 'a')", id="V2").send("DROP PROCEDURE tenant")
    assert not source.send("CALL tenant('acme', 'a')", id="V2").refused
    assert "another script" in source.send("CALL tenant('other', 'a')", id="V2").refused[0]


def test_a_value_that_turns_out_to_be_needed_leaves_the_table_unknown():
    source = Source("mysql", blanks=True).send("CREATE TABLE t (a int)").send("SET @x = 'b'")
    source.send("SET @s = CONCAT('ALTER TABLE t ADD ', @x, ' int'); PREPARE s FROM @s; EXECUTE s")
    assert [finding.rule for finding in source.ledger.verdict("s.db.t").findings] == [
        "shape-unknown"
    ]
