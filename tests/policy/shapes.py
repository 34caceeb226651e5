"""Short ways to write shapes."""

from gatekeeper.model.columns import Column, ColumnSet


def column(name, text):
    """`int32` is NOT NULL, `int32?` is nullable, and `int32 = 5` has a default."""
    text, _, default = text.partition(" = ")
    return Column(
        name=name, type=text.removesuffix("?"), nullable=text.endswith("?"), default=default or None
    )


def shape(key=None, /, **columns):
    """Each column is given as text, or as a dict of its facets."""
    return ColumnSet(
        columns=[
            Column(name=name, **each) if isinstance(each, dict) else column(name, each)
            for name, each in columns.items()
        ],
        key=key,
    )


TYPES = [
    *("boolean", "date", "year", "interval", "uuid", "json", "xml"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 24, 32, 64)),
    *("float32", "float64"),
    *("decimal", "decimal(8,2)", "decimal(10,2)", "decimal(10,4)", "decimal(9,0)", "decimal(20,0)"),
    *("decimal(2,2)", "decimal(3,1)"),
    *(
        "string",
        "string(1)",
        "string(40)",
        "string(80)",
        "bytes",
        "bytes(16)",
        "bits(1)",
        "bits(8)",
    ),
    *(f"{kind}({p})" for kind in ("time", "timestamp", "timestamptz") for p in (0, 3, 4, 6, 7)),
    "timetz(6)",
    *("enum('a','b')", "enum('b','a')", "enum('a','b','cc')", "set('a','b')", "set('a')"),
    *("list<int32>", "list<int64?>", "map<string,int32>", "map<int32,string?>"),
    *("record<a:int32>", "record<a:int64,b:string?>", "union<int32,string>", "opaque('point')"),
]
