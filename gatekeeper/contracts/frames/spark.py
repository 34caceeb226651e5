"""Tests claims on a Spark DataFrame, in one job that needs no Python on its executors."""

from collections.abc import Collection
from functools import reduce
from operator import or_
from typing import Any

from pyspark.sql import functions

from gatekeeper.contracts.frames import conditions
from gatekeeper.contracts.frames.data import Claim, Data, Inside
from gatekeeper.model.types import Type
from gatekeeper.schemas.spark import canonical_type, from_spark, spark_type

_ITEMS: dict[Inside, Any] = {
    Inside.ELEMENTS: lambda array: array,
    Inside.KEYS: functions.map_keys,
    Inside.VALUES: functions.map_values,
}


class SparkData(Data):
    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self.shape = from_spark(frame.schema.jsonValue())

    def stored_as(self, type_: Type) -> Type:
        return canonical_type(spark_type(type_))

    def refuted(self, claims: Collection[Claim]) -> set[Claim]:
        row = functions.struct("*")
        answers = self._frame.agg(*(functions.max(_refutes(row, claim)) for claim in claims))
        return {claim for claim, answer in zip(claims, answers.first(), strict=True) if answer}


def _refutes(value: Any, claim: Claim) -> Any:
    if claim.place:
        step, rest = claim.place[0], claim._replace(place=claim.place[1:])
        if isinstance(step, Inside):
            return functions.exists(_ITEMS[step](value), lambda item: _refutes(item, rest))
        return value.isNotNull() & _refutes(value.getField(step), rest)
    if not claim.conditions:
        return value.isNull()
    return value.isNotNull() & ~reduce(or_, (_meets(each, value) for each in claim.conditions))


def _meets(condition: conditions.Condition, value: Any) -> Any:
    match condition:
        case conditions.Matches():
            return value.cast("string").rlike(condition.anchored)
        case conditions.Among(members):
            return value.isin(*members)
        case conditions.NoLonger(length):
            return functions.length(value) <= length
        case conditions.WholeBetween(least, greatest):
            # The greatest uint64 is no Java long, so it cannot be sent as a number.
            bounds = (functions.lit(str(n)).cast("decimal(20,0)") for n in (least, greatest))
            return value.between(*bounds)
        case conditions.NoFiner(digits):
            return functions.date_format(value, "SSSSSS").endswith("0" * (6 - digits))
        case conditions.IsJson():
            return functions.try_parse_json(value).isNotNull()
