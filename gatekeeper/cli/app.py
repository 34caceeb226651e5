"""All the commands in one application, to inspect or to run in process. `main` loads just one."""

from gatekeeper.cli.commands import application

app = application()
