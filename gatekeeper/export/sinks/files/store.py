"""A folder on a disk or in a bucket, through fsspec. Names are relative to it.

A store's client may wait for ever, as s3fs does on an upload that the server has stopped reading.
So every call to one runs on a thread of its own, which is left behind if it takes too long.
"""

import io
import os
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from hashlib import file_digest
from pathlib import Path
from typing import IO, Any, Self, TypeVar

import fsspec
from fsspec.implementations.local import LocalFileSystem
from fsspec.spec import AbstractBufferedFile
from fsspec.utils import get_protocol

from gatekeeper.databases.watchdog import in_background
from gatekeeper.export.definition import Definition
from gatekeeper.model.errors import InputError, Unavailable

_T = TypeVar("_T")

STAGING = "_staging"

_BUCKETS = {"s3", "s3a", "gs", "gcs", "abfs", "abfss", "az", "oss"}
_BLOCK_BYTES = 8 * 1024 * 1024
"""What one request moves, and so what an open file holds in memory."""
_COPIED_PER_SECOND = 1024 * 1024
_INTERRUPTED_SECONDS = 5


class Store:
    def __init__(self, fs: Any, root: str, patience: float, *, in_bucket: bool) -> None:
        """`patience` is the seconds that one request may take."""
        self._fs, self._patience, self._in_bucket = fs, patience, in_bucket
        self.root = root.rstrip("/")
        self.url: str = fs.unstrip_protocol(self.root)
        self.is_local = isinstance(fs, LocalFileSystem)
        self._stalled = False

    @classmethod
    def of(cls, export: Definition) -> Self:
        settings, in_bucket = export.settings, get_protocol(export.directory) in _BUCKETS
        options = {"use_listings_cache": False} if in_bucket else {}
        try:
            fs, root = fsspec.url_to_fs(export.directory, **options | settings.storage)
        except (ImportError, ValueError, TypeError) as error:
            raise InputError(f"exports.{export.name}.to: {error}") from None
        except OSError as error:
            raise Unavailable(f"exports.{export.name}.to: {error}") from None
        return cls(fs, root, settings.storage_timeout, in_bucket=in_bucket)

    def require_writable(self) -> None:
        """Writes a file that readers pass over, and removes it. No directory is made."""
        self._require_bucket()
        folder = self.root
        while self.is_local and not self._fs.exists(folder):
            folder = str(Path(folder).parent)
        with self._errors():
            self._call(self._fs.pipe_file, probe := f"{folder}/.gatekeeper-{uuid.uuid4().hex}", b"")
            self._call(self._fs.rm_file, probe)

    def prepare(self) -> None:
        self._require_bucket()
        self.make()

    def make(self, folder: str = "") -> None:
        """A bucket has no folders, and its client would make the bucket instead."""
        if not self._in_bucket:
            with self._errors():
                self._call(self._fs.makedirs, self._path(folder), exist_ok=True)

    def names(self, folder: str = "") -> set[str]:
        self._fs.invalidate_cache()
        with self._errors(), suppress(FileNotFoundError):
            listed = self._call(self._fs.ls, path := self._path(folder), detail=False)
            # A console's "create folder" leaves an empty object of the folder's own name.
            return {each.rpartition("/")[2] for each in {p.rstrip("/") for p in listed} - {path}}
        return set()

    def read(self, name: str) -> bytes | None:
        self._fs.invalidate_cache(self.root)
        with self._errors(), suppress(FileNotFoundError):
            return bytes(self._call(self._fs.cat_file, self._path(name)))
        return None

    def checksum(self, name: str) -> tuple[int, str] | None:
        """The file's size and SHA-256."""
        with self._errors(), suppress(FileNotFoundError), self._opened(name, "rb") as file:
            digest = file_digest(file, "sha256")
            return file.tell(), digest.hexdigest()
        return None

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        with self._errors():
            try:
                with self._opened(name, "rb") as file:
                    yield file
            except FileNotFoundError:
                raise InputError(f"{self._path(name)} is missing") from None

    @contextmanager
    def create(self, name: str) -> Iterator[IO[bytes]]:
        with self._errors(), self._opened(name, "wb") as file:
            yield file
            if self.is_local:
                file.flush()
                os.fsync(file.fileno())

    def put(self, name: str, content: bytes) -> None:
        """In one step, so that a crash leaves the old content or the new."""
        if self._in_bucket:
            self.pipe(name, content)
            return
        with self.create(draft := f"{STAGING}/{uuid.uuid4().hex}") as file:
            file.write(content)
        self.move(draft, name)

    def pipe(self, name: str, content: bytes, *, if_absent: bool = False) -> None:
        """Straight to its place."""
        mode = "create" if if_absent else "overwrite"
        with self._errors():
            self._call(self._fs.pipe_file, self._path(name), content, mode=mode)

    def copy(self, name: str, to: str, size: int = 0) -> None:
        longer = size / _COPIED_PER_SECOND
        with self._errors():
            self._call(self._fs.cp_file, self._path(name), self._path(to), longer=longer)

    def move(self, name: str, to: str, size: int = 0) -> None:
        if self._in_bucket:  # There `mv` is a copy too, and takes a `[` in a path for a pattern.
            self.copy(name, to, size)
            self.remove(name)
            return
        with self._errors():
            self._call(self._fs.mv, self._path(name), self._path(to))

    def remove(self, name: str) -> None:
        with self._errors(), suppress(FileNotFoundError):
            self._call(self._fs.rm_file, self._path(name))

    def _require_bucket(self) -> None:
        """Some servers make one for any write to it. An account that may not ask has found it."""
        if self._in_bucket:
            bucket = self.root.partition("/")[0]
            with self._errors(), suppress(PermissionError):
                try:
                    self._call(self._fs.info, bucket)
                except FileNotFoundError:
                    raise InputError(
                        f"cannot write to {self.url}: there is no bucket {bucket!r}. "
                        "Mend `to`, or create the bucket"
                    ) from None

    @contextmanager
    def _opened(self, name: str, mode: str) -> Iterator[Any]:
        if self.is_local:
            with Path(self._path(name)).open(mode) as local:
                yield local
            return
        file = self._call(self._fs.open, self._path(name), mode, block_size=_BLOCK_BYTES)
        try:
            watched = _Watched(file, self._call)
            yield io.BufferedReader(watched, 1 << 16) if mode == "rb" else watched
        finally:
            if self._stalled and isinstance(file, AbstractBufferedFile):
                file.closed = True  # Or the garbage collector would close it, and wait.
            elif not self._stalled:
                self._call(file.close)

    def _call(self, function: Callable[..., _T], *args: Any, longer: float = 0, **kw: Any) -> _T:
        """After one stall every call fails at once, so that the cleanup does not wait again."""
        if self.is_local:
            return function(*args, **kw)
        answer: Future[_T] = Future()
        if not self._stalled:
            call = partial(function, *args, **kw)
            answer = in_background(partial(_answer, call), "store")
            try:
                wait([answer], self._patience + longer)
            except BaseException:
                # A write must not land after the lease is given up.
                wait([answer], _INTERRUPTED_SECONDS)
                raise
            finally:
                self._stalled = self._stalled or not answer.done()
        if not answer.done():
            raise Unavailable(f"{self.url} gave no answer for {self._patience:g} s")
        return answer.result()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (PermissionError, NotADirectoryError, FileExistsError) as error:
            raise InputError(f"cannot write to {self.root}: {error}") from error
        except OSError as error:
            raise Unavailable(f"cannot write to {self.root}: {error}") from error

    def _path(self, name: str) -> str:
        return f"{self.root}/{name}" if name else self.root


def _answer(call: Callable[[], _T]) -> _T:
    """A client may raise anything, and whatever it raises is the store's failure."""
    try:
        return call()
    except OSError:
        raise
    except Exception as error:
        raise OSError(error) from None


class _Watched(io.RawIOBase):
    def __init__(self, file: Any, call: Callable[..., Any]) -> None:
        self._file, self._call = file, call

    def readable(self) -> bool:
        return True

    writable = seekable = readable

    def readinto(self, buffer: Any) -> int:
        data = self._call(self._file.read, len(buffer))
        memoryview(buffer).cast("B")[: len(data)] = data
        return len(data)

    def write(self, data: Any) -> int:
        self._call(self._file.write, data)
        return len(data)

    def seek(self, offset: int, whence: int = 0) -> int:
        self._file.seek(offset, whence)
        return int(self._file.tell())
