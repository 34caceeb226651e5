from __future__ import annotations

import dataclasses
import datetime as dt
import enum
import uuid
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal, NewType, NotRequired

import pytest
from pydantic import (
    AliasChoices,
    AliasPath,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    StrictInt,
    TypeAdapter,
    create_model,
    with_config,
)
from pydantic.alias_generators import to_camel
from pydantic.dataclasses import dataclass
from typing_extensions import TypedDict

from gatekeeper.model.errors import InputError
from gatekeeper.schemas.python.models import ColumnType, from_model
from tests.policy.shapes import shape


class Stage(enum.Enum):
    NEW = "new"
    SENT = "sent"


class Line(TypedDict):
    sku: str


class AsModel(BaseModel):
    limit: ClassVar[int] = 5
    id: int
    total: Decimal = Field(max_digits=10, decimal_places=2)
    lines: list[Line]
    note: Annotated[str, Field(max_length=40)] | None = None


@dataclasses.dataclass
class AsDataclass:
    id: int
    total: Annotated[Decimal, Field(max_digits=10, decimal_places=2)]
    lines: tuple[Line, ...]
    note: Annotated[str | None, Field(max_length=40)] = None


class AsTypedDict(TypedDict):
    id: int
    total: Annotated[Decimal, ColumnType("decimal(10,2)")]
    lines: list[Line]
    note: NotRequired[Annotated[str, Field(max_length=40)]]


@dataclasses.dataclass
class Tree:
    children: list[Tree] = dataclasses.field(default_factory=list)


@pytest.mark.parametrize("model", [AsModel, AsDataclass, AsTypedDict])
def test_the_three_kinds_of_class_declare_the_same_columns(model):
    assert from_model(model) == shape(
        id="int64",
        total="decimal(10,2)",
        lines="list<record<sku:string>>",
        note="string(40)? = NULL",
    )


@pytest.mark.parametrize(
    ("hint", "text"),
    [
        (bool, "boolean"),
        (StrictInt, "int64"),
        (NewType("Id", uuid.UUID), "uuid"),
        (Annotated[int, Field(ge=0, lt=256)], "uint8"),
        (Annotated[int, ColumnType("uint64")] | None, "uint64?"),
        (dt.date, "date"),
        (AwareDatetime, "timestamptz(6)"),
        (dt.datetime, "union<timestamptz(6),timestamp(6)>"),
        (Stage, "enum('new','sent')"),
        (Literal["a", "b", None], "enum('a','b')?"),
        (dict[str, float | None], "map<string,float64?>"),
        (dict[str, Any], "json"),
        (int | str, "union<int64,string>"),
    ],
)
def test_python_types_have_canonical_ones(hint, text):
    assert from_model(create_model("Row", c=(hint, ...))) == shape(c=text)


def test_an_alias_is_the_columns_name():
    model = create_model("Row", order_id=(Stage, Field(Stage.NEW, alias="Order Id")))
    assert from_model(model) == shape(**{"Order Id": "enum('new','sent') = new"})


CAMEL = ConfigDict(alias_generator=to_camel)


def plain_class():
    return dataclasses.make_dataclass(
        "Row", [("order_id", int), ("kept_as", int, Field(alias="k"))]
    )


def aliased(alias, **config):
    return create_model("Row", __config__=config, order_id=(int, Field(validation_alias=alias)))


@pytest.mark.parametrize(
    "model",
    [
        create_model("Row", __config__=CAMEL, order_id=int),
        create_model("Row", __config__=CAMEL, the_line=plain_class()),
        dataclass(plain_class(), config=CAMEL),
        with_config(CAMEL)(TypedDict("Row", {"order_id": int})),
        aliased(AliasChoices(AliasPath("a", 0), "b")),
        aliased(AliasPath("a")),
        aliased(AliasPath("a", 0), validate_by_name=True),
        aliased("a", validate_by_alias=False),
    ],
)
def test_pydantic_reads_a_row_that_has_the_columns_names(model):
    def row(fields):
        return {f.name: row(f.type.fields) if hasattr(f.type, "fields") else 1 for f in fields}

    assert TypeAdapter(model).validate_python(row(from_model(model).columns))


def test_a_class_may_contain_itself():
    assert from_model(Tree) == shape(children="list<opaque('enclosing record')> = list()")


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (aliased(AliasPath("a", 0)), "Row.order_id: an AliasPath names no one column"),
        (int, "int is not a pydantic model"),
        (dataclasses.make_dataclass("Row", [("z", complex)]), "Row.z: .* has no column type"),
        (dataclasses.make_dataclass("Row", [("z", "Missing")]), "cannot be resolved"),
        (create_model("Row", z=("Missing", ...)), "cannot be resolved"),
    ],
)
def test_what_declares_no_columns_is_refused(model, cause):
    with pytest.raises(InputError, match=cause):
        from_model(model)
