"""The public surface of whichever `gatekeeper` is imported, as flat tables that can be compared.

Run as a script, it records the released one.
"""

import dataclasses
import inspect
import json
from enum import EnumType
from pathlib import Path

import typer.main
from pydantic import BaseModel

import gatekeeper
from gatekeeper.cli.app import app


def members(names):
    """The names, their classes' own public members, and the bases by which errors are caught."""
    found = {}
    for name in names:
        found[name] = thing = getattr(gatekeeper, name)
        if not inspect.isclass(thing):
            continue
        fields = getattr(thing, "model_fields", {})
        if dataclasses.is_dataclass(thing):
            fields = [field.name for field in dataclasses.fields(thing)]
        found |= {f"{name}.{field}": None for field in fields}
        for member in set(dir(thing)) - {*dir(BaseModel), *dir(Exception), *fields}:
            if not member.startswith("_"):
                found[f"{name}.{member}"] = getattr(thing, member)
        for base in thing.__mro__[1:]:
            if base.__name__ in names:
                found[f"{name} is a {base.__name__}"] = None
    return {name: _parameters(thing) for name, thing in sorted(found.items())}


def _parameters(thing):
    if inspect.isclass(thing) and issubclass(thing, BaseModel):
        return {n: {"required": f.is_required()} for n, f in thing.model_fields.items()}
    if inspect.isclass(thing):
        thing = thing.__init__
    if not inspect.isfunction(thing):
        return {}
    return {
        p.name: {"required": p.default is p.empty}
        | ({"place": place} if p.kind is p.POSITIONAL_OR_KEYWORD else {})
        | ({} if p.default is p.empty else {"default": str(p.default)})
        for place, p in enumerate(inspect.signature(thing).parameters.values())
        if p.name != "self" and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }


def commands():
    found = {}
    for name, command in typer.main.get_command(app).commands.items():
        found[name], places = {}, iter(range(len(command.params)))
        for p in command.params:
            flags = [flag for flag in (*p.opts, *p.secondary_opts) if flag.startswith("-")]
            facts = {"required": p.required}
            facts |= {"variable": p.envvar} if p.envvar else {}
            if isinstance(kind := p.type_descriptor.annotation, EnumType):
                facts["choices"] = [choice.value for choice in kind]
            found[name] |= dict.fromkeys(flags or [f"argument {next(places)}"], facts)
    return found


def config_keys(schema):
    """Each key's path, with `*` for a name of the user's, and its default and choices."""
    found = {}

    def walk(node, path):
        if "$ref" in node:
            walk(schema["$defs"][node["$ref"].rpartition("/")[2]], path)
        for option in node.get("anyOf", ()):
            walk(option, path)
        if "enum" in node:
            found.setdefault(path, {})["choices"] = node["enum"]
        if isinstance(entry := node.get("additionalProperties"), dict):
            walk(entry, f"{path}.*")
        for key, member in node.get("properties", {}).items():
            inner = f"{path}.{key}".lstrip(".")
            found[inner] = {"required": key in node.get("required", ())}
            if member.get("default") not in (None, {}, []):
                found[inner]["default"] = member["default"]
            walk(member, inner)

    walk(schema, "")
    return found


def api_routes(openapi):
    return sorted(
        f"{verb.upper()} {path}" for path, verbs in openapi["paths"].items() for verb in verbs
    )


if __name__ == "__main__":
    import tempfile

    import httpx

    from gatekeeper.config.sections import Config
    from tests.processes import Serving

    with tempfile.TemporaryDirectory() as home, Serving(home, {}, "--role", "server") as server:
        routes = api_routes(httpx.get(f"{server.url}/openapi.json", timeout=60).json())
    python = members(gatekeeper.__all__)
    del python["Gate.report"]  # The docs kept it for the package's own use.
    for name, table in {
        "names": gatekeeper.__all__,
        "python": python,
        "commands": commands(),
        "config": config_keys(Config.model_json_schema()),
        "routes": routes,
    }.items():
        Path(f"{name}.json").write_text(json.dumps(table, indent=1) + "\n")
