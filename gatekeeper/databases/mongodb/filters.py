"""Conditions as MongoDB's filters.

A plain `{_id: {$gte: 5}}` matches only numbers, so a chunk from 5 to "a" would be empty, and a
collection of mixed keys would lose documents. Inside `$expr` a comparison follows the one order
that spans every type, which is also that of the index and of a sort, under the collection's
collation. It takes an array as one value, and a missing field as less than any.
"""

import json
from typing import Any

import bsonjs
from bson.raw_bson import RawBSONDocument

from gatekeeper.databases.conditions import AllOf, AnyOf, Bound, Condition, Not, Ranked
from gatekeeper.databases.definitions import is_lifted
from gatekeeper.databases.mongodb.cursors import BRACKETS, Bracket, bracket_of
from gatekeeper.model.columns import Column

_OPERATORS = {"<": "$lt", "<=": "$lte", ">": "$gt", ">=": "$gte"}
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}


def filter_of(where: Condition) -> dict[str, Any]:
    return {"$expr": _expression(where, negated=False)}


def within(column: Column, bracket: Bracket) -> Condition:
    ends = (bracket.lower, bracket.upper)
    return AllOf(tuple(Bound([column], operator, (value,)) for operator, value in ends))


def literal(text: str) -> RawBSONDocument:
    """An expression for a value in extended JSON. Raises `ValueError` if that is not one value."""
    return RawBSONDocument(bsonjs.loads(json.dumps({"$literal": json.loads(text)})))


def _expression(where: Condition, *, negated: bool) -> object:
    """The server uses no index under a `$not`, so a negation is carried down to the comparisons."""
    match where:
        case Not(term):
            return _expression(term, negated=not negated)
        case Bound(columns, operator, values):
            (column,), (value,) = columns, values
            comparison = _OPERATORS[_OPPOSITES[operator] if negated else operator]
            return {comparison: [f"${column.name}", literal(str(value))]}
        case Ranked(column) if not is_lifted(column):
            return not negated  # Every `_id` has its place, even a null one.
        case Ranked(column, like):
            brackets = [bracket_of(str(like[0]))] if like else BRACKETS
            return _expression(AnyOf(tuple(within(column, b) for b in brackets)), negated=negated)
        case AllOf(terms) | AnyOf(terms):
            joined = "$and" if isinstance(where, AllOf) != negated else "$or"
            return {joined: [_expression(term, negated=negated) for term in terms]}
