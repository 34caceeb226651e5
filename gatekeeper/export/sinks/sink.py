"""What a run needs of a destination. One contract suite runs on every kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from gatekeeper.config.exports import Write
from gatekeeper.export.evolution.evolution import Batches, Evolution
from gatekeeper.export.manifest import Manifest, PartFile
from gatekeeper.model.columns import ColumnSet


@dataclass(frozen=True)
class Load:
    """Rows that are about to be staged, and how they are to join those that are there."""

    write: Write
    shape: ColumnSet
    """Their columns, with the lengths and other facets that Arrow's types lack. A column that is
    cast has its new type. The key is the one to merge by; for other writes it may be empty."""
    evolution: Evolution

    @property
    def schema(self) -> pa.Schema:
        return self.evolution.after


class Sink(ABC):
    """Rows are staged out of readers' sight, and then committed together with the manifest.

    So after a crash at any point, the destination holds the rows of one manifest, and says which.
    Building a sink reads its manifest, and creates nothing. Whatever was staged reads back equal,
    in whichever types the destination stores it; a value that it would alter is an `InputError`.
    """

    manifest: Manifest | None
    """As last read or written. None if the export has never written here."""
    warn: Callable[[str], object] = staticmethod(lambda _: None)
    """Tells the operator. The run sets it, and only the run's own thread may call it."""

    @abstractmethod
    def require_writable(self) -> None:
        """Raises if a run would fail for want of a grant or a bucket. It leaves nothing behind."""

    @abstractmethod
    def require_fit(self, load: Load) -> None:
        """Raises `Held`, with the way out, if it cannot take such rows. It changes nothing."""

    def expect(self, renames: Mapping[str, str]) -> None:  # noqa: B027 - Most make their own.
        """Before `read`, names the renames that the table's owner may have made already."""

    @abstractmethod
    def writing(self, state_dir: Path) -> AbstractContextManager[None]:
        """Shuts out other runs or raises `Refused`, and finishes what a killed one left half done.

        It reads the manifest again. Everything that writes is called inside it.
        """

    @abstractmethod
    def stage(self, load: Load, chunk: int, fingerprint: str, batches: Batches) -> PartFile:
        """Writes rows that are in the load's schema. Several threads may call this, and `keep`."""

    @abstractmethod
    def intact(self, part: PartFile) -> bool:
        """Whether a part of the manifest, or of its checkpoint, is still as it was written."""

    @abstractmethod
    def save(self, manifest: Manifest) -> None:
        """Stores a new checkpoint or watermark. The rows that were delivered stay as they are."""

    @abstractmethod
    def commit(
        self,
        load: Load,
        parts: Sequence[PartFile],
        manifest: Manifest,
        deletes: pa.Table | None = None,
    ) -> Manifest:
        """Evolves the earlier rows, adds the staged parts, and stores the manifest, as one step.

        It returns the manifest with the destination's own `parts` or `table_rows`, and the load's
        schema. A merge removes the rows whose keys are in `deletes` first, and of two rows with
        one key it keeps the later. With no parts at all, the columns still come into being.
        `Held` and `InputError` leave every row as it was.
        """

    @abstractmethod
    def read(self, keys: pa.Table | None = None) -> Iterator[pa.RecordBatch]:
        """Streams the delivered rows in the manifest's schema, oldest first where that is known.

        With `keys`, only the rows that have one of its rows' values in its columns.
        """

    @abstractmethod
    def damage(self) -> list[str]:
        """A line for each delivered file that is missing or changed, or for a missing table."""

    @abstractmethod
    def keep(self, name: str, note: bytes) -> None:
        """Stores up to 1 MB beside the rows. The name is hexadecimal, and a hash of the note."""

    @abstractmethod
    def kept(self, name: str) -> bytes | None:
        """None if it is gone."""

    @abstractmethod
    def sweep(self) -> None:
        """Removes the staged parts and the notes that neither manifest nor checkpoint names."""

    def close(self) -> None:  # noqa: B027 - Not every sink has a connection.
        """Releases its connections."""
