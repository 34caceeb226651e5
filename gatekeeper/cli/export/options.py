"""What the commands on exports share."""

import logging
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from gatekeeper.config.sections import Config


def _a_number(seconds: float | None) -> float | None:
    if seconds is not None and math.isnan(seconds):
        raise typer.BadParameter("it is not a number")
    return seconds


Name = Annotated[str, typer.Argument(help="An entry of the config's `exports`.")]
OneTable = Annotated[
    str | None, typer.Option("--table", metavar="ID", help="Only this table of a pattern.")
]
FullRefresh = Annotated[
    bool, typer.Option("--full-refresh", help="Read every row again, and set a new watermark.")
]
NoWait = Annotated[
    bool, typer.Option("--no-wait", help="Exit 1 if the table is held, instead of waiting.")
]
Timeout = Annotated[
    float | None,
    typer.Option(
        metavar="SECONDS", min=0, callback=_a_number, help="Exit 1 once a hold has lasted so long."
    ),
]
AllowShrink = Annotated[
    bool,
    typer.Option("--allow-shrink", help="Go on in spite of `max_shrink`, or of new row security."),
]
AllowGrowth = Annotated[
    bool, typer.Option("--allow-growth", help="Go on in spite of a breaking `values-grew`.")
]
SetAside = Annotated[
    list[str] | None,
    typer.Option(
        "--set-aside",
        metavar="COLUMN",
        help="Keep its earlier values in a column of their own, if they cannot be converted.",
    ),
]


def start(config: Path | None) -> "Config":
    """Comes before pyarrow is imported, as its allocator reads the environment only then."""
    from gatekeeper.cli.logs import configure_logs
    from gatekeeper.config.loading import load_config

    os.environ.setdefault("MIMALLOC_ALLOW_THP", "0")  # Huge pages add 25 MB and no speed.
    configure_logs(logging.WARNING)
    return load_config(config)
