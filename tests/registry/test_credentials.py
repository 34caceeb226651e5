"""Bearer tokens and client certificates, against servers of our own on loopback."""

import base64
import logging
import ssl
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs

import httpx
import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from gatekeeper.model.errors import InputError, Unavailable
from tests.registry.confluent import serving
from tests.registry.serving import connect, running_front

SECRET = "s3cret+value"
CLOUD = {"logical_cluster": "lsrc-1", "identity_pool_id": "pool-1"}


class Issuer:
    """A token server, and a registry that takes the tokens in `valid`."""

    def __init__(self):
        self.valid, self.forms, self.headers, self.instead = set(), [], [], None

    def token(self, request):
        self.forms.append(parse_qs(request.body.decode()))
        login = base64.b64decode(request.headers["Authorization"].removeprefix("Basic ")).decode()
        if login != f"me:{SECRET}":
            return 401, {"error": "invalid_client", "error_description": f"{login} is unknown"}
        if self.instead:
            return self.instead
        self.valid.add(token := f"s3cret-{len(self.forms)}")
        return 200, {"access_token": token, "token_type": "Bearer", "expires_in": "3600"}

    def registry(self, request):
        self.headers.append(request.headers)
        if request.headers["Authorization"].removeprefix("Bearer ") in self.valid:
            return 200, ["AVRO"]
        return 401, {"error_code": 401, "message": request.headers["Authorization"]}


@pytest.fixture
def issuer(caplog):
    caplog.set_level(logging.DEBUG)
    issuer = Issuer()
    with serving(issuer.token) as token_url, serving(issuer.registry) as issuer.url:
        issuer.oauth = {"token_url": token_url, "client_id": "me", "client_secret": SECRET}
        yield issuer
    assert "s3cret" not in "".join(record.getMessage() for record in caplog.get_records("call"))


def failure(registry):
    with pytest.raises(Unavailable) as raised:
        registry.ping()
    assert "s3cret" not in f"{raised.value} {raised.value.__cause__}"
    return str(raised.value)


def test_threads_share_one_token_which_goes_with_confluent_cloud_s_headers(issuer):
    oauth = issuer.oauth | {"scope": "registry read"}
    with connect(issuer.url, oauth=oauth, timeout=60, **CLOUD) as registry:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: registry.ping(), range(8)))
        issuer.valid.clear()
        registry.ping()
    assert issuer.forms == [{"grant_type": ["client_credentials"], "scope": ["registry read"]}] * 2
    sent = {(h["target-sr-cluster"], h["Confluent-Identity-Pool-Id"]) for h in issuer.headers}
    assert sent == {("lsrc-1", "pool-1")}


@pytest.mark.parametrize(
    ("settings", "instead", "said"),
    [
        ({"client_secret": "s3cret-wrong"}, None, "401 (invalid_client); check registry.oauth"),
        ({}, (400, {"error": SECRET}), "it answered 400"),
        ({}, (200, {"access_token": f"{SECRET}\nmore"}), "its answer holds no token"),
        ({}, (200, {"access_token": SECRET, "expires_in": "soon"}), "its answer holds no token"),
        ({}, (200, [SECRET]), "its answer holds no token"),
        ({}, (200, {"access_token": SECRET}), "401 Unauthorized: check registry.oauth, and for"),
    ],
)
def test_a_token_that_cannot_be_had_is_an_outage_that_says_why(issuer, settings, instead, said):
    issuer.instead = instead
    with connect(issuer.url, oauth=issuer.oauth | settings, timeout=60) as registry:
        assert said in failure(registry)


def test_a_token_file_is_followed_as_it_is_rotated(issuer, tmp_path):
    file = tmp_path / "token"
    with connect(issuer.url, token_file=file, timeout=60) as registry:
        assert f"registry.token_file: {file}: No such file" in failure(registry)
        for token in ("s3cret-a", "s3cret-b"):
            issuer.valid = {token}
            file.write_text(f"{token}\n")
            registry.ping()
        file.write_text("")
        registry.ping()
        issuer.valid.clear()
        assert "check registry.token_file" in failure(registry)


class Authority:
    def __init__(self, folder):
        self.ca, self.folder, self.seen = trustme.CA(), folder, []
        self.ca.cert_pem.write_to_path(folder / "ca.pem")
        self.files = {f"{name}_file": folder / f"{name}.pem" for name in ("ca", "cert", "key")}

    def server(self, verify_mode=ssl.CERT_REQUIRED):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.ca.issue_cert("127.0.0.1").configure_cert(context)
        self.ca.configure_trust(context)
        context.verify_mode = verify_mode
        return context

    def issue(self, name):
        """Writes the certificate, and returns its key."""
        issued = self.ca.issue_cert(name)
        issued.cert_chain_pems[0].write_to_path(self.folder / "new.pem")
        (self.folder / "new.pem").replace(self.files["cert_file"])
        return issued.private_key_pem.bytes()

    def answer(self, request):
        self.seen.append(request.connection.getpeercert()["subjectAltName"][0][1])
        return 200, ["AVRO"]


@pytest.fixture
def authority(tmp_path):
    authority = Authority(tmp_path)
    authority.files["key_file"].write_bytes(authority.issue("first"))
    return authority


def test_a_client_certificate_is_shown_and_its_renewal_taken_up(authority, tmp_path):
    with serving(authority.answer, authority.server()) as url:
        with connect(url, ca_file=authority.files["ca_file"], timeout=60) as registry:
            assert "cannot reach the registry" in failure(registry)
        with connect(url, timeout=60, **authority.files) as registry:
            registry.ping()
            key = authority.issue("second")
            registry.ping()
            (tmp_path / "new.pem").write_bytes(key)
            (tmp_path / "new.pem").replace(authority.files["key_file"])
            registry.ping()
    assert authority.seen == ["first", "first", "second"]


def test_an_encrypted_key_needs_its_password(authority):
    file = authority.files["key_file"]
    file.write_bytes(
        serialization.load_pem_private_key(file.read_bytes(), None).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(SECRET.encode()),
        )
    )
    with serving(authority.answer, authority.server()) as url:
        for password in (None, "wrong"):
            with pytest.raises(InputError, match=r"^registry\.cert_file: .* key_password"):
                connect(url, key_password=password, **authority.files)
        with connect(url, key_password=SECRET, timeout=60, **authority.files) as registry:
            registry.ping()


def test_the_front_reaches_its_upstream_by_certificate_and_token(authority, issuer, tmp_path):
    with (
        serving(issuer.token, authority.server(ssl.CERT_NONE)) as token_url,
        serving(issuer.registry, authority.server()) as upstream,
    ):
        oauth = issuer.oauth | {"token_url": token_url}
        registry = {"url": upstream, "oauth": oauth, "timeout": 60, **authority.files, **CLOUD}
        with running_front(tmp_path, registry=registry) as (url, _):
            for _ in ("with the first token", "after it is revoked"):
                headers = {"target-sr-cluster": "the-caller's"}
                reply = httpx.get(f"{url}/schemas/types", headers=headers, timeout=60)
                assert reply.json() == ["AVRO"]
                issuer.valid.clear()
    assert {headers["target-sr-cluster"] for headers in issuer.headers} == {"lsrc-1"}
