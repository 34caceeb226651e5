"""Finds the config file, and checks what it says."""

import os
from pathlib import Path

from pydantic import ValidationError

from gatekeeper.config.sections import Config
from gatekeeper.model.errors import InputError

DEFAULT_FILE = Path("gatekeeper.yaml")


def config_file(path: str | os.PathLike[str] | None = None) -> Path | None:
    """The file, else the environment's, else `gatekeeper.yaml` if there is one."""
    path = path or os.environ.get("GATEKEEPER_CONFIG") or None
    return Path(path or DEFAULT_FILE) if path or DEFAULT_FILE.exists() else None


def load_config(path: str | os.PathLike[str] | None = None) -> Config:
    """The file, else the environment's, else `gatekeeper.yaml` if there is one, else defaults."""
    if (file := config_file(path)) is None:
        # The defaults need no validator, which is slower to build than a `check` is to run.
        return Config.model_construct()
    # A `check` with no config starts sooner without the YAML parser.
    from gatekeeper.config.yaml_file import read_yaml

    return checked_config(read_yaml(file), str(file))


def checked_config(sections: object, origin: str) -> Config:
    """Raises `InputError` with every problem, each after `origin`. It quotes no value."""
    try:
        return Config.model_validate(sections)
    except ValidationError as error:
        problems = (
            ": ".join(filter(None, (origin, ".".join(map(str, e["loc"])), e["msg"])))
            for e in error.errors()
        )
        raise InputError("\n".join(problems).replace("Value error, ", "")) from None
