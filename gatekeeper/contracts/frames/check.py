"""Compares a frame's schema with a contract, and asks its values what the schema leaves open."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from gatekeeper.contracts.frames.conditions import always_fits, condition
from gatekeeper.contracts.frames.data import OBJECTS, Claim, Data, Inside, Misfit, Place
from gatekeeper.contracts.frames.libraries import pieces_of
from gatekeeper.model.columns import ColumnSet, shape_of
from gatekeeper.model.findings import Finding, Rule, Severity
from gatekeeper.model.terms import Match
from gatekeeper.model.types import Field, Float, Int, List, Map, Record, Type, Union
from gatekeeper.policy.contracts import Frame, conform
from gatekeeper.policy.diff import Member, branches, brief, pair_branches
from gatekeeper.policy.fit import fits
from gatekeeper.schemas.python.types import ANY, DATETIME, union_of


def check_frame(frame: object, contract: ColumnSet, match: Match) -> tuple[Finding, ...]:
    """A finding that several files share is given once, under the first one's name."""
    files: defaultdict[Finding, list[str]] = defaultdict(list)
    for data in pieces_of(frame, contract):
        for finding in _findings(data, contract, match):
            files[finding] += [data.file] if data.file else []
    return tuple(_located(finding, names) for finding, names in files.items())


def _located(finding: Finding, files: list[str]) -> Finding:
    if not files:
        return finding
    others = f" and {len(files) - 1} more" if files[1:] else ""
    return finding.but(message=f"{finding.message} (in {files[0]}{others})")


def _findings(data: Data, contract: ColumnSet, match: Match) -> tuple[Finding, ...]:
    """The first walk gathers the claims, so that one reading of the data can test them all."""
    if match is Match.ANY:
        return ()
    seen = _Observation(data, contract, match, refuted=())
    if seen.claims and (refuted := data.refuted(seen.claims)):
        seen = _Observation(data, contract, match, refuted)
    frame = Frame(stored_as=lambda type_: type_, observed=seen.reads_elements)
    return (*conform(seen.shape, contract, match, frame), *seen.misfits)


class _Observation:
    """The data's shape, if every claim about its values is true but those that were refuted.

    A place is nullable only if a null was seen, and has the contract's own type where the values
    were tested against that. Those that failed are in `misfits`.
    """

    def __init__(
        self, data: Data, contract: ColumnSet, match: Match, refuted: Collection[Claim]
    ) -> None:
        self._data, self._match, self._refuted = data, match, refuted
        self._readable = match is Match.READABLE
        self.reads_elements = self._readable or not data.declares_elements
        self.claims: set[Claim] = set()
        self.misfits: list[Finding] = []
        given = [Field(c.name, c.type or ANY, bool(c.nullable)) for c in data.shape.columns]
        self.shape = shape_of(self._fields(given, contract.columns, (), ""))

    def _holds(self, claim: Claim) -> bool:
        self.claims.add(claim)
        return claim not in self._refuted

    def _key(self, position: int, member: Member) -> int | str:
        if self._match is Match.BY_POSITION:
            return position
        any_case = self._match in (Match.EXACT, Match.ORDERED_CI)
        return member.name.casefold() if any_case else member.name

    def _fields(
        self, given: Sequence[Field], wanted: Sequence[Member], place: Place, under: str
    ) -> tuple[Field, ...]:
        asked = {self._key(*each): each[1] for each in enumerate(wanted)}
        fields = []
        for position, field in enumerate(given):
            if member := asked.get(self._key(position, field)):
                at = (*place, field.name)
                type_ = self._type(field.type, member.type or ANY, at, under + member.name)
                forbidden = self._readable and member.nullable is False
                nulls = field.nullable and forbidden and not self._holds(Claim(at))
                field = Field(field.name, type_, nulls)
            fields.append(field)
        return tuple(fields)

    def _optional(self, given: bool, wanted: bool, place: Place) -> bool:
        if given and not wanted and self.reads_elements:
            return not self._holds(Claim(place))
        return given

    def _type(self, given: Type, wanted: Type, place: Place, path: str) -> Type:
        if ANY in branches(wanted):
            return wanted
        if given == OBJECTS:
            found = self._type(self._data.type_of_objects(place, wanted), wanted, place, path)
            # A strict match wants every branch of a union, which no values could show.
            return union_of([found, wanted]) if isinstance(wanted, Union) else found
        match given, wanted:
            case Union(options), _:
                numbered = enumerate(options)
                return union_of(self._type(t, wanted, (*place, i), path) for i, t in numbered)
            case Misfit(), _:
                self.misfits.append(_misfit(given, wanted, path))
                return wanted
            case Record(fields), Record():
                return Record(self._fields(fields, wanted.fields, place, f"{path}."))
            case List(element, optional), List():
                at = (*place, Inside.ELEMENTS)
                element = self._type(element, wanted.element, at, f"{path}[]")
                return List(element, self._optional(optional, wanted.optional, at))
            case Map(key, value, optional), Map():
                at = (*place, Inside.VALUES)
                key = self._type(key, wanted.key, (*place, Inside.KEYS), f"{path}[key]")
                value = self._type(value, wanted.value, at, f"{path}[]")
                return Map(key, value, self._optional(optional, wanted.optional, at))
            case Record(fields), Union(options) if given == self._data.stored_as(wanted):
                # Spark has no union, and keeps each branch in a field of its own.
                for field, option in zip(fields, options, strict=True):
                    self._type(field.type, option, (*place, field.name), path)
                return wanted
            case ((Record() | List() | Map()), Union()) if kin := pair_branches(given, wanted):
                return self._type(given, kin[given], place, path)
        return self._leaf(given, wanted, place, path)

    def _leaf(self, given: Type, wanted: Type, place: Place, path: str) -> Type:
        options = branches(wanted)
        if wanted == DATETIME and given == self._data.stored_as(wanted):
            return wanted
        if given in options or (self._readable and any(always_fits(given, t) for t in options)):
            return given
        stood_for = [each for each in options if self._stands_for(given, each, place)]
        if not stood_for:
            return given
        conditions = [None if always_fits(given, t) else condition(given, t) for t in stood_for]
        if all(conditions) and not self._holds(Claim(place, tuple(filter(None, conditions)))):
            self.misfits.append(_misfit(given, wanted, path))
        return union_of(stood_for)

    def _stands_for(self, given: Type, wanted: Type, place: Place) -> bool:
        stored = self._data.stored_as(wanted)
        # One missing value turns a column of pandas' integers into floats.
        if isinstance(given, Float) and isinstance(stored, Int):
            return self._data.inferred(place)
        return given == stored or (self._readable and fits(given, wanted))


def _misfit(given: Type, wanted: Type, path: str) -> Finding:
    message = f"{path}: a value of type {given} does not fit the contract's {brief(wanted)}"
    if isinstance(given, Float):
        message += "; it has a fraction, is out of range, or is too large to be exact"
    hint = "Mend the values, or change the consumer and then its contract."
    return Finding(
        rule=Rule.CONTRACT, severity=Severity.BREAKING, column=path, message=message, hint=hint
    )
