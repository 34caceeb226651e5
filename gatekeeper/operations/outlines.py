"""A table's outlines in words, for `status` and the page alike."""

from typing import NamedTuple

from gatekeeper.inside.columns import is_same_column
from gatekeeper.model.contents import Contents, Inside
from gatekeeper.model.outlines import VALUELESS, Kind, Path, path_text
from gatekeeper.model.verdicts import Verdict


class Line(NamedTuple):
    path: str
    usual: str
    new: str
    """The kinds that nobody has accepted."""
    remark: str


def lines(contents: Contents) -> list[Line]:
    usual, new = contents.usual.kinds, contents.contested.kinds

    def line(path: Path) -> Line:
        kinds = usual.get(path, set())
        remarks = {
            "may be null": Kind.NULL in kinds,
            "may be absent": Kind.ABSENT in kinds,
            "gone from the latest rows": path in contents.gone,
        }
        return Line(
            path_text(contents.column, path),
            " or ".join(sorted(kinds - VALUELESS)),
            " or ".join(sorted(new.get(path, ()))),
            ", ".join(remark for remark, holds in remarks.items() if holds),
        )

    return [line(path) for path in sorted({*usual, *new})]


def learning(verdict: Verdict) -> list[str]:
    """Where a new kind is still taken as usual. That is so of a named column with no row, too."""
    named = (verdict.inside or Inside()).among(column.name for column in verdict.columns or ())
    begun = {contents.column for contents in verdict.contents}
    unseen = (column for column in named if not any(is_same_column(column, b) for b in begun))
    return [*(contents.name() for contents in verdict.contents if contents.learning), *unseen]


def learning_period(verdict: Verdict) -> str:
    return f"the kinds in the first {(verdict.inside or Inside()).learning_rows:,} rows are usual"
