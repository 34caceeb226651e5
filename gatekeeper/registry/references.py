"""Makes an Avro schema with references stand alone."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from gatekeeper.model.errors import InputError
from gatekeeper.registry.contexts import context_of, qualified
from gatekeeper.registry.rest import Reference, Schema

_NESTED = {"array": "items", "map": "values"}


def resolve(schema: Schema, fetch: Callable[[Reference, Schema], Schema]) -> str:
    """The schema's text, with each imported type defined where it is first named.

    `fetch` gets a reference and the schema that makes it.
    """
    imports: dict[tuple[str, int], tuple[str, str]] = {}
    parents = [schema]
    for parent in parents:
        context = context_of(parent.subject or "")
        for reference in parent.references or ():
            if (key := (qualified(reference.subject, context), reference.version)) not in imports:
                parents.append(target := fetch(reference, parent))
                imports[key] = reference.name, target.text
    return inline(schema.text, list(imports.values()))


def inline(text: str, imports: Sequence[tuple[str, str]]) -> str:
    """As `resolve`, given the name and text of each reference at any depth."""
    if not imports:
        return text
    imported: dict[str, Any] = {}
    try:
        for name, imported_text in imports:
            definition = json.loads(imported_text)
            imported.setdefault(defined_name(definition) or name, definition)
        return json.dumps(_inline(json.loads(text), "", imported), separators=(",", ":"))
    except (ValueError, RecursionError):
        raise InputError("a schema or one of its references is not readable JSON") from None


def defined_name(node: Any) -> str | None:
    """Registries do not hold a reference's own name to be that of the type."""
    match node:
        case {"name": str(name), "namespace": str(namespace)} if namespace and "." not in name:
            return f"{namespace}.{name}"
        case {"name": str(name)}:
            return name
    return None


def _inline(node: Any, namespace: str, imported: dict[str, Any]) -> Any:
    """Takes each definition out of `imported`, as Avro allows a name to be defined only once."""
    match node:
        case str():
            name = f"{namespace}.{node}" if f"{namespace}.{node}" in imported else node
            if name not in imported:
                return node
            definition = imported.pop(name)
            if isinstance(definition, dict):
                # It must not inherit the namespace of the place where it lands.
                definition = {"namespace": ""} | definition
            return _inline(definition, "", imported)
        case list():
            return [_inline(branch, namespace, imported) for branch in node]
        case {"type": "record" | "error", "name": str(name), "fields": list(fields)}:
            inner = name.rpartition(".")[0] or node.get("namespace", namespace)
            return node | {"fields": [_inline_member(f, "type", inner, imported) for f in fields]}
        case {"type": str(kind)} if kind in _NESTED:
            return _inline_member(node, _NESTED[kind], namespace, imported)
        case {"type": str(kind)} if (inlined := _inline(kind, namespace, imported)) != kind:
            return inlined
    return node


def _inline_member(node: Any, key: str, namespace: str, imported: dict[str, Any]) -> Any:
    if not isinstance(node, dict) or key not in node:
        return node
    return node | {key: _inline(node[key], namespace, imported)}
