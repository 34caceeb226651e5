"""The Python face of contracts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from gatekeeper.contracts.sources import ShapeSource, load_shape
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.errors import Held, InputError
from gatekeeper.model.findings import Finding
from gatekeeper.model.terms import Match
from gatekeeper.policy import contracts
from gatekeeper.schemas.avro.columns import RECURSIVE, to_avro
from gatekeeper.schemas.spark import to_spark

if TYPE_CHECKING:
    import pyarrow
    from pyspark.sql.types import StructType

_Frame = TypeVar("_Frame")


@dataclass(frozen=True)
class Conformance:
    """True if there are no findings."""

    findings: tuple[Finding, ...]

    @property
    def ok(self) -> bool:
        return not self.findings

    def __bool__(self) -> bool:
        return self.ok


class ContractBroken(Held):
    """A producer or a frame breaks a contract. Nothing should be written."""

    def __init__(self, findings: tuple[Finding, ...]) -> None:
        super().__init__(findings)
        self.findings = findings

    def __str__(self) -> str:
        return "\n  ".join(["the contract is broken:", *(each.message for each in self.findings)])


class Contract:
    """One declaration, from which the schemas are derived and against which frames are checked."""

    def __init__(self, source: ShapeSource, match: Match | str = Match.READABLE) -> None:
        self.shape = load_shape(source)
        self.match = _match(match)
        self._name = source.__name__ if isinstance(source, type) else "Row"

    def avro(self, name: str | None = None) -> dict[str, Any]:
        """A record schema as JSON, named after the class unless a dotted name is given."""
        return to_avro(self._finite(), name or self._name)

    def arrow(self) -> pyarrow.Schema:
        from gatekeeper.schemas.arrow import to_arrow

        return to_arrow(self._finite())

    def spark(self) -> StructType:
        """Needs the `spark` extra."""
        from pyspark.sql.types import StructType

        return StructType.fromJson(to_spark(self._finite()))

    def check(self, frame: object) -> Conformance:
        """Of an Arrow, pandas, Polars, Spark or DuckDB frame, lazy or not, or of Parquet files.

        Where the schema allows a value that the contract does not, such as a null, those columns
        are read once, in batches. For a lazy frame that runs its query. Raises InputError.
        """
        from gatekeeper.contracts.frames import check_frame

        return Conformance(check_frame(frame, self.shape, self.match))

    def require(self, frame: _Frame) -> _Frame:
        """The same frame, to be written. Raises ContractBroken."""
        if findings := self.check(frame).findings:
            raise ContractBroken(findings)
        return frame

    def _finite(self) -> ColumnSet:
        for column in self.shape.columns:
            if str(RECURSIVE) in str(column.type):
                raise InputError(f"{column.name} holds its own record, so no schema can be derived")
        return self.shape


def conform(
    producer: ShapeSource, contract: ShapeSource, match: Match | str = Match.READABLE
) -> Conformance:
    """Whether every row of the producer's type satisfies the contract. It needs no data."""
    return Conformance(contracts.conform(load_shape(producer), load_shape(contract), _match(match)))


def assert_conforms(producer: type, contract: type, match: Match | str = Match.READABLE) -> None:
    """Declares a pair. The mypy plugin proves it; when it runs, it raises ContractBroken."""
    if findings := conform(producer, contract, match).findings:
        raise ContractBroken(findings)


def _match(match: str) -> Match:
    try:
        return Match(match)
    except ValueError:
        raise InputError(f"{match!r} is not a match; use one of {', '.join(Match)}") from None
