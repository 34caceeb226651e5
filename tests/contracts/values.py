"""For each type that a frame keeps as text: texts that spell one, and texts that do not."""

_ID = "123e4567-e89b-12d3-a456-426614174000"

TEXTS = {
    "decimal": (["12.50", "-1", ".5", "1E+3"], ["banana", "", "1,5", "NaN", "1\n", "."]),
    "decimal(80,2)": (["1.250", "9" * 78], ["1.255", "9" * 79]),
    "uuid": ([_ID, _ID.upper(), _ID.replace("-", "")], [_ID[1:], _ID + "0"]),
    "enum('a','b.')": (["a", "b."], ["A", "bc"]),
    "set('a','b.')": (["", "b.,a"], ["a,", "bc"]),
    "string(2)": (["", "é😀"], ["abc"]),
    "json": (['{"a": [1]}', "null", "1"], ["{", "NaN"]),
    "interval": (["P1Y2M3DT4.5S", "PT0S", "1 year 2 mons -3 days +04:05:06.7"], ["P", "soon"]),
    "timetz(3)": (["12:00:00.123+05:30", "24:00:00Z"], ["12:00:00", "25:00Z", "12:00:00.1234Z"]),
}
