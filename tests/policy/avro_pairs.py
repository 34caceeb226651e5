"""Generates Avro schemas, each with a mutation of itself.

Names come from small pools, so that aliases, references and recursion often meet.
"""

import copy
import json
import random

PRIMITIVES = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"]
NAMES = ["A", "B", "C", "D", "E", "F"]
NAMESPACES = ["", "x", "y"]
FIELDS = ["a", "b", "c", "d", "A"]
SYMBOLS = ["P", "Q", "R", "S"]
LOGICAL = [
    {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
    {"type": "long", "logicalType": "timestamp-millis"},
    {"type": "long", "logicalType": "timestamp-micros"},
    {"type": "int", "logicalType": "date"},
    {"type": "string", "logicalType": "uuid"},
]


def pairs(seed):
    """Endless JSON texts. Some are not valid schemas, and both checkers must say so."""
    draw = random.Random(seed)
    while True:
        names = []
        old = _record(draw, names, 3) if draw.random() < 0.8 else _type(draw, names, 3)
        new = {"type": copy.deepcopy(old)}
        for _ in range(draw.randint(1, 3)):
            _mutate(draw, new, names)
        yield json.dumps(old), json.dumps(new["type"])


def _type(draw, names, depth):
    def inner():
        return _type(draw, names, depth - 1)

    def union():
        branches = [inner() for _ in range(draw.randint(0, 3))]
        flat = [each for each in branches if not isinstance(each, list)]
        return flat + ["null"] * ("null" not in flat and draw.random() < 0.6)

    leaves = [
        lambda: draw.choice(PRIMITIVES),
        lambda: draw.choice(PRIMITIVES),
        lambda: dict(draw.choice(LOGICAL)),
        lambda: draw.choice(names or PRIMITIVES),
        lambda: _named(draw, names, "fixed") | {"size": draw.choice([4, 8])},
        lambda: _named(draw, names, "enum") | _symbols(draw),
    ]
    trees = [
        union,
        union,
        lambda: _record(draw, names, depth - 1),
        lambda: _record(draw, names, depth - 1),
        lambda: {"type": "array", "items": inner()},
        lambda: {"type": "map", "values": inner()},
    ]
    return draw.choice(leaves + trees * (depth > 0))()


def _named(draw, names, kind):
    free = [(s, n) for s in NAMESPACES for n in NAMES if f"{s}.{n}".lstrip(".") not in names]
    namespace, name = draw.choice(free or [("z", "Z")])
    names.append(f"{namespace}.{name}".lstrip("."))
    if namespace and draw.random() < 0.3:
        return {"type": kind, "name": names[-1]}
    return {"type": kind, "name": name, "namespace": namespace}


def _symbols(draw):
    symbols = draw.sample(SYMBOLS, draw.randint(1, 4))
    return {"symbols": symbols} | ({"default": symbols[0]} if draw.random() < 0.3 else {})


def _record(draw, names, depth):
    record = _named(draw, names, "record")
    chosen = draw.sample(FIELDS, draw.randint(0, 4))
    return record | {"fields": [_field(draw, names, name, depth) for name in chosen]}


def _field(draw, names, name, depth):
    field = {"name": name, "type": _type(draw, names, depth)}
    if draw.random() < 0.3:
        field["default"] = None
    if draw.random() < 0.08:
        field["aliases"] = draw.sample(FIELDS, draw.randint(1, 2))
    return field


def _slots(holder, key):
    """Every place that holds a type."""
    yield holder, key
    node = holder[key]
    if isinstance(node, list):
        for index in range(len(node)):
            yield from _slots(node, index)
    elif isinstance(node, dict):
        for field in node.get("fields", ()):
            yield from _slots(field, "type")
        for inner in {"items", "values"} & node.keys():
            yield from _slots(node, inner)


def _mutate(draw, root, names):
    holder, key = draw.choice(list(_slots(root, "type")))
    node = holder[key]
    if isinstance(node, dict) and "name" in node and draw.random() < 0.85:
        _mutate_named(draw, node, names)
    elif isinstance(node, list) and node and draw.random() < 0.7:
        draw.shuffle(node)
        node.pop() if draw.random() < 0.5 else node.append(_type(draw, names, 0))
    elif draw.random() < 0.3 and not isinstance(holder, list):
        holder[key] = ["null", node]
    else:
        holder[key] = draw.choice(PRIMITIVES) if draw.random() < 0.6 else _type(draw, names, 1)


def _mutate_named(draw, node, names):
    fields, roll = node.get("fields"), draw.random()
    if roll < 0.25:
        old = node["name"]
        node["name"] = draw.choice(NAMES)
        node["aliases"] = draw.sample([old, old, f".{old}", f"x.{old}", *names], draw.randint(0, 2))
    elif roll < 0.35:
        node["namespace"] = draw.choice(NAMESPACES)
    elif node["type"] == "fixed":
        node["size"] = draw.choice([4, 8])
    elif node["type"] == "enum":
        node.pop("default", None)
        node.update(_symbols(draw))
    elif not fields or roll < 0.6:
        fields.append(_field(draw, names, draw.choice([*FIELDS, "e", "f", "g"]), 1))
    elif roll < 0.8:
        fields.pop(draw.randrange(len(fields)))
    else:
        field = draw.choice(fields)
        field["aliases"] = [field["name"]] * (draw.random() < 0.7)
        field["name"] = draw.choice(["e", "f"])
