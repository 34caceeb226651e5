"""What is refused, or worked out, before any server is asked."""

import pytest
from pydantic import ValidationError

from gatekeeper.config.exports import ExportSettings
from gatekeeper.config.relays import RelayTarget
from gatekeeper.databases.connect import connect
from gatekeeper.databases.definitions import field_of_documents
from gatekeeper.export.manifest import Watermark
from gatekeeper.export.planning.lookback import behind
from gatekeeper.model.errors import InputError
from tests.stack.servers import HOST, free_port

URL = f"mongodb://{HOST}/sales"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"table": None, "query": "SELECT 1"}, "takes no `query`"),
        ({"snapshot": True}, "not read in a `snapshot`"),
        ({"chunk": {"column": "total"}}, "cut by `_id`"),
        ({"chunk": {"days": 1}}, "cut by `_id`"),
        ({"chunk": {"by": "range"}}, "cut by `_id`"),
        ({"key": "email"}, "`key` is `_id`"),
        ({"types": {"_id": "int64"}}, "cannot change it"),
        ({"types": {"a..b": "int64"}}, "name a field"),
        ({"cursor": "$ROOT"}, "name a field"),
    ],
)
def test_settings_that_a_collection_cannot_follow_are_refused(settings, words):
    with pytest.raises(ValidationError, match=words):
        ExportSettings.model_validate({"url": URL, "table": "orders", "to": "out"} | settings)


def test_a_relays_target_is_no_collection():
    with pytest.raises(ValidationError, match="a database URL starts with"):
        RelayTarget(url=URL)


@pytest.mark.parametrize(
    "url",
    [
        "mongodb://me:se/cret@{server}/sales",
        "mongodb://me:se@cret@{server}/sales",
        "mongodb://me:se%cret@{server}/sales",
        "mongodb://me:secret@{server}/sales?secret=1",
        "mongodb://me:secret@{server}/sales?readPreference=secret",
        "mongodb+srv://me:secret@{server}/sales",
    ],
)
def test_a_malformed_url_is_refused_and_not_quoted(url):
    with pytest.raises(InputError, match="URL is malformed") as refused:
        connect(url.format(server=f"{HOST}:{free_port()}"))
    assert "cret" not in str(refused.value)


@pytest.mark.parametrize(
    ("value", "lookback", "expected"),
    [
        ('{"$date":"2024-05-01T12:00:00Z"}', 0.5, '{"$date":"2024-05-01T11:59:59.500Z"}'),
        ('{"$date":"1970-01-01T00:00:00Z"}', 1, '{"$date":{"$numberLong":"-1000"}}'),
        ('{"$oid":"65f00010ffffffffffffffff"}', 0, '{"$oid":"65f000100000000000000000"}'),
        ('{"$oid":"65f00010ffffffffffffffff"}', 16, '{"$oid":"65f000000000000000000000"}'),
        ('{"$timestamp":{"t":5,"i":7}}', 9, '{"$timestamp":{"t":0,"i":0}}'),
        ("9007199254740995", 2, '{"$numberDecimal":"9007199254740993"}'),
        ('"text"', 0, '"text"'),
    ],
)
def test_lookback_counts_in_the_watermarks_own_type(value, lookback, expected):
    mark = Watermark(columns=(field_of_documents("at"),), values=(value,))
    assert behind(mark, lookback) == (expected,)


def test_lookback_cannot_count_in_text():
    mark = Watermark(columns=(field_of_documents("at"),), values=('"2024-05-01"',))
    with pytest.raises(InputError, match="`lookback` needs"):
        behind(mark, 1)
