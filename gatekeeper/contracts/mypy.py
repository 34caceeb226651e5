"""A mypy plugin: `assert_conforms(Producer, Contract)` is a type error unless the pair conforms.

It takes types from mypy and the rest from the classes' source, and runs none of the user's code.
What only running could tell is an error too, and never a pass.
"""

import secrets
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from mypy import nodes, types
from mypy.errorcodes import ErrorCode
from mypy.plugin import FunctionContext, Plugin, ReportConfigContext

from gatekeeper.contracts.static.classes import attributes, keys
from gatekeeper.contracts.static.fields import Declaration
from gatekeeper.contracts.static.scopes import Scope
from gatekeeper.model.columns import shape_of
from gatekeeper.model.errors import InputError
from gatekeeper.model.terms import Match
from gatekeeper.model.types import Choice, Field, List, Map, Record, Type
from gatekeeper.policy.contracts import conform
from gatekeeper.policy.diff import branches
from gatekeeper.schemas.avro.columns import NULL_DEFAULT, RECURSIVE
from gatekeeper.schemas.python.models import refined
from gatekeeper.schemas.python.types import ANY, JSON, LEAVES, union_of

CONTRACT = ErrorCode("contract", "Check that a producer conforms to its contract", "General")

_DECLARATION = "gatekeeper.contracts.contract.assert_conforms"
_BASE_MODEL = "pydantic.main.BaseModel"
_OMITTED = types.TypeOfAny.from_omitted_generics


class ContractPlugin(Plugin):
    def set_modules(self, modules: dict[str, nodes.MypyFile]) -> None:
        super().set_modules(modules)
        self._files = modules

    def get_function_hook(self, fullname: str) -> Callable[[FunctionContext], types.Type] | None:
        return self._check_pair if fullname == _DECLARATION else None

    def report_config_data(self, ctx: ReportConfigContext) -> str | None:
        """Keeps modules that declare a pair out of the cache: to mypy, a new alias is no change."""
        path = Path(ctx.path)
        ours = ctx.id.partition(".")[0] == "gatekeeper"
        declares = not ours and path.is_file() and b"assert_conforms" in path.read_bytes()
        return secrets.token_hex() if declares else None

    def _check_pair(self, context: FunctionContext) -> types.Type:
        if all(context.args[:2]):
            model = _Reader(self._files).model
            try:
                producer, contract = (shape_of(model(each[0]).fields) for each in context.args[:2])
                findings = conform(producer, contract, _match(context))
                problems = [f"Does not conform: {finding.message}" for finding in findings]
            except InputError as error:
                problems = [f"Cannot prove the pair: {error}; check it in a test instead"]
            for problem in problems:
                context.api.fail(problem, context.context, code=CONTRACT)
        return context.default_return_type


def plugin(version: str) -> type[Plugin]:
    return ContractPlugin


def _match(context: FunctionContext) -> Match:
    if not context.arg_types[2]:
        return Match.READABLE
    given = types.get_proper_type(context.arg_types[2][0])
    literal = given.last_known_value if isinstance(given, types.Instance) else given
    try:
        return Match(str(getattr(literal, "value", "")).replace("_", "-"))
    except ValueError:
        raise InputError(f"match must be written out as one of {', '.join(Match)}") from None


class _Reader:
    """Turns mypy's types into ours. Raises InputError."""

    def __init__(self, modules: Mapping[str, nodes.MypyFile]) -> None:
        self._scope = Scope(modules, "builtins")

    def model(self, argument: nodes.Expression) -> Record:
        type_: Type = JSON
        match getattr(argument, "node", None):
            case nodes.TypeInfo(typeddict_type=typed) as info:
                named = types.Instance(info, [])
                type_, _ = self._holder(typed.copy_modified(fallback=named) if typed else named, ())
            case nodes.TypeAlias(target=target):
                type_, _ = self._holder(target, ())
        if not isinstance(type_, Record):
            raise InputError("each side must name a pydantic model, a dataclass or a TypedDict")
        return type_

    def _holder(self, hint: types.Type, within: tuple[object, ...]) -> tuple[Type, bool]:
        """The type, and whether it may be None."""
        options = [types.get_proper_type(each) for each in types.flatten_nested_unions([hint])]
        texts = tuple(text for each in options if (text := _literal_text(each)) is not None)
        found = [
            self._type(each, within)
            for each in options
            if not isinstance(each, types.NoneType) and _literal_text(each) is None
        ]
        nullable = ANY in found or any(isinstance(each, types.NoneType) for each in options)
        return union_of([Choice("enum", texts), *found] if texts else found), nullable

    def _type(self, hint: types.ProperType, within: tuple[object, ...]) -> Type:
        match hint:
            case _ if hint in within:
                return RECURSIVE
            case types.AnyType() | types.Instance(type=nodes.TypeInfo(fullname="builtins.object")):
                return ANY
            case types.LiteralType():
                return self._type(hint.fallback, within)
            case types.TypedDictType():
                return Record(tuple(self._keys(hint, (*within, hint))))
            case types.Instance():
                return self._instance(hint, (*within, hint))
        raise InputError(f"{hint} has no column type")

    def _instance(self, hint: types.Instance, within: tuple[object, ...]) -> Type:
        info = hint.type
        if info.fallback_to_any:
            raise InputError(f"cannot check {info.name}: mypy does not know one of its bases")
        if info.has_base(_BASE_MODEL) or any("dataclass" in base.metadata for base in info.mro):
            return Record(tuple(self._attributes(info, within)))
        if info.is_enum:
            members = (types.get_proper_type(info.names[name].type) for name in info.enum_members)
            values = [getattr(member, "last_known_value", None) for member in members]
            if not values or not all(values):
                raise InputError(f"cannot check {info.name}: its values are not written out")
            return self._holder(types.UnionType(list(filter(None, values))), within)[0]
        for base in info.mro:
            if leaf := LEAVES.get(base.fullname):
                return leaf
        mapping = info.has_base("typing.Mapping")
        if not info.has_base("typing.Iterable") or len(hint.args) != 1 + mapping:
            raise InputError(f"{info.fullname} has no column type")
        last = types.get_proper_type(hint.args[-1])
        if isinstance(last, types.AnyType) and (mapping or last.type_of_any == _OMITTED):
            return JSON
        item = self._holder(last, within)
        return Map(self._holder(hint.args[0], within)[0], *item) if mapping else List(*item)

    def _keys(self, hint: types.TypedDictType, within: tuple[object, ...]) -> Iterator[Field]:
        declared = keys(self._scope, hint.fallback.type)
        for name, item in hint.items.items():
            field = self._field(name, item, declared[name], within)
            required = name in hint.required_keys
            yield field if required else Field(field.name, field.type, True, NULL_DEFAULT)

    def _attributes(self, info: nodes.TypeInfo, within: tuple[object, ...]) -> Iterator[Field]:
        is_model = info.has_base(_BASE_MODEL)
        fields: dict[str, Field] = {}
        for base in reversed(info.mro):
            # A model takes the annotations of any base, and a dataclass only a dataclass's.
            declared = attributes(self._scope, base, private=not is_model)
            for name in declared if is_model or "dataclass" in base.metadata else ():
                if (hint := base.names[name].type) is None:
                    raise InputError(f"cannot check {base.name}.{name}: mypy has no type for it")
                fields[name] = self._field(name, hint, declared[name], within)
        return iter(fields.values())

    def _field(
        self, name: str, hint: types.Type, declared: Declaration, within: tuple[object, ...]
    ) -> Field:
        type_, nullable = self._holder(hint, within)
        type_ = declared.get("column_type") or union_of(
            refined(each, declared) for each in branches(type_)
        )
        alias = declared.get("validation_alias") or declared.get("alias")
        return Field(alias or name, type_, nullable, "..." if declared.get("default") else None)


def _literal_text(hint: types.ProperType) -> str | None:
    return (
        hint.value if isinstance(hint, types.LiteralType) and isinstance(hint.value, str) else None
    )
