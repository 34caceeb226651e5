"""Finds the syntax behind a name, with mypy's symbol tables to follow the imports."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from mypy import nodes

_TYPING = ("typing", "typing_extensions")
_KNOWN_PACKAGES = {*sys.stdlib_module_names, *_TYPING, "pydantic", "annotated_types"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Unseen(Exception):
    """Says what only running the code could tell."""


class Symbol(NamedTuple):
    fullname: str
    node: nodes.SymbolNode

    @property
    def is_known(self) -> bool:
        """Whether it does nothing to a field but what its arguments say."""
        return self.fullname.partition(".")[0] in _KNOWN_PACKAGES

    def is_typing(self, *names: str) -> bool:
        module, _, name = self.fullname.rpartition(".")
        return module in _TYPING and name in names


@dataclass(frozen=True)
class Scope:
    """Where an expression is written. Its methods raise Unseen."""

    modules: Mapping[str, nodes.MypyFile]
    module: str
    owner: nodes.TypeInfo | None = None
    functions: tuple[ast.AST, ...] = ()

    def definition(self, info: nodes.TypeInfo) -> tuple[Scope, ast.stmt]:
        """The statement that makes a class, and the scope of its body."""
        scope = Scope(self.modules, info.module_name, info)
        found: ast.AST = scope._tree()
        for part in info.fullname.removeprefix(f"{info.module_name}.").split("."):
            # mypy calls a class in a function `Name@line`.
            name, _, line = part.partition("@")
            if line:
                around = (each for each in ast.walk(found) if isinstance(each, _FUNCTIONS))
                functions = [f for f in around if f.lineno <= int(line) <= (f.end_lineno or 0)]
                scope, found = replace(scope, functions=tuple(functions)), [found, *functions][-1]
            found = statement = _only_binding(found, name)
        return scope, statement

    def value(self, symbol: Symbol) -> tuple[Scope, ast.expr]:
        """What a module assigns to the name, and that module's scope."""
        module, _, name = symbol.fullname.rpartition(".")
        if module in self.modules:
            scope = Scope(self.modules, module)
            if value := getattr(_only_binding(scope._tree(), name), "value", None):
                return scope, value
        raise Unseen(f"{name} cannot be followed to its value")

    def symbol(self, expression: ast.expr) -> Symbol:
        found = None
        match expression:
            case ast.Name(name):
                found = self._lookup(name)
            case ast.Attribute(owner, name):
                node = self.symbol(owner).node
                found = node.get(name) if isinstance(node, nodes.TypeInfo) else None
                found = node.names.get(name) if isinstance(node, nodes.MypyFile) else found
        if not found or not found.node:
            raise Unseen(f"mypy does not know what {ast.unparse(expression)} is")
        return Symbol(found.node.fullname, found.node)

    def _lookup(self, name: str) -> nodes.SymbolTableNode | None:
        # In `date: date`, the class's own `date` is the field and not its type.
        member = self.owner.names.get(name) if self.owner else None
        if member and isinstance(member.node, nodes.TypeInfo | nodes.TypeAlias):
            return member
        names = self.modules[self.module].names
        for function in reversed(self.functions):
            if local := next(_bindings(function, name), None):
                return names.get(f"{name}@{local.lineno}")
        return names.get(name) or self.modules["builtins"].names.get(name)

    def _tree(self) -> ast.Module:
        file = self.modules[self.module]
        if file.is_stub:
            raise Unseen(f"{self.module} is only a stub")
        try:
            return _parsed(Path(file.path).read_bytes())
        except (OSError, SyntaxError):
            raise Unseen(f"the source of {self.module} cannot be read") from None


@lru_cache(maxsize=64)
def _parsed(source: bytes) -> ast.Module:
    return ast.parse(source)


def _only_binding(scope: ast.AST, name: str) -> ast.stmt:
    found = list(_bindings(scope, name))
    if len(found) != 1:
        raise Unseen(f"{name} is not defined in exactly one place")
    return found[0]


def _bindings(scope: ast.AST, name: str) -> Iterator[ast.stmt]:
    """The statements that define the name, in whichever branch they lie."""
    for child in ast.iter_child_nodes(scope):
        if isinstance(child, (ast.ClassDef, *_FUNCTIONS)):
            yield from [child] if child.name == name else []
        elif not isinstance(child, ast.expr):
            targets = (each for each in ast.iter_child_nodes(child) if isinstance(each, ast.Name))
            stored = any(each.id == name and isinstance(each.ctx, ast.Store) for each in targets)
            yield from [child] if stored and isinstance(child, ast.stmt) else _bindings(child, name)
