"""Says who wrote an observation, which Kafka does not tell its readers.

The signature is the record's last member, over all that is before it. So it is still there when a
decider forwards the record, and a reader that knows nothing of it passes over it.
"""

import hashlib
import hmac
import re
from collections.abc import Mapping
from typing import NamedTuple

from pydantic import SecretStr

from gatekeeper.config.http import TokenSettings
from gatekeeper.config.sections import Config

SIGNATURE_BYTES = len(',"signature":""') + 64
_SIGNATURE = re.compile(rb',"signature":"([0-9a-f]{64})"\}')


class Signer(NamedTuple):
    name: str = ""
    token: TokenSettings | None = None
    """None for the worker itself."""


def signed(record: str, secret: SecretStr | None, topic: str) -> str:
    """`record` is a JSON object. The topic is signed too, as one secret may serve several."""
    if secret is None:
        return record
    signature = _signature(hashlib.sha256(record[:-1].encode()).digest(), secret, topic)
    return f'{record[:-1]},"signature":"{signature}"}}'


def signers(config: Config) -> dict[SecretStr, Signer]:
    """By their secrets. Empty unless signatures are enforced."""
    signing = config.signing
    if not (signing.key and signing.enforce):
        return {}
    named = {entry.token: Signer(name, entry) for name, entry in config.http.tokens.items()}
    return named | dict.fromkeys((signing.key, *signing.other_keys), Signer())


def signer(record: bytes, known: Mapping[SecretStr, Signer], topic: str) -> Signer | None:
    """None if it is not signed, or with none of these secrets."""
    end = max(len(record) - SIGNATURE_BYTES - 1, 0)
    if not (found := _SIGNATURE.fullmatch(record, end)):
        return None
    digest, given = hashlib.sha256(record[:end]).digest(), found[1].decode()
    for secret, who in known.items():
        if hmac.compare_digest(_signature(digest, secret, topic), given):
            return who
    return None


def _signature(digest: bytes, secret: SecretStr, topic: str) -> str:
    return hmac.digest(secret.get_secret_value().encode(), topic.encode() + digest, "sha256").hex()
