"""The shape of JSON documents: the kinds of value that were seen at each path. It only widens.

    {"size": 3, "tags": ["a"]}   and   {"size": 4.5, "by_day": {"2026-01-05": true}}

have the outline

    $  object        $.size    fraction integer    $.tags    absent list
                     $.by_day  absent object       $.tags[]  string
                                                   $.by_day.*  boolean
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from enum import StrEnum
from functools import cached_property
from typing import Annotated, Final, TypeAlias

from pydantic import Field, PlainSerializer, PlainValidator, WithJsonSchema

MAX_STEPS: Final = 12
"""Of a path. What lies deeper is not looked at."""

MAX_PATHS: Final = 500
"""Of an outline. Past that, the object with the most fields is taken for a map."""

MAX_SPARSE: Final = 100
"""An object with more fields than this that come and go is a map: its keys are users' names."""

_MAX_NUMBERED: Final = 20
"""The same for keys such as `user_7`, beside others that are plainly data, such as `user_700`."""

ELEMENT: Final = "[]"
ENTRY: Final = "*"
"""The steps into a list, and into a map. No field has these names, since they are `DATA`."""

NO_LETTER: Final = r"^[\W\d_]*$"
_UNSPELLABLE: Final = re.compile(r"^$|[\[\]\\*\x00-\x1f\ud800-\udfff]")
"""No path can have these keys for steps."""
_STANDARD = r"(?i:(?:sha|aes|iso|rfc)[-_]?\d{3,4}|x509|e164|h26[45]|p999|top[-_]?10+)"
_JOINT = r"(?:[A-Z\d][b-df-hj-np-tv-xz]+(?![a-z])|\d[a-z]|[a-z][A-Z](?![a-z]))"
"""Where the case changes and no word begins. Names such as `KmsKeyId` have a few, too."""

DATA: Final = re.compile(
    rf"{NO_LETTER}|{_UNSPELLABLE.pattern}"
    r"|^(?s:.{65})"  # too long for a name
    rf"|^(?!\D*{_STANDARD}\D*$)(?:\D*\d){{3}}"  # three digits, as in an id but not in `sha256`
    r"|.@|://|^/|^\d+\s"  # an address
    rf"|^(?=[\w-]{{11,}}$)(?:.*?{_JOINT}){{4}}"  # a random id with few digits
    rf"|^[a-z]+_(?=[A-Za-z\d]{{14,}}$)(?:.*?{_JOINT}){{2}}"  # the same after its type, as `cus_`
)
"""Finds the keys that are data, and no field's name."""

_STEP = re.compile(r"\[\]|\.((?:\\\.|[^.\[])+)")


class Kind(StrEnum):
    OBJECT = "object"
    LIST = "list"
    STRING = "string"
    INTEGER = "integer"
    FRACTION = "fraction"
    BOOLEAN = "boolean"
    UNREADABLE = "unreadable"
    """The column's text is not JSON, or is nested too deeply to be parsed."""

    OBJECT_ID = "objectid"
    DATE = "date"
    DECIMAL = "decimal"
    BINARY = "binary"
    TIMESTAMP = "timestamp"
    REGEX = "regex"
    OTHER_BSON = "bson"

    NULL = "null"
    ABSENT = "absent"
    """An object has lacked this field."""
    MAP = "map"
    """This object takes no more fields: any key that is not among them is an entry's."""
    PINNED = "pinned"
    """This field never becomes a map's entry, since a contract or a hold has named it."""


VALUELESS: Final = frozenset({Kind.NULL, Kind.ABSENT, Kind.MAP, Kind.PINNED})
"""These clash with nothing."""

Path: TypeAlias = tuple[str, ...]
Fact: TypeAlias = tuple[Path, str]
"""A path, and a `Kind` that was seen there. A later release may know other kinds."""


def family(kind: str) -> str:
    """JSON has one kind of number. Only a contract tells the whole ones from the rest."""
    return "number" if kind in (Kind.INTEGER, Kind.FRACTION) else kind


def in_words(kind: str) -> str:
    """For a refusal, which may be of a fraction where whole numbers pass."""
    return kind if kind == Kind.FRACTION else family(kind)


def is_field(step: str) -> bool:
    return step not in (ELEMENT, ENTRY)


def path_text(root: str, path: Path) -> str:
    return root + "".join(s if s == ELEMENT else "." + s.replace(".", r"\.") for s in path)


def parse_steps(text: str) -> Path:
    """Of a path's text after its root. Raises ValueError."""
    path = tuple(name.replace(r"\.", ".") or ELEMENT for name in _STEP.findall(text))
    if path_text("", path) != text or len(path) > MAX_STEPS:
        raise ValueError(f"a path is up to {MAX_STEPS} steps, each `.name`, `.*` or `[]`")
    return path


class Outline(frozenset[Fact]):
    @cached_property
    def kinds(self) -> Mapping[Path, set[str]]:
        kinds = defaultdict(set)
        for path, kind in sorted(self):
            kinds[path].add(kind)
        return dict(kinds)

    @cached_property
    def fields(self) -> Mapping[Path, set[str]]:
        """The names in each object that has any."""
        fields = defaultdict(set)
        for path in self.kinds:
            if path and is_field(path[-1]):
                fields[path[:-1]].add(path[-1])
        return dict(fields)

    def families(self, path: Path) -> list[str]:
        return sorted({family(kind) for kind in self.kinds.get(path, set()) - VALUELESS})

    def clashes_with(self, fact: Fact) -> bool:
        path, kind = fact
        usual = self.families(path)
        return bool(usual) and kind not in VALUELESS and family(kind) not in usual

    def step(self, parent: Path, key: str) -> str:
        """Where an object's key leads."""
        if key in self.fields.get(parent, ()):
            return key
        return ENTRY if (parent, Kind.MAP) in self or DATA.search(key) else key

    def placed(self, facts: Iterable[Fact]) -> "Outline":
        """Where the facts of a narrower outline are in this one, which may have more maps."""

        def place(path: Path) -> Path:
            placed: Path = ()
            for step in path:
                placed += (self.step(placed, step) if is_field(step) else step,)
            return placed

        return Outline((place(path), kind) for path, kind in facts)

    def pins(self, paths: Iterable[Path]) -> "Outline":
        """The facts that keep each field on these paths apart from the entries of a map.

        A field that no row has had needs none, unless its first value would go among entries.
        """
        facts: set[Fact] = set()
        for path in {each[: depth + 1] for each in paths for depth in range(len(each))}:
            parent, name = path[:-1], path[-1]
            if not is_field(name) or _UNSPELLABLE.search(name):
                continue
            if path in self.kinds:
                facts.add((path, Kind.PINNED))
            elif (parent, Kind.OBJECT) in self and self.step(parent, name) == ENTRY:
                facts |= {(path, Kind.PINNED), (path, Kind.ABSENT)}
        return Outline(facts)

    def widened(self, news: Iterable[Fact]) -> "Outline":
        """A field that is new to a known object was absent from all the earlier ones."""
        wider = Outline(self.union(news))
        late = (
            (path, Kind.ABSENT)
            for path in wider.kinds.keys() - self.kinds.keys()
            if path and is_field(path[-1]) and (path[:-1], Kind.OBJECT) in self
        )
        wider = Outline(wider.union(late))
        while crowd := wider._crowd():
            wider = wider._as_entries(*crowd)
        return wider

    def _crowd(self) -> tuple[Path, set[str]] | None:
        """An object, and those of its fields that have turned out to be a map's keys."""
        loose = {
            path: {name for name in names if ((*path, name), Kind.PINNED) not in self}
            for path, names in self.fields.items()
        }
        for path, names in loose.items():
            sparse = {name for name in names if ((*path, name), Kind.ABSENT) in self}
            numbered = sum(any(map(str.isdigit, name)) for name in sparse)
            like_entries = (*path, ENTRY) in self.kinds and numbered > _MAX_NUMBERED
            if sparse and ((path, Kind.MAP) in self or len(sparse) > MAX_SPARSE or like_entries):
                return path, sparse
        if len(self.kinds) > MAX_PATHS and any(loose.values()):
            return max(loose.items(), key=lambda item: len(item[1]))
        return None

    def _as_entries(self, parent: Path, names: set[str]) -> "Outline":
        depth, facts = len(parent), {(parent, Kind.MAP.value)}
        for path, kind in self:
            if len(path) > depth and path[:depth] == parent and path[depth] in names:
                path = (*parent, ENTRY, *path[depth + 1 :])
                if is_field(path[-1]):  # What one entry always had, another need not.
                    facts.add((path, Kind.ABSENT))
                elif kind == Kind.ABSENT:
                    continue
            facts.add((path, kind))
        return Outline(facts)


def _read_path(given: object) -> Path:
    return given if isinstance(given, tuple) else parse_steps(str(given).removeprefix("$"))


def _read_outline(given: object) -> Outline:
    if isinstance(given, Mapping):
        return Outline(
            (_read_path(at), k) for at, kinds in given.items() for k in f"{kinds}".split()
        )
    if not isinstance(given, set | frozenset):
        raise ValueError("an outline is an object, from paths to their kinds")
    return given if isinstance(given, Outline) else Outline(given)


def _written(outline: Outline) -> dict[str, str]:
    return {path_text("$", path): " ".join(sorted(of)) for path, of in outline.kinds.items()}


_Path = Annotated[
    Path,
    PlainValidator(_read_path),
    PlainSerializer(lambda path: path_text("$", path)),
    WithJsonSchema({"type": "string", "examples": ["$.lines[].sku"]}),
]
Paths = Annotated[tuple[_Path, ...], Field(exclude_if=lambda paths: not paths)]
Facts = Annotated[
    Outline,
    PlainValidator(_read_outline),
    PlainSerializer(_written),
    WithJsonSchema({"type": "object", "additionalProperties": {"type": "string"}}),
]
"""An outline, or a part of one, as a record has it: `{"$.size": "absent integer"}`."""
