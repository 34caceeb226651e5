"""Reads from a field's source what mypy's types leave out: its alias, default and constraints.

Only the forms that are known here are let through. Any other might rename or narrow the field when
it runs, so it raises Unseen.
"""

import ast
from typing import Any, TypeAlias

from mypy import nodes

from gatekeeper.contracts.static.scopes import Scope, Unseen
from gatekeeper.schemas.python.models import FACETS, ColumnType
from gatekeeper.schemas.python.types import LEAVES

Declaration: TypeAlias = dict[str, Any]
"""By the keywords of pydantic's `Field`. `default` is true or absent."""

_LITERAL_KEYWORDS = ("alias", "validation_alias", *FACETS)
_FIELDS = ("pydantic.fields.Field", "dataclasses.field")
_POSITIONAL_KEYWORDS = {
    "pydantic.fields.Field": ["default"],
    "annotated_types.Len": ["min_length", "max_length"],
    "annotated_types.MaxLen": ["max_length"],
    **{f"annotated_types.{bound.title()}": [bound] for bound in ("ge", "gt", "le", "lt")},
}
_COLUMN_TYPE = f"{ColumnType.__module__}.{ColumnType.__name__}"
_NOT_FIELDS = ("typing.ClassVar", "dataclasses.InitVar", "dataclasses.KW_ONLY")


def is_field(scope: Scope, annotation: ast.expr) -> bool:
    head = _unquoted(annotation)
    head = head.value if isinstance(head, ast.Subscript) else head
    named = isinstance(head, ast.Name | ast.Attribute)
    return not named or scope.symbol(head).fullname not in _NOT_FIELDS


def declaration(scope: Scope, annotation: ast.expr, value: ast.expr | None) -> Declaration:
    return _merged([_annotation(scope, annotation), _assigned(scope, value) if value else {}])


def literal(expression: ast.expr | None, what: str) -> Any:
    try:
        return ast.literal_eval(expression or "None")
    except (ValueError, TypeError):
        raise Unseen(f"{what} is not a literal") from None


def _merged(declarations: list[Declaration]) -> Declaration:
    """Which of two aliases wins depends on the kind of class, and on pydantic's version."""
    if sum(bool(each.keys() & {"alias", "validation_alias"}) for each in declarations) > 1:
        raise Unseen("it is given an alias twice")
    return {keyword: value for each in declarations for keyword, value in each.items()}


def _unquoted(annotation: ast.expr) -> ast.expr:
    match annotation:
        case ast.Constant(str(text)):
            try:
                return ast.parse(f"({text})", mode="eval").body
            except SyntaxError:
                raise Unseen("its annotation is not a type") from None
    return annotation


def _annotation(scope: Scope, annotation: ast.expr) -> Declaration:
    match annotation := _unquoted(annotation):
        case ast.Constant():
            return {}
        case ast.BinOp(left, ast.BitOr(), right):
            return _union(scope, [left, right])
        case ast.Subscript(head, inside):
            return _generic(scope, head, inside.elts if isinstance(inside, ast.Tuple) else [inside])
        case ast.Call(new, [_, hint]) if scope.symbol(new).is_typing("NewType", "TypeAliasType"):
            return _annotation(scope, hint)
    symbol = scope.symbol(annotation)
    if symbol.is_typing("Final"):
        raise Unseen("pydantic may take a Final for a class variable")
    from_pydantic = symbol.fullname.startswith("pydantic.")
    # mypy is told that `AwareDatetime` is a plain datetime.
    if from_pydantic and symbol.fullname in LEAVES:
        return {"column_type": LEAVES[symbol.fullname]}
    is_class = isinstance(symbol.node, nodes.TypeInfo) and not symbol.node.is_newtype
    if is_class or (symbol.is_known and not from_pydantic):
        return {}
    return _annotation(*scope.value(symbol))


def _generic(scope: Scope, head: ast.expr, arguments: list[ast.expr]) -> Declaration:
    symbol = scope.symbol(head)
    if symbol.is_typing("Literal"):
        return {}
    if symbol.is_typing("Annotated"):
        hint, *notes = arguments
        return _merged([_annotation(scope, hint), *(_note(scope, note) for note in notes)])
    if symbol.is_typing("Union", "Optional"):
        return _union(scope, arguments)
    if symbol.is_typing("Required", "NotRequired", "ReadOnly"):
        return _annotation(scope, arguments[0])
    if any(_annotation(scope, each) for each in arguments):
        raise Unseen(f"what its {ast.unparse(head)} holds is constrained")
    return _annotation(scope, head)


def _union(scope: Scope, options: list[ast.expr]) -> Declaration:
    said = [_annotation(scope, each) for each in options if ast.unparse(each) != "None"]
    if any(said) and (said[1:] or said[0].keys() - set(FACETS)):
        raise Unseen("one branch of its union has an alias, a default or a constraint")
    return _merged(said)


def _note(scope: Scope, note: ast.expr) -> Declaration:
    """One item of Annotated's metadata."""
    match note:
        case ast.Constant():
            return {}
        case ast.Call(function, [text]) if scope.symbol(function).fullname == _COLUMN_TYPE:
            try:
                return vars(ColumnType(literal(text, "its ColumnType")))
            except ValueError as error:
                raise Unseen(str(error)) from None
        case ast.Call(function) if scope.symbol(function).is_known:
            return _arguments(scope, note)
        case ast.Name() | ast.Attribute():
            symbol = scope.symbol(note)
            if symbol.is_known and not isinstance(symbol.node, nodes.Var):
                return {}
            return _note(*scope.value(symbol))
    raise Unseen(f"{ast.unparse(note)} must be run to know what it says")


def _assigned(scope: Scope, value: ast.expr) -> Declaration:
    """It is the default, unless it turns out to be a `Field`."""
    match value:
        case ast.Constant(constant) if constant is ...:
            return {}
        case ast.Call(function) if scope.symbol(function).fullname in _FIELDS:
            return _arguments(scope, value)
        case ast.Call(function) if not _makes_a_value(scope, function):
            raise Unseen(f"{ast.unparse(function)}() may give it an alias")
        case ast.Name() | ast.Attribute():
            symbol = scope.symbol(value)
            is_variable = isinstance(symbol.node, nodes.Var) and not symbol.is_known
            if is_variable and not _is_enum_member(symbol.node):
                return _assigned(*scope.value(symbol))
        case ast.IfExp() | ast.BoolOp() | ast.Subscript() | ast.NamedExpr():
            raise Unseen(f"{ast.unparse(value)} may give it an alias")
    return {"default": True}


def _is_enum_member(node: nodes.SymbolNode) -> bool:
    return isinstance(node, nodes.Var) and bool(node.info) and node.info.is_enum


def _makes_a_value(scope: Scope, function: ast.expr) -> bool:
    symbol = scope.symbol(function)
    if isinstance(symbol.node, nodes.TypeInfo):
        return not symbol.node.has_base("pydantic.fields.FieldInfo")
    return symbol.fullname.partition(".")[0] in ("datetime", "uuid", "time")


def _arguments(scope: Scope, call: ast.Call) -> Declaration:
    names = _POSITIONAL_KEYWORDS.get(scope.symbol(call.func).fullname, ())
    given: dict[str | None, ast.expr] = dict(zip(names, call.args, strict=False))
    given |= {keyword.arg: keyword.value for keyword in call.keywords}
    if None in given or any(isinstance(each, ast.Starred) for each in call.args):
        raise Unseen(f"the arguments of {ast.unparse(call.func)} are not written out")
    # pydantic takes the metadata of a dataclass's field for the keywords of its own.
    if set(literal(given.get("metadata"), "its metadata") or ()) & set(_LITERAL_KEYWORDS):
        raise Unseen("its metadata has an alias or a constraint")
    said = {name: literal(given.get(name), f"its {name}") for name in _LITERAL_KEYWORDS}
    default = given.get("default") or given.get("default_factory")
    said["default"] = True if default and ast.unparse(default) != "..." else None
    return {keyword: value for keyword, value in said.items() if value is not None}
