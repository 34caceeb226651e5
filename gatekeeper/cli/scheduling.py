"""`gatekeeper wait`, and what it shares with `status --consumer`: one consumer's own answer."""

import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gatekeeper.cli.options import ConfigFile, Json, Pattern, tell_of_losses
from gatekeeper.cli.output import MOST_LISTED, emit_json, silence_told, styled
from gatekeeper.model.errors import Held, InputError, Unavailable
from gatekeeper.model.verdicts import ANYONE
from gatekeeper.operations.remedies import counted

if TYPE_CHECKING:
    from gatekeeper.operations.scheduling import Clearance, Job
    from gatekeeper.verdicts.store import VerdictStore

POLL = 0.2

IgnoreSilence = Annotated[
    bool, typer.Option("--ignore-silence", help="Trust the verdicts even if no decider is heard.")
]


@dataclass(frozen=True)
class Answer:
    consumer: str
    clearance: "Clearance"
    silence: str
    """Why the verdicts cannot be trusted. Empty if they can."""

    @property
    def reasons(self) -> list[str]:
        obstacles = (f"{obstacle.subject} {obstacle.why}" for obstacle in self.clearance.obstacles)
        return [*self.clearance.unknown, *obstacles, *filter(None, [self.silence])]

    @property
    def exit_status(self) -> int:
        if self.silence and not self.clearance.needs_someone:
            return Unavailable.exit_status
        return Held.exit_status if self.reasons else 0

    def as_json(self) -> dict[str, object]:
        return {"consumer": self.consumer, "may_run": not self.reasons, "reasons": self.reasons}

    def show(self, *, err: bool = False) -> None:
        who = "an unlisted consumer" if self.consumer == ANYONE else self.consumer
        if not (reasons := self.reasons):
            tables = counted(len(self.clearance.verdicts), "table")
            typer.echo(styled(f"{who} may run, on {tables}", "green"), err=err)
            return
        typer.echo(styled(f"{who} must wait:", "red"), err=err)
        rest = [f"and {len(reasons) - MOST_LISTED:,} more"] * (len(reasons) > MOST_LISTED)
        for reason in reasons[:MOST_LISTED] + rest:
            typer.echo(f"  {styled(reason)}", err=err)


@dataclass(frozen=True)
class Question:
    consumer: str
    store: "VerdictStore"
    job: "Job"
    ignore_silence: bool

    def answers(self, timeout: float) -> Iterator[Answer]:
        """One after another, until the consumer may run or the time is up. There is always one."""
        deadline = time.monotonic() + timeout
        while True:
            silence = "" if self.ignore_silence else silence_told(self.store.silence())
            yield (answer := Answer(self.consumer, self.job.clearance(), silence))
            if not answer.reasons or (left := deadline - time.monotonic()) <= 0:
                return
            time.sleep(min(POLL, left))


@contextmanager
def asking(
    consumer: str, pattern: str | None, config_file: Path | None, *, ignore_silence: bool
) -> Iterator[Question]:
    from gatekeeper.config.loading import load_config
    from gatekeeper.operations.scheduling import Job
    from gatekeeper.verdicts.connect import open_for_gate

    config = load_config(config_file)
    with closing(open_for_gate(config)) as store:
        tell_of_losses(config_file)
        yield Question(consumer, store, Job(config, store, consumer, pattern), ignore_silence)


def wait(
    consumer: Annotated[
        str, typer.Option(metavar="NAME", help="A consumer, export or relay; '*' is any unlisted.")
    ],
    timeout: Annotated[float, typer.Option(metavar="SECONDS", min=0, help="When to give up.")],
    pattern: Pattern = None,
    ignore_silence: IgnoreSilence = False,
    json: Json = False,
    config_file: ConfigFile = None,
) -> None:
    """Wait until a consumer may run, by default on its own tables. Exits 1 on timeout."""
    if math.isnan(timeout):
        raise InputError("--timeout is not a number")
    told = None
    with asking(consumer, pattern, config_file, ignore_silence=ignore_silence) as question:
        for answer in question.answers(timeout):
            # A silence is worded with its length, and must not be told anew each second.
            news = answer.clearance.obstacles, answer.clearance.unknown, bool(answer.silence)
            if answer.reasons and news != told:
                answer.show(err=True)
            told = news
    if json:
        emit_json(answer.as_json())
    elif answer.reasons:
        typer.echo(f"gave up after {timeout:g} s")
    else:
        answer.show()
    raise typer.Exit(answer.exit_status)
