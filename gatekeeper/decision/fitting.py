"""Makes a table's records fit their topics. What cannot be told whole is told as a hold."""

from gatekeeper.model.findings import Finding, Rule, Severity
from gatekeeper.model.limits import clipped
from gatekeeper.model.verdicts import Action, HistoryEntry, Verdict

RECENT = 4
"""How many eras, and how many blocked shapes, a history entry tells of."""

_MOST_FINDINGS = 10
_MOST_NAMES = 100


def fits(record: Verdict, room: int) -> bool:
    return _size(record) <= room


def budget(room: int) -> int:
    """For a verdict. The rest is for what its history entry adds."""
    return room - min(room // 4, 32_000)


def oversized(full: Verdict, room: int) -> Verdict:
    """Stands in for a verdict that is too large. The state is whole, so the hold ends by itself."""
    needed = -(-_size(full) // 100_000) * 100_000 + 100_000
    outlines = sum(len(contents.model_dump_json()) for contents in full.contents)
    smaller = (
        "name fewer columns under `inside`, since their outlines are most of it"
        if outlines > _size(full) // 2
        else "make the table's definition smaller"
    )
    return held(
        full,
        f"its verdict is too large for Kafka: it needs {needed} bytes, and the topics take {room}",
        "Raise max.message.bytes on the verdicts and history topics and restart the deciders, or "
        f"{smaller}. If it has other findings, an accept may be enough.",
        budget(room),
    )


def held(full: Verdict, why: str, hint: str, room: int) -> Verdict:
    """Pauses everyone and admits nothing, by a rule that the first release's readers know."""
    cause = Finding(rule=Rule.SHAPE_UNKNOWN, severity=Severity.BREAKING, message=why, hint=hint)
    same = "table", "source", "revision", "fingerprint", "at", "paused_since"
    bare = Verdict(**{n: getattr(full, n) for n in same}, action=Action.PAUSE, findings=(cause,))
    fuller = bare.but(
        findings=(cause, *_first(tuple(f for f in full.findings if f.breaking))),
        consumers=dict.fromkeys(full.consumers, Action.PAUSE),
        **{n: getattr(full, n) for n in ("by_topic", "partitions", "topics", "owner", "owners")},
    )
    return fuller if fits(fuller, room) else bare


def abridged(entry: HistoryEntry, room: int) -> HistoryEntry:
    """Without the past that earlier entries have told, or a history would grow as its square."""
    eras, blocked = entry.eras[-RECENT:], entry.blocked[-RECENT:]
    shapes = {*list(entry.admitted)[-RECENT:], *(n for e in eras for n in e.fingerprints or ())}
    admitted = {shape: names for shape, names in entry.admitted.items() if shape in shapes}
    if (eras, blocked, admitted) != (entry.eras, entry.blocked, entry.admitted):
        entry = entry.but(
            abridged=True,
            eras=eras,
            blocked=blocked,
            admitted=admitted,
            schema_ids={id_: shape for id_, shape in entry.schema_ids.items() if shape in shapes},
        )
    if fits(entry, room):
        return entry
    return entry.but(
        abridged=True,
        actor=entry.actor and clipped(entry.actor),
        reason=entry.reason and clipped(entry.reason),
        approved=_first(entry.approved),
        paused_before=entry.paused_before[:_MOST_NAMES],
    )


def _first(findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
    return tuple(
        f.but(message=clipped(f.message), hint=f.hint and clipped(f.hint), to=None)
        for f in findings[:_MOST_FINDINGS]
    )


def _size(record: Verdict) -> int:
    return len(record.table.encode()) + len(record.text.encode())
