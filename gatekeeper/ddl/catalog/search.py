"""Finds the records that may hold a name, so that a thousand `DROP INDEX` do not each read all."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import count

SCANS = 16
"""Searches that read every record before an index is made, which costs about as much as those."""

_WORD = re.compile(r"\w+")


def as_stored(text: str) -> str:
    return json.dumps(text)[1:-1]


class WordIndex:
    """It must be told of every write to the records."""

    def __init__(self, records: Mapping[str, str]) -> None:
        self._records, self._searches = records, 0
        self._keys: defaultdict[str, set[str]] = defaultdict(set)
        """By each word of their records."""
        self._indexed: dict[str, tuple[int, str]] = {}
        """Each key's place among the records, and the text that its words were taken from."""
        self._written: dict[str, None] = {}
        self._places = count()

    def written(self, key: str) -> None:
        if self._searches <= SCANS:
            return
        if key in self._records:
            self._written[key] = None
        else:
            self._written.pop(key, None)
            self._remove(key)

    def candidates(self, *names: str) -> list[str]:
        """In the records' order: the keys of all that have these whole names, and maybe others."""
        if not (words := _WORD.findall(" ".join(map(as_stored, names)))):
            return list(self._records)
        self._searches += 1
        if self._searches <= SCANS:
            return list(self._records)
        self._index(self._records if self._searches == SCANS + 1 else self._written)
        rarest, *others = sorted((self._keys.get(word, set()) for word in words), key=len)
        return sorted(rarest.intersection(*others), key=self._indexed.__getitem__)

    def _index(self, keys: Iterable[str]) -> None:
        for key in keys:
            place, text = self._remove(key), self._records[key]
            self._indexed[key] = next(self._places) if place is None else place, text
            for word in _words(key, text):
                self._keys[word].add(key)
        self._written = {}

    def _remove(self, key: str) -> int | None:
        """Gives the place that it had."""
        if key not in self._indexed:
            return None
        place, text = self._indexed.pop(key)
        for word in _words(key, text):
            self._keys[word].remove(key)
            if not self._keys[word]:
                del self._keys[word]
        return place


def _words(key: str, text: str) -> set[str]:
    return set(_WORD.findall(f"{as_stored(key)} {text}"))
