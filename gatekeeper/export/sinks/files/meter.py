"""Takes a file's measure as it is written, so that it need not be read again."""

import hashlib
import io
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa

from gatekeeper.export.evolution.evolution import Batches


class Meter(io.RawIOBase):
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._digest = file, hashlib.sha256()
        self.rows = self.size = 0

    @property
    def sha256(self) -> str:
        return self._digest.hexdigest()

    def counted(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            self.rows += len(batch)
            yield batch

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._digest.update(data)
        self._file.write(data)
        self.size += len(data)
        return len(data)

    def tell(self) -> int:
        return self.size
