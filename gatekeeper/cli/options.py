"""The options that commands share."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gatekeeper.model.tables import Dialect

if TYPE_CHECKING:
    from gatekeeper.verdicts.store import VerdictStore

ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE",
        help="The config file. By default $GATEKEEPER_CONFIG, or gatekeeper.yaml if there is one.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]
Table = Annotated[str, typer.Argument(help="A table's id, such as shop.sales.orders.")]
Pattern = Annotated[
    str | None,
    typer.Argument(metavar="[PATTERN]", help="A table's id, or a pattern such as 'shop.*.orders'."),
]


def _dialect(name: str) -> Dialect:
    try:
        return Dialect(name)
    except ValueError:
        raise typer.BadParameter(f"{name!r} is not one of {', '.join(Dialect)}") from None


SqlDialect = Annotated[
    Dialect | None,
    typer.Option(
        "--dialect",
        parser=_dialect,
        metavar="D",
        help=f"{', '.join(Dialect)}. By default the one that the SQL looks like, else mysql.",
    ),
]
Source = Annotated[
    str | None,
    typer.Option("--source", help="The first part of the tables' ids: the topic prefix."),
]
Database = Annotated[
    str | None, typer.Option("--database", help="For the tables that the SQL does not qualify.")
]


def opened_verdicts(config_file: Path | None) -> "closing[VerdictStore]":
    from gatekeeper.config.loading import load_config
    from gatekeeper.verdicts.connect import open_verdicts

    return closing(open_verdicts(load_config(config_file)))


def tell_of_losses(config_file: Path | None) -> None:
    """Raises `Unavailable` if the verdicts are not all there."""
    from gatekeeper.config.loading import load_config
    from gatekeeper.verdicts.connect import losses

    if loss := losses(load_config(config_file)):
        typer.echo(f"warning: {loss}", err=True)
