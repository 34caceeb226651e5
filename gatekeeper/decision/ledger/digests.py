"""The little that must outlive a record, for any number of names in a fixed number of records."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, MutableMapping
from typing import Literal

from gatekeeper.model.base import Value

_BUCKETS = 64


class _Bucket(Value):
    version: Literal[1] = 1
    notes: dict[str, str] = {}
    """By the digests of their names."""


class Digests:
    """A name costs 22 bytes and its note. Names cannot be listed, only asked after."""

    def __init__(self, section: MutableMapping[str, str]) -> None:
        self._buckets = section

    def get(self, name: str) -> str | None:
        bucket, digest = _place(name)
        return self._notes(bucket).get(digest) if digest in self._buckets.get(bucket, "") else None

    def update(self, notes: Mapping[str, str]) -> None:
        news: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for name, note in notes.items():
            bucket, digest = _place(name)
            news[bucket][digest] = note
        for bucket, more in news.items():
            self._buckets[bucket] = _Bucket(notes=self._notes(bucket) | more).model_dump_json()

    def _notes(self, bucket: str) -> dict[str, str]:
        text = self._buckets.get(bucket)
        return _Bucket.model_validate_json(text).notes if text else {}


def _place(name: str) -> tuple[str, str]:
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).digest()
    return str(digest[0] % _BUCKETS), digest[1:9].hex()
