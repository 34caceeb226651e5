"""Mangled scripts end in steps or in an InputError. For a long run, raise DDL_FUZZ_ROUNDS."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from random import Random

import pytest

from gatekeeper.ddl.hints import hints
from gatekeeper.ddl.native import column_default, column_type
from gatekeeper.model.errors import InputError
from gatekeeper.model.events import Observation
from gatekeeper.model.tables import Dialect
from tests.ddl.folding import Folder
from tests.ddl.generated import Generator

ROUNDS = int(os.environ.get("DDL_FUZZ_ROUNDS", "400"))
SEED = os.environ.get("DDL_SEED", "1")
HERE = Path(__file__).parent
NOISE = [*"()[]'\"`;,.$\\@#-=:*\0é\ud800\n", "/*", "*/", "/*!", "$$", "9" * 30, "1e999", "''", "0x"]


def corpus(dialect):
    """Pairs of a setup and a change."""
    name = "mysql" if dialect == "mariadb" else dialect
    parts = re.split(
        r"(?<=\nGO\n)(?!DROP)|\n\n", (HERE / f"scripts/{name}.sql").read_text(encoding="utf-8")
    )
    pairs = [("\n".join(parts[:n]), part) for n, part in enumerate(parts)]
    for line in (HERE.parent / "data/cases/ddl.jsonl").read_text(encoding="utf-8").splitlines():
        case = json.loads(line)
        if Dialect(case["dialect"]) is dialect:
            pairs.append((";".join(case["setup"]), ";".join(case["change"])))
    return pairs


def pieces(text):
    return re.findall(r"\w+\s*|\W\s*", text)


def mangled(random, text, vocabulary):
    parts = pieces(text)
    for _ in range(random.randint(1, 3)):
        start = random.randint(0, len(parts))
        end = start + random.choice([0, 1, 1, 1, 2, 5, 1000])
        options = [[], [random.choice(NOISE)], [random.choice(vocabulary)], parts[start:end] * 2]
        parts[start:end] = random.choice(options)
    return "".join(parts)


@pytest.mark.parametrize("dialect", list(Dialect))
def test_mangled_scripts_never_crash_the_parsers(dialect):
    random = Random(SEED)
    generator = Generator(random, dialect)
    starts = []
    for setup, change in corpus(dialect):
        folder = Folder(dialect)
        folder.run(setup)
        starts.append((folder.records, change))
    vocabulary = sorted({f" {piece} " for _, change in starts for piece in pieces(change)})
    kinds = set()
    for _ in range(ROUNDS):
        records, change = random.choice(starts)
        if generator.chance(0.2):
            change = generator.alter(["a", "b", "id"])
        text = mangled(random, change, vocabulary)
        folder = Folder(dialect)
        folder.records = dict(records)
        with suppress(InputError):
            sent = Observation(source="s", events=folder.run(text))
            assert Observation.model_validate_json(sent.model_dump_json()) == sent, text
            kinds.update(event.kind for event in sent.events)
        hints(text, dialect)
        type_, _ = column_type(dialect, mangled(random, generator.definition(), vocabulary))
        column_default(dialect, mangled(random, generator.definition(), vocabulary), type_)
    assert kinds >= {"sighting", "unfollowed"}
