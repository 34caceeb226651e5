"""Lists a class's fields from its source, if nothing about the class could rename them."""

import ast
import contextlib
from collections.abc import Iterator

from mypy import nodes

from gatekeeper.contracts.static.fields import Declaration, declaration, is_field, literal
from gatekeeper.contracts.static.scopes import Scope, Symbol, Unseen
from gatekeeper.model.errors import InputError

_CONFIGS = ("model_config", "__pydantic_config__")
_RENAMING = ("alias_generator", "validate_by_alias", "metaclass")
_HOOKS = ("__init_subclass__", "__pydantic_init_subclass__")


def attributes(scope: Scope, info: nodes.TypeInfo, *, private: bool) -> dict[str, Declaration]:
    """Those that one class in the MRO of a model or dataclass declares. Raises InputError."""
    if Symbol(info.fullname, info).is_known and info.name != "RootModel":
        return {}
    with _blaming(info.name):
        return _fields(*_class(scope, info), private)


def keys(scope: Scope, info: nodes.TypeInfo) -> dict[str, Declaration]:
    """A TypedDict's, with those of its bases, which mypy does not keep. Raises InputError."""
    with _blaming(info.name):
        scope, definition = _class(scope, info)
        declared: dict[str, Declaration] = {}
        for base in definition.bases:
            symbol = scope.symbol(base.value if isinstance(base, ast.Subscript) else base)
            if isinstance(symbol.node, nodes.TypeInfo) and symbol.node.typeddict_type:
                declared |= keys(scope, symbol.node)
            elif not symbol.is_known:
                raise Unseen(f"its base {ast.unparse(base)} is not a TypedDict's own name")
        return declared | _fields(scope, definition, private=True)


@contextlib.contextmanager
def _blaming(where: str) -> Iterator[None]:
    try:
        yield
    except Unseen as unseen:
        raise InputError(f"cannot check {where}: {unseen}") from None
    except RecursionError:
        raise InputError(f"cannot check {where}: an alias contains itself") from None


def _class(scope: Scope, info: nodes.TypeInfo) -> tuple[Scope, ast.ClassDef]:
    scope, statement = scope.definition(info)
    match statement:
        case ast.ClassDef():
            return scope, statement
        case ast.Assign(value=ast.Call(args=[_, ast.Dict(names, hints)])) if info.typeddict_type:
            targets = (ast.Name(literal(name, "a key")) for name in names)
            body = [ast.AnnAssign(t, h, None, 1) for t, h in zip(targets, hints, strict=True)]
            return scope, ast.ClassDef(info.name, [], [], list(body), [])
    raise Unseen("it is made when the code runs")


def _fields(scope: Scope, definition: ast.ClassDef, private: bool) -> dict[str, Declaration]:
    _check_options(scope, definition.keywords)
    for decorator in definition.decorator_list:
        _check_decorator(scope, decorator)
    fields = {}
    for statement in definition.body:
        match statement:
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)) if name in _CONFIGS:
                _check_config(scope, statement.value)
            case ast.AnnAssign(ast.Name(name), annotation, value):
                with _blaming(f"{definition.name}.{name}"):
                    if (private or not name.startswith("_")) and is_field(scope, annotation):
                        fields[name] = declaration(scope, annotation, value)
            case ast.ClassDef("Config", bases):
                if bases:
                    raise Unseen("its Config has a base, which may hold an alias_generator")
                inside = ast.walk(statement)
                _check_names(str(getattr(n, "id", getattr(n, "name", ""))) for n in inside)
            case ast.FunctionDef(name) if name in _HOOKS:
                raise Unseen(f"its {name} may change the fields of its subclasses")
            case ast.Assign([ast.Name()]) | ast.Expr(ast.Constant()) | ast.Pass():
                pass
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                pass
            case _:
                raise Unseen(f"line {statement.lineno} must be run to know its fields")
    return fields


def _check_names(options: Iterator[str]) -> None:
    for option in options:
        if option in _RENAMING:
            raise Unseen(f"its {option} may rename its fields")


def _check_options(scope: Scope, options: list[ast.keyword]) -> None:
    _check_names(option.arg for option in options if option.arg)
    for option in options:
        if option.arg in (None, "config"):
            _check_config(scope, option.value)


def _check_config(scope: Scope, config: ast.expr | None) -> None:
    match config:
        case ast.Call(function, [], options) if scope.symbol(function).is_known:
            _check_options(scope, options)
        case ast.Dict(names, values):
            options = [
                ast.keyword(literal(name, "a key of its config") if name else None, value)
                for name, value in zip(names, values, strict=True)
            ]
            _check_options(scope, options)
        case ast.Name() | ast.Attribute():
            _check_config(*scope.value(scope.symbol(config)))
        case _:
            raise Unseen("its config is not written out, and may hold an alias_generator")


def _check_decorator(scope: Scope, decorator: ast.expr) -> None:
    call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
    symbol = scope.symbol(call.func)
    if not symbol.is_known:
        raise Unseen(f"@{ast.unparse(call.func)} may change its fields")
    _check_options(scope, call.keywords)
    for config in call.args if symbol.fullname.startswith("pydantic.") else ():
        _check_config(scope, config)
