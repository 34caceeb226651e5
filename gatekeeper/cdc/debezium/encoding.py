"""How a declared column may look in Debezium's rows, whatever the connector's settings are."""

import re

from gatekeeper.model.columns import Column
from gatekeeper.model.facets import BYTES, TEXT, agree
from gatekeeper.model.types import (
    Choice,
    Decimal,
    Float,
    Int,
    List,
    Map,
    Opaque,
    Plain,
    Record,
    Sized,
    Temporal,
    Type,
    Union,
)
from gatekeeper.schemas.avro.names import legal_name

_BOOLEAN = Plain("boolean")
_INTEGERS: dict[Int, tuple[Type, ...]] = {
    # MySQL's BOOLEAN is a TINYINT that is sent as a boolean if the connector saw it so declared.
    Int(8): (Int(8), Int(16), _BOOLEAN),
    Int(8, signed=False): (Int(16), _BOOLEAN),
    Int(16, signed=False): (Int(32),),
    Int(24): (Int(32),),
    Int(24, signed=False): (Int(32),),
    Int(32, signed=False): (Int(64),),
    Int(64, signed=False): (Int(64), Decimal(20, 0)),
}
_ORACLE_INTEGERS = {3: Int(8), 5: Int(16), 10: Int(32), 19: Int(64)}
"""A NUMBER with no fraction and fewer digits than this is sent as that integer."""

_MYSQL_DOUBLE = re.compile(r"double(\(.*\))?( unsigned)?( zerofill)?")
_SENT_ARRAYS = re.compile(
    r"(smallint|integer|bigint|oid|real|double precision|numeric|boolean|text|character|bpchar"
    r"|citext|bytea|date|time|timestamp|uuid|json|jsonb)\b"
)
"""PostgreSQL's other arrays, those of domains among them, are unknown to the connector."""
_UNKNOWN_ARRAYS = List(TEXT), List(BYTES)
_ESCAPES = str.maketrans("\0\b\n\r\t", "0bnrt", "\\")

_ILLEGAL_IN_AVRO = re.compile(r"[^A-Za-z0-9_]")
_ESCAPED_IN_AVRO_UNICODE = re.compile(r"^[0-9]|[^A-Za-z0-9]")


def carries(declared: Column, encoded: Column) -> bool:
    """Whether rows could show the declared type as the encoded one, in any handling mode.

    Only the types are compared, and a side with no type fits anything.
    """
    if declared.type is None or encoded.type is None:
        return True
    if may_be_left_out(declared) and encoded.type in _UNKNOWN_ARRAYS:
        return True
    if encoded.type in (_oracle_integer(declared), _mysql_real(declared)):
        return True
    return _carries(declared.type, encoded.type)


def may_be_converted(declared: Column | None, encoded: Column | None) -> bool:
    """Whether a converter that we do not know could send the one as the other.

    None turns a `decimal(10,2)` into a `decimal(12,4)`, or gives an enum other members. Such facets
    are copied from the declaration, so rows that have others are of another declaration.
    """
    if not (declared and encoded and declared.type and encoded.type) or carries(declared, encoded):
        return False
    one, other = (t.element if isinstance(t, List) else t for t in (declared.type, encoded.type))
    return not (isinstance(one, Decimal | Choice | Sized) and type(one) is type(other))


def respells_members(one: Column | None, other: Column | None) -> bool:
    """Whether two rows list the same members of an enum, as two statements wrote them."""
    if not (one and other and isinstance(one.type, Choice) and isinstance(other.type, Choice)):
        return False
    return one.nullable == other.nullable and _carries(one.type, other.type)


def may_be_left_out(declared: Column | None) -> bool:
    """Whether its type may be one that the connector does not know, and so leaves out of rows."""
    match declared and declared.native and declared.type:
        case Opaque() | Record() | List(Opaque() | Record()):
            return True
        case List(element) if declared and not isinstance(element, Choice):
            return not _SENT_ARRAYS.match(declared.native or "")
    return False


def spellings(name: str) -> set[str]:
    """The names under which rows may carry a column, a table or a topic prefix."""
    underscored = _ILLEGAL_IN_AVRO.sub(lambda found: "_" * len(_code_units(found[0])), name)
    escaped = _ESCAPED_IN_AVRO_UNICODE.sub(
        lambda found: "".join(f"_u{unit}" for unit in _code_units(found[0])), name
    )
    return {name, "_" * underscored[:1].isdigit() + underscored, escaped, legal_name(name)}


def _carries(declared: Type, encoded: Type) -> bool:
    match declared, encoded:
        case Opaque(), _:
            # Nothing is known of the type, so nothing of its encodings.
            return True
        case List(element), List(carried):
            return _carries(element, carried)
        case List(Sized("bits", 1)), Plain("boolean"):
            return True  # The connector takes `bit[]` for a `bit`, and sends nulls.
        case Temporal(kind, _, zoned), Temporal():
            # `time.precision.mode` can choose any unit for any precision.
            return (kind, zoned) == (encoded.kind, encoded.zoned)
        case Map(), Map():
            return True
        case Choice(kind, tuple(members)), Choice(_, tuple(sent)) if kind == encoded.kind:
            return list(map(_unescaped, members)) == list(map(_unescaped, sent))
        case Record(), Sized("bytes" | "string"):
            return True  # Its text, under `include.unknown.datatypes`.
        case Record() | Union(), _:
            return declared == encoded
    return any(agree(form, encoded) for form in _forms(declared))


def _forms(declared: Type) -> tuple[Type, ...]:
    match declared:
        case Int():
            return _INTEGERS.get(declared, (declared,))
        case Float(32):
            # MySQL's FLOAT(m,d), and every FLOAT before Debezium 2.
            return declared, Float(64)
        case Decimal(precision, int(scale)) if scale < 0:
            # PostgreSQL keeps a scale in 11 bits, which the connector reads with no sign.
            return declared, Decimal(precision, scale % 2048), Float(64), TEXT
        case Decimal():
            return declared, Float(64), TEXT
        case Sized("bytes"):
            return declared, TEXT
        case Sized("string", length):
            # MariaDB declares JSON as a LONGTEXT.
            large = not isinstance(length, int) or length >= 1 << 24
            return (declared, Plain("json")) if large else (declared,)
        case Sized("bits", 1):
            return declared, _BOOLEAN
        case Choice() | Plain("interval" | "uuid" | "json" | "xml"):
            return declared, TEXT
        case Map():
            return (Plain("json"),)
        case Temporal("time", zoned=False):
            # MySQL's TIME can pass 24 hours, so the `structured` mode sends it as a duration.
            return (Plain("interval"),)
    return (declared,)


def _unescaped(member: str) -> str:
    """MySQL's connector lists a member as the statement wrote it, and the server as it reads it."""
    return member.translate(_ESCAPES).rstrip(" ")


def _mysql_real(declared: Column) -> Float | None:
    """MySQL keeps a REAL as a DOUBLE, and a connector that saw it declared sends 32 bits."""
    return Float(32) if _MYSQL_DOUBLE.fullmatch(declared.native or "") else None


def _oracle_integer(declared: Column) -> Int | None:
    match declared.type:
        case Decimal(int(precision), int(scale)) if scale <= 0:
            if (declared.native or "").startswith("number"):
                fits = (t for digits, t in _ORACLE_INTEGERS.items() if precision - scale < digits)
                return next(fits, None)
    return None


def _code_units(character: str) -> list[str]:
    """Debezium adjusts names one UTF-16 unit at a time."""
    return character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
