import base64
import socket
import ssl
from contextlib import closing
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest
import trustme

from gatekeeper.config.sections import RegistrySettings
from gatekeeper.decision.registration import Outage, Unfit
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.model.verdicts import Subject
from gatekeeper.registry.protocol import Registry
from gatekeeper.registry.remote import Remote
from gatekeeper.registry.subjects import Subjects
from tests.registry.confluent import serving
from tests.registry.contract import baseline
from tests.registry.serving import connect

SECRET = "s3cret-value"
BASIC = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=lambda _: None))


def scripted(answer, url="http://localhost/apis/ccompat/v7/", **settings):
    """A registry whose server is a function, and the requests that it gets."""
    requests = []

    def handle(request):
        requests.append(request)
        return answer(request)

    remote = Remote(RegistrySettings(url=url, **settings), httpx.MockTransport(handle))
    return Registry(remote), requests


def always(status, **response):
    return lambda _: httpx.Response(status, **response)


@pytest.mark.parametrize(
    ("settings", "header"),
    [
        ({"username": "me", "password": SECRET}, BASIC),
        ({"url": f"http://me:{SECRET}@localhost"}, BASIC),
        ({"token": f"{SECRET}\n"}, f"Bearer {SECRET}"),
    ],
)
def test_credentials_are_sent_and_never_shown(settings, header):
    registry, requests = scripted(always(401, text=f"bad login {header}"), **settings)
    with pytest.raises(Unavailable, match=r"401 Unauthorized: check registry\.username") as raised:
        registry.ping()
    assert [request.headers["authorization"] for request in requests] == [header]
    assert SECRET not in f"{raised.value} {raised.value.__cause__} {requests[0].url}"


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "localhost:8081"},
        {"url": "ftp://localhost"},
        {"url": "http://localhost:99999"},
        {"url": f"http://me:{SECRET}/x@localhost"},
        {"url": f"http://me:1/{SECRET}@localhost"},
        {"url": f"http://me:1#{SECRET}@localhost"},
        {"url": "http://localhost", "token": f"{SECRET}\nmore"},
        {"url": "http://localhost", "token": SECRET, "username": "me"},
        {"url": "https://localhost", "ca_file": "missing.pem"},
        {"url": "https://localhost", "cert_file": "missing.pem"},
        {"url": "https://localhost", "key_file": "key.pem"},
        {"url": "http://localhost", "cert_file": "cert.pem"},
        {"url": "http://localhost", "token": SECRET, "token_file": "token"},
        {
            "url": "http://localhost",
            "oauth": {"token_url": f"login/{SECRET}", "client_id": "me", "client_secret": SECRET},
        },
    ],
)
def test_a_bad_setting_is_named_without_its_secret(settings):
    with pytest.raises(InputError, match=r"^registry") as raised:
        connect(**settings)
    assert SECRET not in str(raised.value)


@pytest.mark.parametrize(("subject", "sent"), [("a/b c+", b"a%2Fb%20c%2B"), ("..", b"%2E%2E")])
def test_a_subject_stays_one_segment_under_the_path_of_the_url(subject, sent):
    registry, requests = scripted(always(200, json=[1]))
    assert registry.versions(subject) == [1]
    assert requests[0].url.raw_path == b"/apis/ccompat/v7/subjects/%s/versions" % sent


def test_a_passing_fault_is_retried():
    replies = iter([httpx.Response(500), httpx.Response(429), httpx.Response(200, json={"id": 7})])
    registry, _ = scripted(lambda _: next(replies))
    assert registry.register("orders", '"int"').id == 7


@pytest.mark.parametrize(
    ("answer", "message", "tries"),
    [
        (always(503, text="<html>"), "503 Service Unavailable", 3),
        (always(429, headers={"Retry-After": "60"}), "429 Too Many Requests", 1),
        (always(302, headers={"Location": "/login"}), "302 Found", 1),
        (always(404, text="<html>"), r"check registry\.url", 1),
        (always(200, text="<html>"), r"check registry\.url", 1),
    ],
)
def test_an_answer_that_cannot_be_used_is_an_outage(answer, message, tries):
    registry, requests = scripted(answer)
    with pytest.raises(Unavailable, match=message):
        registry.ping()
    assert len(requests) == tries


def test_a_server_that_never_answers_does_not_hang_the_caller():
    with closing(socket.create_server(("127.0.0.1", 0))) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with connect(url, timeout=0.05) as registry, pytest.raises(Unavailable, match="timed out"):
            registry.ping()


def test_an_outage_answers_for_the_whole_batch():
    registry, requests = scripted(always(500))
    batch = [baseline(table=f"t{i}", id="int32") for i in range(500)]
    answers = Subjects(registry, "gk").register(batch)
    assert [type(answer) for answer in answers] == [Outage] * 500
    assert len(requests) <= 4 * 3


def test_a_forbidden_subject_holds_no_other():
    def answer(request):
        if "gk.secret" in request.url.path:
            return httpx.Response(403, json={"error_code": 40301, "message": "not yours"})
        return httpx.Response(200, json={"id": 1, "version": 1})

    registry, _ = scripted(answer)
    batch = [baseline(table=table, id="int32") for table in ["secret", *"abcdefgh"]]
    forbidden, *others = Subjects(registry, "gk").register(batch)
    assert forbidden == Outage("the registry answered 403: not yours")
    assert {type(answer) for answer in others} == {Subject}


def test_subjects_are_listed_past_a_registry_s_own_page_size():
    names = [f"s{i:02}" for i in range(25)]
    registry, _ = scripted(
        lambda r: httpx.Response(200, json=names[int(r.url.params["offset"]) :][:10])
    )
    assert registry.subjects() == names


@pytest.mark.parametrize("registered_meanwhile", [[], ["a"]])
def test_subjects_are_listed_past_where_apicurio_2_stops(registered_meanwhile):
    def answer(request):
        if "/ccompat/" in request.path:
            first = sorted(names)[:1000]
            names.extend(name for name in registered_meanwhile if name not in names)
            return 200, first
        query = dict(parse_qsl(urlsplit(request.path).query))
        page = names[int(query["offset"]) :][: int(query["limit"])]
        return 200, {"artifacts": [{"id": name} for name in page], "count": len(names)}

    names = [f"s{i:04}" for i in range(2100)]
    with serving(answer) as url, connect(f"{url}/apis/ccompat/v6", timeout=60) as registry:
        assert registry.subjects() == sorted(names)


def test_a_schema_that_is_not_avro_is_bad_input():
    registry, _ = scripted(always(200, json={"schema": "{}", "schemaType": "JSON"}))
    with pytest.raises(InputError, match="schema 5 is JSON"):
        registry.schema("5")


def test_a_private_authority_is_trusted_only_when_it_is_configured(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with serving(lambda _: (200, ["AVRO"]), context) as url:
        with connect(url, ca_file=tmp_path / "ca.pem", timeout=60) as registry:
            registry.ping()
        with (
            connect(url, timeout=60) as registry,
            pytest.raises(Unavailable, match="CERTIFICATE_VERIFY"),
        ):
            registry.ping()


@pytest.mark.parametrize(
    ("status", "code", "kind"),
    [
        *((status, status, Unfit) for status in (400, 413, 414)),
        *((422, code, Unfit) for code in (42201, 42208, 42209)),
        *((status, status, Outage) for status in (401, 403, 404, 408, 429, 500)),
        (422, 42205, Outage),
    ],
)
def test_only_a_fault_of_the_schema_is_a_final_answer(status, code, kind):
    registry, _ = scripted(always(status, json={"error_code": code, "message": "no"}))
    (answer,) = Subjects(registry, "gk").register([baseline(id="int32")])
    assert type(answer) is kind
    assert str(status) in answer.message


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        (
            f'Invalid schema {{schema={{"default":"{SECRET}"}}}} with refs [] of type AVRO, '
            f'details: Invalid default for field pin: "{SECRET}" not a "int"',
            "Invalid schema ... details: Invalid default for field pin: ...",
        ),
        ("Invalid default for field pin: 4711 not a string", "Invalid default for field pin: ..."),
        (f"It can't take '{SECRET}'", "It can't take ..."),
        ("Schema is over 1000000 bytes.", "Schema is over 1000000 bytes."),
    ],
)
def test_a_refusal_gives_the_registry_s_words_and_none_of_the_schema(said, shown):
    registry, _ = scripted(always(422, json={"error_code": 42201, "message": said}))
    answers = Subjects(registry, "gk").register([baseline(id="int32")])
    assert answers == [Unfit(f"the registry answered 422: {shown}")]
