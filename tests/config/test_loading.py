import pytest

from gatekeeper.config.loading import load_config
from gatekeeper.config.rulebook import rulebook
from gatekeeper.model.errors import InputError
from gatekeeper.model.findings import Rule

CLEAN = """\
policy:
  compatibility: FULL
tables:
  "shop.*": {on_drift: warn, rules: {column-dropped: off}}
  "shop.sales.*": {compatibility: NONE}
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        (path := tmp_path / "gatekeeper.yaml").write_bytes(
            text.encode() if isinstance(text, str) else text
        )
        return load_config(path)

    return load


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("FULL", "full").replace("warn", "WARN"),
        CLEAN + "consumers:\n#  billing: {}\n",
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(load, saved):
    assert load(saved) == load(CLEAN)


def test_what_looks_like_a_number_or_a_date_stays_as_it_was_typed(load):
    config = load("kafka: {sasl.password: 0123456}\nnamespace: 2026-13-45\nworker: {partitions: 3}")
    assert (config.kafka["sasl.password"], config.namespace) == ("0123456", "2026-13-45")
    assert config.worker.partitions == 3


def test_columns_may_be_called_on_and_no(load):
    contract = load("consumers: {c: {table: t, columns: [on, no]}}").consumers["c"].contract()
    assert list(contract.by_name) == ["on", "no"]


def test_later_patterns_add_to_earlier_ones(load):
    book = rulebook(load(CLEAN))
    terms = book.terms("shop.sales.orders")
    assert (terms.level, terms.on_drift, terms.severity(Rule.COLUMN_DROPPED)) == (
        "NONE",
        "warn",
        "off",
    )
    assert (book.terms("crm.t").level, book.terms("crm.t").on_drift) == ("FULL", "fail")


def test_secrets_come_from_the_environment_or_a_file_and_stay_text(load, monkeypatch, tmp_path):
    monkeypatch.setenv("PASSWORD", "a: b # ${c}")
    (tmp_path / "token").write_text("t0ken\n")
    config = load(
        "kafka:\n  sasl.password: ${PASSWORD}\n  client.id: ${UNSET_NAME:-gk}-$${x}\n"
        f"registry:\n  token: ${{file:{tmp_path / 'token'}}}\n"
    )
    assert config.kafka == {"sasl.password": "a: b # ${c}", "client.id": "gk-${x}"}
    assert config.registry.token.get_secret_value() == "t0ken"
    assert "t0ken" not in repr(config)
    assert "a: b" not in repr(config)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("polcy: {}", "unknown key 'polcy'; the nearest known one is 'policy'"),
        ("policy: {on_dirft: warn}", "policy: unknown key 'on_dirft'; the nearest .* 'on_drift'"),
        ("policy: {rules: {colum-dropped: off}}", "the nearest known one is 'column-dropped'"),
        ("policy: {on_drift: ignore}", "policy.on_drift: Input should be 'fail'"),
        ("topics: [a]\n\ntopics: [b]", ":3: the key 'topics' appears twice"),
        ("topics: ['^shop(']", "is not a regular expression"),
        ("namespace: ${UNSET_NAME}", ":1: the environment variable UNSET_NAME is not set"),
        ("kafka:\n  sasl.password: hunter2: x", ":2: mapping values are not allowed"),
        ("kafka: {sasl.password: [hunter2]}", "kafka: sasl.password must be text"),
        ("kafka: {sasl.password: *hunter2}", "undefined alias; put the value in quotes"),
        ("kafka:\n  sasl.password: !hunter2", ":2: .* put the value in quotes"),
        ("- a list", "should be a valid dictionary"),
        ("[" * 5000, "nested too deeply"),
        (b"namespace: \xe9", "not UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_config_names_the_place_and_the_cause_and_no_secret(load, text, message):
    with pytest.raises(InputError, match=message) as raised:
        load(text)
    assert "gatekeeper.yaml" in str(raised.value)
    assert "hunter2" not in str(raised.value)
