"""An identity provider on loopback: signed tokens for its clients, and its keys for the broker."""

import base64
import json
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.stack.handle import unique
from tests.stack.servers import HOST

SECRET = "client-s3cret"
ISSUER, AUDIENCE = "tests", "kafka"


@dataclass
class Account:
    """A client of the provider's, whose tokens name a user of Kafka's."""

    url: str
    user: str
    lifetime: float
    id: str = field(default_factory=lambda: unique("client"))
    down: bool = False
    requests: list[str] = field(default_factory=list)
    tokens: list[str] = field(default_factory=list)
    valid_until: float = 0.0

    def oidc(self):
        return {
            "sasl.oauthbearer.method": "oidc",
            "sasl.oauthbearer.token.endpoint.url": f"{self.url}/token",
            "sasl.oauthbearer.client.id": self.id,
            "sasl.oauthbearer.client.secret": SECRET,
            "sasl.oauthbearer.scope": "kafka",
            "sasl.oauthbearer.extensions": "logicalCluster=lkc-1,identityPoolId=pool-1",
        }

    def callback(self):
        return {
            "oauth_cb": "tests.stack.signer:generate_auth_token",
            "sasl.oauthbearer.config": f"{self.url}/token {self.id} {SECRET}",
        }


class Issuer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__((HOST, 0), _Handler)
        self.url = f"http://{HOST}:{self.server_port}"
        self.accounts = {}
        self._key = rsa.generate_private_key(65537, 2048)

    def account(self, user, lifetime=3600):
        account = Account(self.url, user, lifetime)
        self.accounts[account.id] = account
        return account

    def keys(self):
        public = self._key.public_key().public_numbers()
        numbers = {"n": _text(public.n.to_bytes(256)), "e": _text(public.e.to_bytes(3))}
        return {"keys": [{"kty": "RSA", "kid": "1", "use": "sig", "alg": "RS256", **numbers}]}

    def issue(self, account):
        now = int(time.time())
        expiry = now + account.lifetime
        claims = {"iss": ISSUER, "aud": AUDIENCE, "sub": account.user, "iat": now, "exp": expiry}
        parts = {"alg": "RS256", "kid": "1"}, claims
        signed = ".".join(_text(json.dumps(part).encode()) for part in parts)
        signature = self._key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        account.valid_until = max(account.valid_until, expiry)
        account.tokens.append(token := f"{signed}.{_text(signature)}")
        return {"access_token": token, "token_type": "Bearer", "expires_at": expiry}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(200, self.server.keys())

    def do_POST(self):
        form = self.rfile.read(int(self.headers["content-length"])).decode()
        if login := self.headers["authorization"]:
            name, _, secret = base64.b64decode(login.split()[1]).decode().partition(":")
        else:  # An assertion stands for both.
            name, _, secret = form.partition("assertion=")[2].partition("&")[0].partition(".")
        account = self.server.accounts[name]
        account.requests.append(form)
        # Its failures echo the secret, as a careless provider's or a proxy's may.
        if secret != SECRET:
            self._answer(401, {"error": "invalid_client", "error_description": secret})
        elif account.down:
            self._answer(503, {"error": "temporarily_unavailable", "error_description": secret})
        else:
            self._answer(200, self.server.issue(account))

    def _answer(self, status, content):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def running_issuer():
    with Issuer() as issuer:
        threading.Thread(target=issuer.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield issuer
        finally:
            issuer.shutdown()


def _text(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
