"""The ledger's records, with a journal of what changed since they were last made durable."""

from collections import defaultdict
from collections.abc import Iterator, MutableMapping
from itertools import islice
from urllib.parse import quote

MARK = '{"version":1}'
"""A record whose key says it all."""


class StateRecords:
    """Versioned JSON texts, under keys such as `table/shop.sales.orders`.

    They are parsed only when touched, which keeps a restart fast and its memory small.
    """

    def __init__(self) -> None:
        self._sections: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._journal: list[tuple[str, str, str | None]] = []

    def section(self, kind: str, source: str | None = None) -> "Section":
        name = kind if source is None else f"{kind}:{quote(source, safe='')}"
        return Section(name, self._sections[name], self._journal)

    def load(self, key: str, text: str | None) -> None:
        """Restores a durable record, or its removal."""
        section, _, name = key.partition("/")
        self._put(section, name, text)

    def drain(self) -> dict[str, str | None]:
        """The records to make durable; None removes one. It empties the journal."""
        before: dict[tuple[str, str], str | None] = {}
        for section, name, text in self._journal:
            before.setdefault((section, name), text)
        self._journal.clear()
        after = {(section, name): self._sections[section].get(name) for section, name in before}
        return {"/".join(key): text for key, text in after.items() if text != before[key]}

    def savepoint(self) -> int:
        return len(self._journal)

    def roll_back(self, savepoint: int) -> None:
        while len(self._journal) > savepoint:
            self._put(*self._journal.pop())

    def _put(self, section: str, name: str, text: str | None) -> None:
        if text is None:
            self._sections[section].pop(name, None)
        else:
            self._sections[section][name] = text


class Section(MutableMapping[str, str]):
    def __init__(
        self, name: str, records: dict[str, str], journal: list[tuple[str, str, str | None]]
    ) -> None:
        self._name, self._records, self._journal = name, records, journal

    def __getitem__(self, key: str) -> str:
        return self._records[key]

    def __setitem__(self, key: str, text: str) -> None:
        if (old := self._records.get(key)) != text:
            self._journal.append((self._name, key, old))
            self._records[key] = text

    def __delitem__(self, key: str) -> None:
        self._journal.append((self._name, key, self._records.pop(key)))

    def __contains__(self, key: object) -> bool:
        return key in self._records

    def __iter__(self) -> Iterator[str]:
        return iter(self._records)

    def __len__(self) -> int:
        return len(self._records)

    def ends(self, most: int) -> list[str]:
        """The first keys and the last, up to so many of each, without a look at those between."""
        last = list(islice(reversed(self._records), most))
        return list(dict.fromkeys([*islice(self._records, most), *reversed(last)]))
