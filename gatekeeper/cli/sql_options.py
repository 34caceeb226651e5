"""The options of the commands that read SQL files."""

from typing import Annotated

import typer

from gatekeeper.model.tables import Dialect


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
