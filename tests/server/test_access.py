import pytest
from pydantic import ValidationError

from gatekeeper.config.http import HttpSettings, WebhookSettings
from tests.ddl import canaries
from tests.server.serving import CREATE_ORDERS, ORDERS, TOKENS, configured, serving

LIMIT = 2000
FOR_HTML = {"Accept": "text/html, */*"}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    http = {"tokens": TOKENS, "max_body_bytes": LIMIT}
    with serving(configured(tmp_path_factory.mktemp("guarded"), http)) as client:
        client.sign_in("on-call")
        client.apply(CREATE_ORDERS)
        yield client


@pytest.fixture
def api(guarded):
    guarded.headers.pop("Authorization", None)
    return guarded


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    with serving(configured(tmp_path_factory.mktemp("local"))) as client:
        client.apply(CREATE_ORDERS)
        yield client


@pytest.mark.parametrize(
    "path", ["/", f"/tables/{ORDERS}", "/api/v1/tables", "/openapi.json", "/subjects", "/nothing"]
)
def test_everything_needs_a_token(api, path):
    answer = api.get(path)
    assert answer.status_code == 401
    assert answer.headers["WWW-Authenticate"].startswith("Basic")


@pytest.mark.parametrize(
    ("name", "path", "status", "text"),
    [
        (None, "/", 401, "Give your token as the password"),
        ("dashboard", "/nothing", 404, "No such page"),
        ("dashboard", "/?state=<b>", 422, "query.state"),
    ],
)
def test_a_browser_is_refused_with_a_page(api, name, path, status, text):
    if name:
        api.sign_in(name)
    answer = api.get(path, headers=FOR_HTML)
    assert (answer.status_code, answer.headers["Content-Type"][:9]) == (status, "text/html")
    assert text in answer.text
    assert ("WWW-Authenticate" in answer.headers) == (status == 401)
    assert api.get("/static/page.css").is_success
    assert api.get(path).json()["error_code"] == status


@pytest.mark.parametrize("path", ["/api/v1/tables", "/api/v2", "/subjects", "/schemas/ids/1"])
def test_the_apis_refuse_in_json_whatever_is_asked_for(api, path):
    assert api.get(path, headers=FOR_HTML).json()["error_code"] == 401


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/metrics"])
def test_probes_and_scrapes_need_none_and_name_no_table(api, path):
    assert "orders" not in api.get(path).raise_for_status().text


@pytest.mark.parametrize(
    "header", [b"Bearer wrong", b"Bearer", b"Basic !", b"Basic \xe9", b"Digest x"]
)
def test_a_wrong_or_garbled_token_is_refused(api, header):
    assert api.get("/", headers={"Authorization": header}).status_code == 401


def test_the_pages_script_is_told_of_a_wrong_token_and_asked_for_a_missing_one(api):
    def scheme(**headers):
        answer = api.get("/", headers={"X-Status-Page": "1", **headers})
        return answer.status_code, answer.headers["WWW-Authenticate"].split()[0]

    assert [scheme(Authorization="Basic OnJldm9rZWQ="), scheme()] == [
        (401, "Bearer"),
        (401, "Basic"),
    ]


def test_the_history_names_the_token_and_not_the_user_that_came_with_it(api):
    auth = ("somebody else", TOKENS["on-call"]["token"])
    api.post(f"/api/v1/tables/{ORDERS}/pause", json={"reason": "basic"}, auth=auth)
    last = api.get(f"/api/v1/tables/{ORDERS}/history", auth=auth).json()["history"][-1]
    assert (last["actor"], last["reason"]) == ("on-call", "basic")


@pytest.mark.parametrize(
    ("name", "statuses"),
    [
        ("dashboard", [200, 200, 403, 403, 403, 403, 403, 403]),
        ("pipeline", [200, 200, 200, 200, 403, 403, 403, 403]),
        ("on-call", [200, 200, 200, 200, 200, 200, 409, 409]),
    ],
)
def test_each_role_may_do_its_own_and_what_lesser_ones_may(api, name, statuses):
    api.sign_in(name)
    answers = [
        api.get("/api/v1/tables"),
        api.submit("CREATE TABLE t (id INT)", "/api/v1/check"),
        api.submit(f"CREATE TABLE {name} (id INT)"),
        api.post("/subjects/s/versions", json={"schema": '"int"'}),
        api.command("pause", reason="x"),
        api.command("resume"),
        api.command("accept", fingerprint="another", reason="x"),
        api.command("admit", fingerprint="another", reason="x"),
    ]
    assert [answer.status_code for answer in answers] == statuses
    assert ("<dialog" in api.get(f"/tables/{ORDERS}").text) == (name == "on-call")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:9", "Host": "localhost:9"}, 200),
        ({"Sec-Fetch-Site": "same-origin", "Origin": "https://behind-a-proxy.test"}, 200),
    ],
)
def test_only_the_page_itself_may_have_a_browser_send_commands(local, headers, status):
    assert local.post(f"/api/v1/tables/{ORDERS}/resume", headers=headers).status_code == status


def test_a_link_from_another_site_opens_the_page(local):
    assert local.get("/", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("LocalHost:8080", 200),
        ("[::1]:8080", 200),
        ("[::1]", 200),
        ("127.0.0.1", 200),
        ("rebound.test:8080", 421),
        ("127.0.0.1.rebound.test", 421),
    ],
)
def test_without_tokens_only_loopback_names_are_served(local, host, status):
    assert local.get("/api/v1/tables", headers={"Host": host}).status_code == status


def test_with_tokens_any_name_is_served(api):
    api.sign_in("dashboard")
    assert api.get("/", headers={"Host": "gatekeeper.test"}).status_code == 200


@pytest.mark.parametrize("path", ["/api/v1/ddl", "/subjects/s/versions"])
def test_a_body_over_the_limit_is_refused_whether_or_not_it_is_announced(api, path):
    api.sign_in("on-call")
    announced = api.post(path, content=b" " * (LIMIT + 1))
    assert announced.status_code == 413
    assert str(LIMIT) in announced.json()["message"]
    assert api.post(path, content=iter([b" " * LIMIT, b" "])).status_code == 413


def test_answers_forbid_inline_scripts_and_framing(local):
    policy = local.get("/").headers["Content-Security-Policy"]
    assert "script-src 'self';" in policy
    assert "frame-ancestors 'none'" in policy


@pytest.mark.parametrize(
    ("section", "settings", "fault"),
    [
        (HttpSettings, {"tokens": {"a": {"token": "private"}}}, "16 or more"),
        (HttpSettings, {"tokens": {n: {"token": "private" * 3} for n in "ab"}}, "same token"),
        (HttpSettings, {"listen": "8080"}, "host:port"),
        (HttpSettings, {"listen": "localhost:80800"}, "host:port"),
        (WebhookSettings, {"url": "hooks.test/private"}, "https://"),
    ],
)
def test_bad_settings_are_refused_without_showing_a_secret(section, settings, fault):
    with pytest.raises(ValidationError, match=fault) as refusal:
        section.model_validate(settings)
    assert "private" not in str(refusal.value)


def test_a_producer_submits_the_ddl_of_its_own_sources_only(tmp_path):
    tokens = {"pipeline": TOKENS["pipeline"] | {"sources": ["shop"]}}
    with serving(configured(tmp_path, {"tokens": tokens})) as client:
        client.sign_in("pipeline")
        assert client.submit("CREATE TABLE t (a int)").status_code == 200
        assert client.submit("CREATE TABLE t (a int)", source="other").status_code == 403


def test_local_state_keeps_of_a_call_only_what_its_routine_needs(tmp_path):
    with serving(configured(tmp_path)) as client:
        client.apply(canaries.SETUPS["mysql"], f"CALL tenant('acme', '{canaries.WORD}')")
        client.apply(f"SET @key = '{canaries.WORD}'; ALTER TABLE acme COMMENT '{canaries.WORD}'")
        assert client.verdict("shop.sales.acme")["action"] == "resume"
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert b"acme" in stored
    assert canaries.WORD.encode() not in stored
