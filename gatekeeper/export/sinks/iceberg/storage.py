"""A table's files: pyiceberg's way to them, and a folder of them that can be listed."""

import os
import uuid
from collections.abc import Callable
from io import BufferedWriter, FileIO
from pathlib import Path
from typing import IO, Any, TypeVar
from urllib.parse import urlsplit

from fsspec import AbstractFileSystem
from fsspec.implementations.arrow import ArrowFSWrapper
from fsspec.implementations.local import LocalFileSystem
from pyiceberg import io

from gatekeeper.export.sinks.files.store import Store

_T = TypeVar("_T")


def local_path(location: str) -> Path | None:
    is_local = urlsplit(location).scheme in ("", "file")
    return Path(LocalFileSystem._strip_protocol(location)) if is_local else None


class DurableIO(io.FileIO):
    """pyiceberg's own, but for local files, which that does not sync.

    A power cut could otherwise leave the catalog pointing at an empty file. It also spares a local
    export the import of pandas, which pyiceberg's brings with it where that is installed.
    """

    _remote: io.FileIO | None = None

    def remote(self, location: str) -> io.FileIO:
        if self._remote is None:
            properties = {k: v for k, v in self.properties.items() if k != io.PY_IO_IMPL}
            self._remote = io.load_file_io(properties, location)
        return self._remote

    def new_input(self, location: str) -> io.InputFile:
        path = local_path(location)
        return _LocalFile(location, path) if path else self.remote(location).new_input(location)

    def new_output(self, location: str) -> io.OutputFile:
        path = local_path(location)
        return _LocalFile(location, path) if path else self.remote(location).new_output(location)

    def delete(self, location: str | io.InputFile | io.OutputFile) -> None:
        location = location if isinstance(location, str) else location.location
        if path := local_path(location):
            path.unlink()
        else:
            self.remote(location).delete(location)


class _LocalFile(io.InputFile, io.OutputFile):
    def __init__(self, location: str, path: Path) -> None:
        super().__init__(location)
        self._path = path

    def __len__(self) -> int:
        return self._path.stat().st_size

    def exists(self) -> bool:
        return self._path.exists()

    def open(self, seekable: bool = True) -> IO[bytes]:
        return self._path.open("rb")

    def create(self, overwrite: bool = False) -> IO[bytes]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        return BufferedWriter(_Synced(self._path, "w" if overwrite else "x"))

    def to_input_file(self) -> io.InputFile:
        return self


class _Synced(FileIO):
    def close(self) -> None:
        if not self.closed:
            os.fsync(self.fileno())
        super().close()


class Folder(Store):
    """On the file system through which pyiceberg reaches it, with the catalog's credentials."""

    def __init__(self, files: io.FileIO, location: str, patience: float) -> None:
        in_bucket = local_path(location) is None
        super().__init__(*_file_system(files, location), patience, in_bucket=in_bucket)
        self.location = location

    def require_writable(self) -> None:
        if self.is_local:
            super().require_writable()
            return
        self.prepare()
        self.pipe(probe := f"_gatekeeper-{uuid.uuid4().hex}", b"")  # A table bucket takes no dot.
        self.remove(probe)

    def _call(self, function: Callable[..., _T], *args: Any, **options: Any) -> _T:
        """Arrow tells a refusal from an outage only in words."""
        try:
            return super()._call(function, *args, **options)
        except OSError as error:
            if "ACCESS_DENIED" in str(error):
                raise PermissionError("the storage refused the credentials") from None
            raise


def _file_system(files: Any, location: str) -> tuple[AbstractFileSystem, str]:
    if path := local_path(location):
        return LocalFileSystem(), str(path)
    if isinstance(files, DurableIO):
        files = files.remote(location)
    if hasattr(files, "fs_by_scheme"):
        scheme, host, root = files.parse_location(location)
        return ArrowFSWrapper(files.fs_by_scheme(scheme, host), skip_instance_cache=True), root
    fs = files.get_fs(urlsplit(location).scheme)
    return fs, fs._strip_protocol(location)
