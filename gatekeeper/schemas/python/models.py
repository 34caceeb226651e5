"""Reads the column set that a pydantic model, dataclass or TypedDict declares."""

import dataclasses
import enum
import types
import typing
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, NotRequired, Required, get_args, get_origin

from pydantic import AliasChoices, AliasGenerator, AliasPath, BaseModel, JsonValue
from pydantic.fields import FieldInfo

from gatekeeper.model.columns import ColumnSet, shape_of
from gatekeeper.model.errors import InputError
from gatekeeper.model.limits import MAX_DEPTH
from gatekeeper.model.type_text import parse_type
from gatekeeper.model.types import (
    UNKNOWN,
    Choice,
    Decimal,
    Field,
    Int,
    List,
    Map,
    Record,
    Sized,
    Type,
)
from gatekeeper.schemas.avro.columns import NULL_DEFAULT, RECURSIVE
from gatekeeper.schemas.python.types import ANY, JSON, LEAVES, union_of

FACETS = ("max_length", "max_digits", "decimal_places", "ge", "gt", "le", "lt", "column_type")
_INTEGERS = [Int(bits, signed) for bits in (8, 16, 32, 64) for signed in (True, False)]


class ColumnType:
    """Says what Python's own types cannot: `Annotated[int, ColumnType("uint32")]`."""

    def __init__(self, text: str) -> None:
        self.column_type = parse_type(text)


def is_model(candidate: object) -> bool:
    if not isinstance(candidate, type):
        return False
    # `typing.is_typeddict` does not know the TypedDict of typing_extensions.
    typed_dict = hasattr(candidate, "__required_keys__")
    return typed_dict or dataclasses.is_dataclass(candidate) or issubclass(candidate, BaseModel)


def from_model(model: object) -> ColumnSet:
    """A null default is kept, as NULL_DEFAULT. Raises InputError."""
    if not isinstance(model, type) or not is_model(model):
        name = getattr(model, "__name__", f"a {type(model).__name__}")
        raise InputError(f"{name} is not a pydantic model, a dataclass or a TypedDict")
    try:
        return shape_of(_record(model, ()).fields)
    except NameError as error:
        raise InputError(f"{model.__name__}: an annotation cannot be resolved: {error}") from error
    except RecursionError:
        raise InputError(f"{model.__name__}: a type alias contains itself") from None


def _record(model: type, within: tuple[type, ...]) -> Record:
    if len(within) > MAX_DEPTH:
        raise InputError(f"{model.__name__} is nested more than {MAX_DEPTH} deep")
    fields, config = [], _config((*within, model))
    for name, info in _declared(model).items():
        try:
            type_, nullable = _holder(info.annotation, info.metadata, (*within, model))
            column = _column_name(name, info, config)
        except TypeError as error:
            raise InputError(f"{model.__name__}.{name}: {error}") from None
        fields.append(Field(column, type_, nullable, _default(info)))
    return Record(tuple(fields))


def _config(models: tuple[type, ...]) -> Mapping[str, Any]:
    """Of the last one. A plain dataclass or TypedDict takes that of the class which holds it."""
    for model in reversed(models):
        if issubclass(model, BaseModel):
            return model.model_config
        if (config := _own_config(model)) is not None:
            return config
    return {}


def _own_config(model: type) -> Mapping[str, Any] | None:
    # A TypedDict's bases are not in its MRO, so it does not inherit the attribute.
    bases = (_own_config(base) for base in getattr(model, "__orig_bases__", ()))
    inherited = next((config for config in bases if config is not None), None)
    return getattr(model, "__pydantic_config__", inherited)


def _column_name(name: str, info: FieldInfo, config: Mapping[str, Any]) -> str:
    """The name under which pydantic would look for the field in a row."""
    alias = info.validation_alias or info.alias
    if (generator := config.get("alias_generator")) and (info.alias_priority or 0) <= 1:
        if not isinstance(generator, AliasGenerator):
            generator = AliasGenerator(generator)
        plain, validated, _ = generator.generate_aliases(name)
        alias = validated or plain
    if alias is None or config.get("validate_by_alias") is False:
        return name
    if isinstance(alias, str):
        return alias
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    paths = (each.path if isinstance(each, AliasPath) else [each] for each in choices)
    names = [str(path[0]) for path in paths if len(path) == 1]
    if name in names or config.get("validate_by_name") or config.get("populate_by_name"):
        return name
    if not names:
        raise TypeError("an AliasPath names no one column; declare a nested class instead")
    return names[0]


def _declared(model: type) -> dict[str, FieldInfo]:
    if issubclass(model, BaseModel):
        model.model_rebuild()  # Resolves forward references, or raises a NameError.
        return model.model_fields
    hints = typing.get_type_hints(model, localns={model.__name__: model}, include_extras=True)
    if dataclasses.is_dataclass(model):
        return {
            field.name: FieldInfo.from_annotated_attribute(
                hints[field.name], field.default if isinstance(field.default, FieldInfo) else field
            )
            for field in dataclasses.fields(model)
        }
    return {
        name: _key(hint, name in vars(model)["__optional_keys__"]) for name, hint in hints.items()
    }


def _key(hint: Any, optional: bool) -> FieldInfo:
    """A key that may be absent is a nullable column whose default is null."""
    # With postponed annotations, `__optional_keys__` does not see these two.
    if get_origin(hint) in (Required, NotRequired):
        hint, optional = get_args(hint)[0], get_origin(hint) is NotRequired
    if optional:
        return FieldInfo.from_annotated_attribute(typing.Optional[hint], None)  # type: ignore[arg-type]  # noqa: UP045
    return FieldInfo.from_annotation(hint)


def _default(info: FieldInfo) -> str | None:
    if info.default_factory is not None:
        return f"{getattr(info.default_factory, '__name__', 'factory')}()"
    match info.default:
        case _ if info.is_required():
            return None
        case None:
            return NULL_DEFAULT
        case enum.Enum(value=value):
            return str(value)
        case bool(value):
            return str(value).lower()
    return str(info.default)


def _holder(hint: Any, metadata: Iterable[Any], within: tuple[type, ...]) -> tuple[Type, bool]:
    """The type, and whether it may be None."""
    found, nullable = [], False
    for branch, notes in _branches(hint, tuple(metadata)):
        facets = dict(_facets(notes))
        nullable |= branch in (None, types.NoneType, Any, object)
        if branch not in (None, types.NoneType):
            found.append(facets.get("column_type") or refined(_type(branch, within), facets))
    return union_of(found), nullable


def _branches(hint: Any, notes: tuple[Any, ...]) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    """Strips unions, aliases and Annotated, keeping the metadata that applies to each branch."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        yield from _branches(arguments[0], (*arguments[1:], *notes))
    elif origin in (typing.Union, types.UnionType):
        for argument in arguments:
            yield from _branches(argument, notes)
    elif origin is Literal:
        texts = tuple(value for value in arguments if isinstance(value, str))
        yield from [(Literal[texts], notes)] if texts else []
        yield from ((type(value), notes) for value in arguments if not isinstance(value, str))
    elif hint is JsonValue:
        yield Any, notes
    elif inner := getattr(hint, "__supertype__", None) or getattr(hint, "__value__", None):
        yield from _branches(inner, notes)
    else:
        yield hint, notes


def _type(hint: Any, within: tuple[type, ...]) -> Type:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin is Literal:
        return Choice("enum", arguments)
    if hint in (Any, object):
        return ANY
    if is_model(hint):
        return RECURSIVE if hint in within else _record(hint, within)
    if not isinstance(origin, type):
        raise TypeError(f"{hint} is not a column's type")
    if issubclass(origin, enum.Enum):
        values = tuple(member.value for member in origin)
        if all(isinstance(value, str) for value in values):
            return Choice("enum", values)
        return union_of(_type(type(value), within) for value in values)
    for base in origin.__mro__:
        if leaf := LEAVES.get(f"{base.__module__}.{base.__name__}"):
            return leaf
    if issubclass(origin, Mapping) and len(arguments) == 2 and arguments[1] is not Any:
        return Map(_holder(arguments[0], (), within)[0], *_holder(arguments[1], (), within))
    if issubclass(origin, Mapping) or (issubclass(origin, Collection) and not arguments):
        return JSON
    if issubclass(origin, Iterable) and arguments and arguments[1:] in ((), (...,)):
        return List(*_holder(arguments[0], (), within))
    raise TypeError(f"{hint} has no column type; give it one with Annotated and ColumnType")


def _facets(notes: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    for note in notes:
        yield from _facets(note.metadata) if isinstance(note, FieldInfo) else ()
        yield from ((f, value) for f in FACETS if (value := getattr(note, f, None)) is not None)


def refined(type_: Type, facets: Mapping[str, Any]) -> Type:
    match type_, facets:
        case Sized(kind), {"max_length": length}:
            return Sized(kind, length)
        case Decimal(), {"max_digits": _} | {"decimal_places": _}:
            return Decimal(facets.get("max_digits", UNKNOWN), facets.get("decimal_places", UNKNOWN))
        case Int(), _:
            least = facets.get("ge", facets["gt"] + 1 if "gt" in facets else None)
            most = facets.get("le", facets["lt"] - 1 if "lt" in facets else None)
            if least is not None and most is not None:
                holding = (t for t in _INTEGERS if t.bounds[0] <= least and most <= t.bounds[1])
                return next(holding, type_)
    return type_
