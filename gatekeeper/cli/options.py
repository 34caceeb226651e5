"""The options that commands share."""

from pathlib import Path
from typing import Annotated

import typer

ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE",
        envvar="GATEKEEPER_CONFIG",
        help="The config file. By default gatekeeper.yaml, if there is one.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]
