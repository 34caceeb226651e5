"""Documents drawn from a random schema. The generator knows which of them break it."""

import json
import random

import pytest
from pydantic_core import ValidationError

from gatekeeper.inside.documents import facts_of
from gatekeeper.inside.matcher import matcher
from gatekeeper.model.outlines import Kind, Outline
from tests.inside.stream import Stream

LEAVES = {
    "string": lambda draw: draw.choice(["", "3", "null", "é"]),
    "number": lambda draw: draw.choice([0, -7, 2.5, 3.0, 10**30, {"$numberLong": "4"}]),
    "boolean": lambda draw: draw.random() < 0.5,
    "date": lambda draw: {"$date": "2026-01-05T00:00:00Z"},
}


def any_schema(draw, depth=0):
    """A leaf's name, or `("record", {name: schema})`, `("list", schema)` or `("map", schema)`."""
    match draw.choice(["leaf", "leaf", "record", "list", "map"]) if depth else "record":
        case "record" if depth < 3:
            names = draw.sample(["a", "b", "line2", "x.y", "größe", "$ref", "f g"], 4)
            return "record", {name: any_schema(draw, depth + 1) for name in names}
        case "list" | "map" as kind if depth < 3:
            return kind, any_schema(draw, depth + 1)
    return draw.choice(sorted(LEAVES))


def drawn(schema, draw):
    if draw.random() < 0.1:
        return None
    match schema:
        case "record", fields:
            return {name: drawn(of, draw) for name, of in fields.items() if draw.random() < 0.7}
        case "list", of:
            return [drawn(of, draw) for _ in range(draw.randrange(3))]
        case "map", of:
            return {str(draw.randrange(10**9)): drawn(of, draw) for _ in range(draw.randrange(3))}
    return LEAVES[schema](draw)


def at_one_leaf(schema, draw, path="attrs"):
    """A leaf's path and kind, and what makes a document with a given value there."""
    match schema:
        case "record", fields:
            name = draw.choice(sorted(fields))
            *leaf, make = at_one_leaf(fields[name], draw, f"{path}." + name.replace(".", "\\."))
            return *leaf, lambda value: {name: make(value)}
        case "list", of:
            *leaf, make = at_one_leaf(of, draw, f"{path}[]")
            return *leaf, lambda value: [make(value)]
        case "map", of:
            *leaf, make = at_one_leaf(of, draw, f"{path}.*")
            return *leaf, lambda value: {"123": make(value)}
    return path, schema, lambda value: value


@pytest.mark.parametrize("seed", range(25))
def test_no_shuffle_pauses_and_one_other_kind_holds_at_its_row(seed):
    draw = random.Random(seed)
    schema = any_schema(draw)
    path, kind, make = at_one_leaf(schema, draw)
    documents = [make(LEAVES[kind](draw)), *(drawn(schema, draw) for _ in range(40))]
    draw.shuffle(documents)
    stream = Stream({"learning_rows": draw.choice([1, 5, 30]), "absent_rows": 3})
    for document in documents:
        stream.write(document, scanned=draw.random() < 0.8)
        if draw.random() < 0.1:
            stream.restart_scanner()
    assert stream.stop_of() is None
    assert not any(entry.paused for entry in stream.story.history)

    other = draw.choice(sorted(LEAVES.keys() - {kind}))
    stream.write(make(LEAVES[other](draw)), *documents[:3], scanned=draw.random() < 0.5)
    assert (stream.stop_of(), stream.findings) == (41, [("type-changed", path, None)])


@pytest.mark.parametrize("seed", range(40))
def test_the_short_cut_passes_what_is_usual_and_nothing_new(seed):
    draw = random.Random(seed)
    own, outline = any_schema(draw), Outline()
    usual = [drawn(own, draw) for _ in range(20)]
    for document in usual:
        outline = outline.widened(facts_of(document, outline))
    outline = outline.widened([((), Kind.MAP)] if seed % 2 else ())
    refusable = sorted(fact for fact in outline if fact[1] in ("string", "boolean", "list"))
    refused = Outline(draw.sample(refusable, min(len(refusable), seed % 3)))
    validator = matcher(outline, refused, ())

    def passes(document):
        try:
            validator.validate_json(json.dumps(document))
        except ValidationError:
            return False
        return True

    for document in (each for each in usual if "3.0" not in json.dumps(each)):
        if not refused.isdisjoint(facts_of(document, outline)):
            assert not passes(document), document
        elif ((), Kind.MAP) not in outline:  # A map's `$ref` could be taken for a BSON value.
            assert passes(document), document
    for document in (drawn(of, draw) for of in (own, any_schema(draw)) for _ in range(60)):
        # A whole number is as good as a fraction to every reader.
        news = {kind for _, kind in facts_of(document, outline) - outline} - {Kind.ABSENT}
        assert not (passes(document) and news - {Kind.INTEGER}), document
