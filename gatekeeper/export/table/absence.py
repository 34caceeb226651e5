"""Tells which fields have gone from a column's documents, although those are read in no order.

A stream says so after enough rows on end have lacked a field. In a table those may be the oldest
rows, or one chunk's. So here a field is gone only if no row of a whole run has had it.
"""

from gatekeeper.inside.documents import has_field, parsed
from gatekeeper.model.contents import Contents
from gatekeeper.model.outlines import Kind, Path, is_field


class Absence:
    def __init__(self, contents: Contents, absent_rows: int) -> None:
        self._contents, self._enough, self._read = contents, absent_rows, 0
        self._lacked = {
            path: 0
            for path, kinds in contents.outline.kinds.items()
            if path and is_field(path[-1]) and Kind.ABSENT not in kinds
        }
        """The fields that were always there and have not been seen, and how often they could be."""
        self.returned: list[Path] = []

    @property
    def gone(self) -> list[Path]:
        lost = (path for path, rows in self._lacked.items() if rows >= self._enough)
        return [path for path in lost if path not in self._contents.gone]

    def note(self, text: str | bytes | None) -> None:
        """It soon costs nothing, as the first document has most of those fields."""
        if text is None or not self._lacked:
            return
        document = parsed(text)
        self._read += 1
        for path, rows in list(self._lacked.items()):
            there = has_field(document, path, self._contents.outline)
            if there is False:
                self._lacked[path] += 1
            # One inside a rare object would have every document parsed twice.
            elif there or (not rows and self._read >= self._enough):
                del self._lacked[path]
                if there and path in self._contents.gone:
                    self.returned.append(path)
