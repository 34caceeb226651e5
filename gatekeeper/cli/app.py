"""The commands, gathered."""

from gatekeeper.cli.commands import application

app = application()
