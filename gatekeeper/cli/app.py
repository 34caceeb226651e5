"""The commands, gathered."""

import typer

from gatekeeper.cli.adopt import adopt
from gatekeeper.cli.changes import changes
from gatekeeper.cli.check.command import check
from gatekeeper.cli.columns import columns
from gatekeeper.cli.conform import conform
from gatekeeper.cli.demo.command import demo
from gatekeeper.cli.export.command import apply, export, plan
from gatekeeper.cli.export.ending import Scheduled
from gatekeeper.cli.export.verify import verify
from gatekeeper.cli.export.watermark import watermark
from gatekeeper.cli.history import history, watch
from gatekeeper.cli.operate import accept, admit, forget, pause, resume
from gatekeeper.cli.relay import relay
from gatekeeper.cli.replay import replay, trigger
from gatekeeper.cli.scheduling import wait
from gatekeeper.cli.serve import serve
from gatekeeper.cli.status import status
from gatekeeper.cli.validate import validate

app = typer.Typer(
    help="Judges schema changes in CDC streams, and pauses the consumers that they would break.",
    epilog="Exit status: 0 fine; 1 drift blocks; 2 bad usage, input or config; "
    "3 an outside service is unavailable.",
    no_args_is_help=True,
    add_completion=False,
    # A rich traceback would print local variables, credentials among them.
    pretty_exceptions_enable=False,
)

# Each command imports what it needs when it runs, so that the offline ones start quickly.
COMMANDS = (
    demo,
    serve,
    relay,
    check,
    columns,
    conform,
    status,
    changes,
    wait,
    history,
    watch,
    accept,
    admit,
    pause,
    resume,
    forget,
    replay,
    trigger,
    validate,
    adopt,
)
SCHEDULED = (export, plan, apply, verify, watermark)

for command in COMMANDS:
    app.command()(command)
for scheduled in SCHEDULED:
    app.command(cls=Scheduled)(scheduled)
