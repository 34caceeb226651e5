"""What the writer of an observation may tell the decider, by its signature."""

from typing import NamedTuple

from gatekeeper.config.http import Role
from gatekeeper.config.sections import Config
from gatekeeper.kafka.signatures import Signer, signer, signers
from gatekeeper.kafka.topics import Topics
from gatekeeper.model.events import Command, ContentsSighting, Event, Observation, Sighting
from gatekeeper.model.routes import Route

_REPORTED = {
    *("table", "position", "partial", "route", "shape", "dialect", "backfilled", "adopt"),
    *("schema_id", "wire_schema", "partition", "excerpt", "record_key"),
}
"""All that a row or a probe can show. Renames, say, would move the names in the baseline."""


class Denial(NamedTuple):
    cause: str


class Authority:
    """With no `signing.key` it takes every observation as it is."""

    def __init__(self, config: Config) -> None:
        self._signers, self._topic = signers(config), Topics(config).observations

    def allowed(self, observation: Observation, record: bytes) -> Observation | Denial:
        """The observation as it is to be decided."""
        if not self._signers:
            return observation
        who = signer(record, self._signers, self._topic)
        if who and not who.token:
            return observation
        token = who.token if who else None
        role = token.role if token and token.covers(observation.source) else Role.READER
        needed = max(map(_needs, observation.events), key=list(Role).index, default=Role.READER)
        if not role.covers(needed):
            return Denial(_denied(who, role, needed))
        if who and role is not Role.READER:
            events = (
                e.but(actor=who.name) if isinstance(e, Command) else e for e in observation.events
            )
            return observation.but(events=tuple(events))
        reports = map(_as_report, observation.events)
        return Observation(
            source=observation.source, events=tuple(reports), request=observation.request
        )


def _needs(event: Event) -> Role:
    match event:
        case Command():
            return Role.OPERATOR
        case Sighting() if event.route.knows.rows or event.route is Route.PROBE:
            return Role.READER
        case ContentsSighting():
            return Role.READER
    return Role.PRODUCER


def _as_report(sighting: Event) -> Sighting | ContentsSighting:
    if isinstance(sighting, ContentsSighting):
        return sighting.but(reported=True)
    shown = {name: getattr(sighting, name) for name in _REPORTED}
    return Sighting(**shown, reported=True)


def _denied(who: Signer | None, role: Role, needed: Role) -> str:
    if who:
        return f"{who.name} has the role {role} for this source, and this needs {needed}"
    return (
        "it is not signed with a secret that the worker knows, so it may only report a shape; "
        f"set signing.token to a token with the role {needed}, or use the HTTP API"
    )
