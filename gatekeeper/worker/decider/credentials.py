"""Carries librdkafka's security settings over to Faust, whose client does not read them."""

import asyncio
import logging
import ssl
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from aiokafka.abc import AbstractTokenProvider
from faust.auth import OAuthCredentials, SASLCredentials, SSLCredentials
from faust.types.auth import CredentialsT

from gatekeeper.kafka import oauth
from gatekeeper.kafka.settings import Settings, layered
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.oauth.tokens import Tokens
from gatekeeper.worker.decider.oidc import TokenEndpoint

_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
_MAPPED_TLS = frozenset(
    {
        "ssl.ca.location",
        "ssl.ca.pem",
        "ssl.certificate.location",
        "ssl.certificate.pem",
        "ssl.key.location",
        "ssl.key.pem",
        "ssl.key.password",
        "ssl.crl.location",
        "ssl.cipher.suites",
        "ssl.endpoint.identification.algorithm",
    }
)

# At the level DEBUG it shows each request, and this one holds the password or the token.
logging.getLogger("aiokafka.conn").addFilter(
    lambda line: "SaslAuthenticate" not in line.getMessage()
)


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """aiokafka cannot log in again on a connection. The broker ends each as its token expires, and
    aiokafka then opens another and asks here, with its place in the group kept."""

    def __init__(self, tokens: Tokens, extensions: Mapping[str, str]) -> None:
        self._tokens, self._configured, self._extensions = tokens, extensions, extensions

    async def token(self) -> str:
        """Never an expired one: aiokafka would take the broker's refusal for a welcome.

        It retries a ConnectionError, where any other would end its tasks.
        """
        try:
            token = await asyncio.to_thread(self._tokens.valid)
        except Unavailable as error:
            raise ConnectionError(str(error)) from None
        self._extensions = {**self._configured, **token.extensions}
        return token.value

    def extensions(self) -> Mapping[str, str]:
        return self._extensions


def faust_credentials(kafka: Mapping[str, object]) -> CredentialsT | None:
    """None for plain text. A setting that cannot be honoured is refused, never dropped."""
    given = {name: value for name, value in layered(kafka).items() if value != ""}
    settings = {name: str(value) for name, value in given.items()}
    protocol = settings.get("security.protocol", "PLAINTEXT").upper()
    if protocol not in _PROTOCOLS:
        raise InputError(f"kafka.security.protocol: expected one of {', '.join(_PROTOCOLS)}")
    context = _tls_context(settings) if protocol.endswith("SSL") else None
    if oauth.uses_tokens(given):
        provider = _TokenProvider(_tokens(given, settings), oauth.extensions(given))
        return OAuthCredentials(oauth_cb=provider, ssl_context=context)
    if protocol.startswith("SASL"):
        return _sasl(settings, context)
    return SSLCredentials(context) if context else None


def _tokens(given: Settings, settings: dict[str, str]) -> Tokens:
    if oauth.CALLBACK in given:
        return oauth.tokens_of(oauth.Callback.of(given))
    if not oauth.is_oidc(given):
        raise oauth.no_source()
    trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with _loading("https.ca.*"):
        _trust(trust, settings, "https")
    return Tokens(TokenEndpoint.of(settings, trust), "Kafka")


def _sasl(settings: dict[str, str], context: ssl.SSLContext | None) -> CredentialsT:
    mechanism = settings.get("sasl.mechanism")
    if mechanism not in _MECHANISMS:
        raise InputError(f"kafka.sasl.mechanism: the decider needs one of {', '.join(_MECHANISMS)}")
    for name in ("sasl.username", "sasl.password"):
        if name not in settings:
            raise InputError(f"kafka.{name}: {mechanism} needs it")
    return SASLCredentials(
        username=settings["sasl.username"],
        password=settings["sasl.password"],
        mechanism=mechanism,
        ssl_context=context,
    )


def _tls_context(settings: dict[str, str]) -> ssl.SSLContext:
    if unmapped := sorted({name for name in settings if name.startswith("ssl.")} - _MAPPED_TLS):
        raise InputError(
            f"kafka.{unmapped[0]}: the decider's client has no such setting."
            f" It takes PEM files or text, through {', '.join(sorted(_MAPPED_TLS))}"
        )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if settings.get("ssl.endpoint.identification.algorithm", "").lower() == "none":
        context.check_hostname = False
    if settings.get("enable.ssl.certificate.verification", "").lower() in ("false", "f", "0"):
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    for names, apply in (
        ("ssl.ca.*", _trust),
        ("ssl.crl.location", _revoke),
        ("ssl.cipher.suites", _limit_ciphers),
        ("ssl.certificate.* and ssl.key.*", _identify),
    ):
        with _loading(names):
            apply(context, settings)
    return context


@contextmanager
def _loading(names: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, TypeError) as error:
        # Only `strerror`: a file name may be a key that was put in the wrong setting.
        cause = getattr(error, "strerror", None) or "not valid"
        raise InputError(f"kafka.{names}: cannot be loaded: {cause}") from None


def _trust(context: ssl.SSLContext, settings: dict[str, str], prefix: str = "ssl") -> None:
    location = settings.get(f"{prefix}.ca.location", "probe")
    if pem := settings.get(f"{prefix}.ca.pem"):
        context.load_verify_locations(cadata=pem)
    elif location == "probe":
        context.load_default_certs()
    elif Path(location).is_dir():
        context.load_verify_locations(capath=location)
    else:
        context.load_verify_locations(cafile=location)


def _revoke(context: ssl.SSLContext, settings: dict[str, str]) -> None:
    if "ssl.crl.location" in settings:
        context.load_verify_locations(cafile=settings["ssl.crl.location"])
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF


def _limit_ciphers(context: ssl.SSLContext, settings: dict[str, str]) -> None:
    if "ssl.cipher.suites" in settings:
        context.set_ciphers(settings["ssl.cipher.suites"])


def _identify(context: ssl.SSLContext, settings: dict[str, str]) -> None:
    chain = "\n".join(_pem(settings, part) for part in ("certificate", "key"))
    if chain.strip():
        # Python loads a client's key only from a file. This one is private and gone at once.
        with tempfile.NamedTemporaryFile("w") as file:
            file.write(chain)
            file.flush()
            # With no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(file.name, password=settings.get("ssl.key.password", ""))


def _pem(settings: dict[str, str], part: str) -> str:
    if location := settings.get(f"ssl.{part}.location"):
        return Path(location).read_text(encoding="utf-8-sig")
    return settings.get(f"ssl.{part}.pem", "")
