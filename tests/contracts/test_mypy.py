import re
import subprocess
import sys
from pathlib import Path

import pytest

import gatekeeper

ROWS = """
import dataclasses, datetime, enum
from typing import ClassVar, Literal, NotRequired
from typing_extensions import TypedDict
from pydantic import BaseModel, Field

class Stage(enum.Enum):
    NEW = "new"
    SENT = "sent"

@dataclasses.dataclass
class Line:
    sku: str
    sizes: list[int | None] = dataclasses.field(default_factory=list)

class Keyed(BaseModel):
    limit: ClassVar[int] = 5
    key: int = Field(alias="id")

class Order(Keyed):
    stage: Stage
    at: datetime.datetime
    lines: list[Line]
    parent: "Order | None" = None

class Good(TypedDict):
    id: int
    stage: Literal["new", "sent", "lost"]
    note: NotRequired[str]

class BadLine(TypedDict):
    sku: int
    sizes: list[int]

class Bad(BaseModel):
    stage: Literal["new"]
    lines: list[BadLine]
    total: float = Field(gt=0)
    tax: float = Field(default=0)
"""
PAIRS = [
    ("Order, Good", []),
    ("Order, Order, 'ordered'", []),
    ("Order, Bad", ["stage", "lines[].sku", "lines[].sizes[]", "total"]),
    ("Order, Good, match=Match.FORWARD", ["stage", "at", "lines", "parent"]),
    ("Order, Bad, 'any'", []),
]
IMPORTS = """from gatekeeper import assert_conforms
from gatekeeper.model.terms import Match
from pair_rows import Bad, Good, Order
"""


def mypy(directory, source):
    (directory / "pairs.py").write_text(IMPORTS + source)
    command = [sys.executable, "-m", "mypy", "pairs.py"]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("typed")
    (directory / "pair_rows.py").write_text(ROWS)
    (directory / "mypy.ini").write_text(
        "[mypy]\nplugins = pydantic.mypy, gatekeeper.contracts.mypy\n"
        f"mypy_path = {Path(gatekeeper.__file__).parents[1]}\nfollow_imports = silent\n"
        # The rest of the package is no part of this, and would take far longer to check.
        "[mypy-gatekeeper.gate.*,gatekeeper.config.*,gatekeeper.databases.*,gatekeeper.cdc.*,"
        "gatekeeper.contracts.frames,pyspark.*]\nfollow_imports = skip\n"
    )
    return directory


def test_mypy_names_the_paths_that_the_call_would_name_also_from_its_cache(project):
    source = "".join(f"assert_conforms({arguments})\n" for arguments, _ in PAIRS)
    expected = [(str(n), path) for n, (_, paths) in enumerate(PAIRS, 4) for path in paths]
    for edit in ("", "# Only this file is read again.\n"):
        output = mypy(project, source + edit)
        named = re.findall(r"py:(\d+): error: Does not conform: (\S+):", output)
        assert sorted(named) == sorted(expected), output
        assert f"Found {len(expected)} errors" in output

    names = {}
    exec(ROWS + IMPORTS.partition("from pair_rows")[0], names)
    for arguments, paths in PAIRS:
        result = eval(f"conform({arguments})", names | {"conform": gatekeeper.conform})
        assert [finding.column for finding in result.findings] == paths


def test_a_pair_that_cannot_be_read_does_not_pass(project):
    output = mypy(project, "assert_conforms(int, Good)\nassert_conforms(Order, Good, input())\n")
    assert output.count("error: Cannot prove the pair") == 2


HEADER = """
from typing import Annotated, Any, NewType, Optional
import pydantic
from annotated_types import MaxLen
from pydantic import *
import dataclasses, datetime, decimal, enum, typing
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict
from gatekeeper import ColumnType
from missing import Base as UnknownBase, Unknown  # type: ignore

class Source(BaseModel):
    order_id: int
    note: str
    at: NaiveDatetime

class Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)

@with_config(ConfigDict(alias_generator=to_camel))
class CamelKeys(TypedDict): ...

class Auto(enum.Enum):
    A = enum.auto()

def renamed() -> Any:
    return Field(alias="orderId")

def same(cls):
    return cls

NAME, LIMIT = "orderId", 5
ZERO = 0
CAMEL = ConfigDict(alias_generator=to_camel)
FROZEN = ConfigDict(frozen=True)
SHARED = Field(default=0, alias="note")
Renamed = Annotated[int, Field(alias="orderId")]
Short = NewType("Short", Annotated[str, MaxLen(5)])
Made = create_model("Made", x=(int, ...))
"""
MODEL = "class C(BaseModel): "
UNSEEN = [
    MODEL + "model_config = ConfigDict(alias_generator=to_camel); order_id: int",
    MODEL + "model_config = {'alias_generator': to_camel}; order_id: int",
    MODEL + "model_config = CAMEL; order_id: int",
    MODEL + "model_config = ConfigDict(**CAMEL); order_id: int",
    MODEL + "model_config = FROZEN | CAMEL; order_id: int",
    MODEL + "\n  order_id: int\n  class Config: alias_generator = to_camel",
    "class C(BaseModel, alias_generator=to_camel): order_id: int",
    "class C(Camel): order_id: int",
    "class C(CamelKeys): order_id: int",
    "@pydantic.dataclasses.dataclass(config=CAMEL)\nclass C: order_id: int",
    "@dataclasses.dataclass\nclass C: order_id: int; __pydantic_config__ = CAMEL",
    "@dataclasses.dataclass\nclass C: order_id: int = dataclasses.field(metadata={'alias': 'a'})",
    MODEL + "order_id: int = Field(alias=NAME)",
    MODEL + "order_id: int = Field(validation_alias=AliasChoices('a', 'b'))",
    MODEL + "order_id: int = Field(**{'alias': 'a'})",
    MODEL + "order_id: int = renamed()",
    MODEL + "order_id: int = typing.cast(int, Field(alias='a'))",
    MODEL + "order_id: Annotated[int, renamed()]",
    MODEL + "order_id: Annotated[int, Field(alias=NAME)]",
    MODEL + "note: str = Field(max_length=LIMIT)",
    MODEL + "note: Auto",
    MODEL + "note: Made",
    MODEL + "\n  if ZERO == 0:\n    extra: int",
    "C = create_model('C', extra=(int, ...))",
    "class C(Made): order_id: int",
]
"""Each breaks the contract when it runs."""
UNKNOWABLE = [
    MODEL + "note: Unknown",
    MODEL + "note: list[Short] = []",
    MODEL + "note: constr(max_length=5)",
    "class C(BaseModel, UnknownBase): note: str",
    "@same\nclass C(BaseModel): note: str",
]
SEEN = {
    MODEL + "order_id: Annotated[int, Field(alias='orderId')]": ["orderId"],
    MODEL + "order_id: 'Renamed'": ["orderId"],
    MODEL + "id: Annotated[int, Field(validation_alias='order_id')]": [],
    MODEL + "order_id: int = Field(alias='order_id', validation_alias='a')": ["a"],
    MODEL + "order_id: int = SHARED": ["note"],
    MODEL + "order_id: int = Field(ge=0, le=255)": ["order_id"],
    MODEL + "order_id: Annotated[int, ColumnType('int32')]": ["order_id"],
    MODEL + "order_id: PositiveInt; note: StrictStr; _cache: Made": [],
    MODEL + "note: Optional[Short]": ["note"],
    MODEL + "at: AwareDatetime": ["at"],
    MODEL + "model_config = FROZEN; a: int = ZERO; b: decimal.Decimal = decimal.Decimal(0)": [],
    MODEL + "a: Annotated[int, Field(default=1)]; b: int = Field(...)": ["b"],
    MODEL + "\n  class In(BaseModel): a: int\n  note: In": ["note"],
    "class B(TypedDict): order_id: Renamed\nclass C(B): note: Any": ["orderId"],
    "C = TypedDict('C', {'note': Short})": ["note"],
    "class B: a: int\n@dataclasses.dataclass\nclass C(B): _b: int": ["_b"],
}


def errors(project, cases):
    """What mypy says of each case, as a contract on Source that lies in a module of its own."""
    (project / "pair_header.py").write_text(HEADER)
    for i, case in enumerate(cases):
        (project / f"case{i}.py").write_text(f"from pair_header import *\n{case}\n")
    calls = (
        f"import case{i}; assert_conforms(case{i}.Source, case{i}.C)\n" for i in range(len(cases))
    )
    output = mypy(project, "".join(calls))
    return [re.findall(rf"pairs.py:{i + 4}: error: (.*)", output) for i in range(len(cases))]


def when_run(case):
    names = {"__name__": __name__}
    exec(re.sub("from missing.*", "", HEADER) + case, names)
    return [finding.column for finding in gatekeeper.conform(names["Source"], names["C"]).findings]


@pytest.mark.filterwarnings("ignore::pydantic.PydanticDeprecatedSince20")
def test_mypy_agrees_with_the_call_or_says_that_it_cannot_check(project):
    cases = [*UNSEEN, *UNKNOWABLE, *SEEN]
    said = dict(zip(cases, errors(project, cases), strict=True))
    for case in UNSEEN + UNKNOWABLE:
        assert [error[:21] for error in said[case]] == ["Cannot prove the pair"], case
    assert [case for case in UNSEEN if not when_run(case)] == []
    for case, paths in SEEN.items():
        named = [error.removeprefix("Does not conform: ").partition(":")[0] for error in said[case]]
        assert named == paths, (case, said[case])
        assert when_run(case.replace("'Renamed'", "Renamed")) == paths, case


def test_an_edit_that_changes_no_type_is_not_hidden_by_the_cache(project):
    for alias, count in ("order_id", 0), ("other", 1):
        (found,) = errors(project, [MODEL + f"order_id: Annotated[int, Field(alias='{alias}')]"])
        assert len(found) == count


def test_classes_inside_a_function_are_read_too(project):
    source = """import dataclasses
def test() -> None:
    @dataclasses.dataclass
    class Line:
        sku: int
    @dataclasses.dataclass
    class Lines:
        lines: list[Line]
    assert_conforms(Order, Lines)
"""
    assert "error: Does not conform: lines[].sku" in mypy(project, source)
