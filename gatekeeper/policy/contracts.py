"""Holds a producer's shape against a consumer's contract."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.findings import Finding, Rule, Severity
from gatekeeper.model.terms import Match
from gatekeeper.model.types import List, Map, Plain, Record, Type, Union
from gatekeeper.policy import harm
from gatekeeper.policy.diff import Member, branches, brief, pair_branches
from gatekeeper.policy.facets import completed
from gatekeeper.policy.fit import fits
from gatekeeper.policy.paths import is_path_in


class _Mode(NamedTuple):
    names: Literal["exact", "any-case", "unused"]
    ordered: bool
    extra: bool
    """Whether the producer may have fields that the contract lacks."""
    missing: Literal["never", "defaulted", "optional", "always"]
    """Which of the contract's fields the producer may lack. `optional` includes the defaulted."""


_MODES = {
    Match.READABLE: _Mode("exact", ordered=False, extra=True, missing="defaulted"),
    Match.EXACT: _Mode("any-case", ordered=False, extra=False, missing="never"),
    Match.ORDERED: _Mode("exact", ordered=True, extra=False, missing="never"),
    Match.ORDERED_CI: _Mode("any-case", ordered=True, extra=False, missing="never"),
    Match.BY_POSITION: _Mode("unused", ordered=True, extra=False, missing="never"),
    Match.BACKWARD: _Mode("exact", ordered=False, extra=True, missing="optional"),
    Match.FORWARD: _Mode("exact", ordered=False, extra=False, missing="always"),
}
_MISSING_HINTS = {
    "never": "Keep it in the producer, or remove it from the contract.",
    "defaulted": "Keep it in the producer, or give it a default in the contract.",
    "optional": "Keep it in the producer, or make it optional in the contract.",
}
_RETYPE = "Keep the producer's type, or change the consumer and then its contract."


class Frame(NamedTuple):
    """What to allow for where the producer is a frame of data, and not a declaration."""

    stored_as: Callable[[Type], Type]
    """The frame's nearest type to a contract's, as it has no `string(40)` or enum."""
    observed: bool = False
    """Its elements are optional only where a null was seen, so they need only fit."""


def conform(
    producer: ColumnSet,
    contract: ColumnSet,
    match: Match,
    frame: Frame | None = None,
    carried: Mapping[str, Type | None] | None = None,
) -> tuple[Finding, ...]:
    """Every way in which the producer breaks the contract. What is not known breaks nothing.

    `carried` has the types in which rows send some columns. A contract may name those instead.
    """
    if match is Match.ANY:
        return ()
    found = _Comparison(match, frame, carried or {}).members(producer.columns, contract.columns, "")
    return tuple(dict.fromkeys(found))


class _Comparison:
    def __init__(
        self, match: Match, frame: Frame | None, carried: Mapping[str, Type | None]
    ) -> None:
        self._match = match
        self._mode = _MODES[match]
        self._readable = match is Match.READABLE
        self._frame = frame
        self._carried = carried

    def members(
        self, given: Sequence[Member], wanted: Sequence[Member], under: str
    ) -> Iterator[Finding]:
        if not self._readable and self._mode.names != "unused":
            yield from _case_collisions(given, "producer", under)
            yield from _case_collisions(wanted, "contract", under)
        offered, asked = self._keyed(given), self._keyed(wanted)
        for key, member in asked.items():
            path = under + member.name
            if (source := offered.get(key)) is None:
                if not self._may_lack(member):
                    message = "the contract reads it, and the producer lacks it"
                    holder = next((m.name for m in given if is_path_in(member.name, m.name)), None)
                    hint = _MISSING_HINTS[self._mode.missing]
                    yield _broken(path, message, _name_it(holder) if holder and not under else hint)
                continue
            if source.type and member.type and not self._arrives_as(source, member.type, under):
                yield from self._type(source.type, member.type, path)
            if self._readable and source.nullable and member.nullable is False:
                yield _nulls(path)
        if not self._mode.extra:
            for member in (offered[key] for key in offered if key not in asked):
                message = f"not in the contract, and {self._match} allows no extra field"
                yield _broken(under + member.name, message, "Add it to the contract.")
        if self._mode.ordered:
            shared = [key for key in asked if key in offered], [k for k in offered if k in asked]
            for expected, found in zip(*shared, strict=True):
                if expected != found:
                    message = f"out of order; the producer has {offered[found].name} there"
                    yield _broken(under + asked[expected].name, message, "Use the same order.")

    def _arrives_as(self, source: Member, wanted: Type, under: str) -> bool:
        """MySQL keeps a BOOLEAN as a TINYINT(1), and its readers rightly declare it a boolean."""
        boolean = Plain("boolean") if getattr(source, "native", None) == "tinyint(1)" else None
        others = filter(None, (self._carried.get(under + source.name), boolean))
        return any(not any(self._type(other, wanted, source.name)) for other in others)

    def _keyed(self, members: Sequence[Member]) -> dict[str | int, Member]:
        if self._mode.names == "unused":
            return dict(enumerate(members))
        fold = str.casefold if self._mode.names == "any-case" else str
        return {fold(member.name): member for member in members}

    def _may_lack(self, member: Member) -> bool:
        defaulted = member.default is not None
        return {
            "never": False,
            "defaulted": defaulted,
            "optional": defaulted or bool(member.nullable),
            "always": True,
        }[self._mode.missing]

    def _type(self, given: Type, wanted: Type, path: str) -> Iterator[Finding]:
        match given, wanted:
            case Record(), Record():
                yield from self.members(given.fields, wanted.fields, f"{path}.")
            case List(), List():
                yield from self._type(given.element, wanted.element, f"{path}[]")
                yield from self._optionality(given.optional, wanted.optional, f"{path}[]")
            case Map(), Map():
                yield from self._type(given.key, wanted.key, f"{path}[key]")
                yield from self._type(given.value, wanted.value, f"{path}[]")
                yield from self._optionality(given.optional, wanted.optional, f"{path}[]")
            case _ if self._frame and given in (Plain("null"), self._frame.stored_as(wanted)):
                return
            case _:
                given, wanted = completed(given, wanted), completed(wanted, given)
                if isinstance(given, Union) or isinstance(wanted, Union):
                    yield from self._union(given, wanted, path)
                elif not (fits(given, wanted) if self._readable else given == wanted):
                    yield self._mistyped(given, wanted, path)

    def _union(self, given: Type, wanted: Type, path: str) -> Iterator[Finding]:
        likely = pair_branches(given, wanted)
        for branch in branches(given):
            tries = {each: list(self._type(branch, each, path)) for each in branches(wanted)}
            if all(tries.values()):
                whole = branch if self._readable else given
                yield from (
                    tries[likely[branch]]
                    if branch in likely
                    else [self._mistyped(whole, wanted, path)]
                )
        if not self._readable and len(branches(given)) < len(branches(wanted)):
            yield self._mistyped(given, wanted, path)

    def _optionality(self, given: bool, wanted: bool, path: str) -> Iterator[Finding]:
        if given and not wanted:
            yield _nulls(path)
        elif wanted and not (given or self._readable or (self._frame and self._frame.observed)):
            message = f"optional only in the contract, and {self._match} needs them to agree"
            yield _broken(path, message, "Make it required in the contract, or use readable.")

    def _mistyped(self, given: Type, wanted: Type, path: str) -> Finding:
        message = f"the producer has {brief(given)} and the contract {brief(wanted)}"
        if self._readable:
            message += f"; {harm.misfit(given, wanted)} does not fit"
        nested = given == Plain("json") and isinstance(wanted, Record | List | Map)
        return _broken(path, message, _name_it(path) if nested else _RETYPE)


def _name_it(column: str) -> str:
    return (
        f"To read paths in {column}, name it under the table's `inside`. "
        "For a partition, give that and the contract to its parent."
    )


def _case_collisions(members: Sequence[Member], side: str, under: str) -> Iterator[Finding]:
    seen: dict[str, str] = {}
    for member in members:
        if (first := seen.setdefault(member.name.casefold(), member.name)) != member.name:
            message = f"collides with {first} in the {side} once case is ignored"
            yield _broken(under + member.name, message, "Rename one of the two.")


def _nulls(path: str) -> Finding:
    message = "may be null, and the contract allows no null"
    return _broken(path, message, "Keep it NOT NULL, or make it optional in the contract.")


def _broken(path: str, message: str, hint: str) -> Finding:
    message = f"{path}: {message}"
    return Finding(
        rule=Rule.CONTRACT, severity=Severity.BREAKING, column=path, message=message, hint=hint
    )
