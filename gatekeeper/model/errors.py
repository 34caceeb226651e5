"""The exceptions, sorted by what the caller does next.

An incompatible schema is not among them: that is a returned value.
"""

from typing import ClassVar


class GatekeeperError(Exception):
    """A failure whose message is fit to show. It holds no row value and no credential."""

    exit_status: ClassVar[int] = 2


class InputError(GatekeeperError):
    """A file, record, argument or setting is wrong. Mend it; repeating the call will not help."""


class Held(GatekeeperError):
    """Drift blocks the work. Wait for a revert or an accept."""

    exit_status = 1


class Refused(GatekeeperError):
    """An operator's command does not fit the table's present state. Look again, then decide."""


class Unavailable(GatekeeperError):
    """A broker, registry, database or worker did not answer. Try again later."""

    exit_status = 3


class OutcomeUnknown(Unavailable):
    """A write was sent and not confirmed. It may still take effect: look before repeating it."""
