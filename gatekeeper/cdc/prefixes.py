"""Shows that each of thousands of records starts in a known way, with the looping left to C."""

import struct
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import repeat
from operator import itemgetter

_LONGEST_NUMBER = 7
"""Bytes that fit a 64-bit number, beside their count."""

_WINDOWS = 16, 32, 64
_MOST_ALIKE = 8
"""Long prefixes that one text is compared with. With more, a caller's own search is quicker."""


class Prefixes:
    """Short ones of one length, such as schema ids, are compared as numbers.

    Others are whole JSON schemas, too long to hash. A few of a text's bytes choose among them:
    those just before `end`, where the shortest has its table's name.
    """

    def __init__(self, prefixes: Collection[bytes], end: int | None = None) -> None:
        lengths = set(map(len, prefixes))
        self._width = min(lengths, default=0)
        self._numbers: set[int] = set()
        self._alike: dict[bytes, tuple[bytes, ...]] = {}
        if len(lengths) == 1 and self._width <= _LONGEST_NUMBER:
            self._numbers.update(self._as_numbers(list(prefixes)))
        elif prefixes:
            end = end or self._width
            windows = (slice(max(0, end - size), end) for size in _WINDOWS)
            choices = ((window, _grouped(prefixes, window)) for window in windows)
            window, alike = max(choices, key=lambda choice: len(choice[1]))
            self._window = itemgetter(window)
            self._alike = alike if max(map(len, alike.values())) <= _MOST_ALIKE else {}

    def cover(self, texts: Sequence[bytes]) -> bool:
        """True only if each text starts with one of them. False proves nothing."""
        if self._numbers:
            return self._numbers.issuperset(self._as_numbers(texts))
        if len(self._alike) == 1:
            return all(map(bytes.startswith, texts, repeat(*self._alike.values())))
        return bool(self._alike) and all(
            map(bytes.startswith, texts, map(self._alike.get, map(self._window, texts), repeat(())))
        )

    def _as_numbers(self, texts: Sequence[bytes]) -> tuple[int, ...]:
        # `p` cuts a text and puts its length first, so one that is too short passes for no other.
        each = f"{_LONGEST_NUMBER - self._width}x{self._width + 1}p"
        return struct.unpack(f">{len(texts)}Q", struct.pack(each * len(texts), *texts))


def any_zero_pair(texts: Sequence[bytes], at: int) -> bool:
    """Whether a text has 0 at this index and the next. Past its end, a text is all zeros."""
    width = at + 2
    heads = struct.pack(f"{width}s" * len(texts), *texts)
    either = int.from_bytes(heads[at::width]) | int.from_bytes(heads[at + 1 :: width])
    return 0 in either.to_bytes(len(texts))


def _grouped(prefixes: Collection[bytes], window: slice) -> dict[bytes, tuple[bytes, ...]]:
    groups = defaultdict(list)
    for prefix in prefixes:
        groups[prefix[window]].append(prefix)
    return {part: tuple(group) for part, group in groups.items()}
