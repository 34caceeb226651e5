"""A folder on a disk or in a bucket, through fsspec. Names are relative to it."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import IO

import fsspec
from fsspec.implementations.local import LocalFileSystem

from gatekeeper.export.definition import Definition
from gatekeeper.model.errors import GatekeeperError, InputError, Unavailable


class Store:
    def __init__(self, export: Definition) -> None:
        try:
            self.fs, root = fsspec.url_to_fs(export.directory, **export.settings.storage)
        except (ImportError, ValueError, TypeError) as error:
            raise InputError(f"exports.{export.name}.to: {error}") from None
        except OSError as error:
            raise Unavailable(f"exports.{export.name}.to: {error}") from None
        self.root: str = root.rstrip("/")

    def require_writable(self) -> None:
        """Writes a file that readers pass over, and removes it. No directory is made."""
        with self.errors():
            folder = self.root
            while isinstance(self.fs, LocalFileSystem) and not self.fs.exists(folder):
                folder = str(Path(folder).parent)
            self.fs.pipe_file(probe := f"{folder}/.gatekeeper-{uuid.uuid4().hex}", b"")
            self.fs.rm_file(probe)

    def make(self, folder: str = "") -> None:
        with self.errors():
            self.fs.makedirs(self._path(folder), exist_ok=True)

    def names(self, folder: str = "") -> set[str]:
        self.fs.invalidate_cache()
        with self.errors(), suppress(FileNotFoundError):
            paths = self.fs.ls(self._path(folder), detail=False)
            return {path.rstrip("/").rpartition("/")[2] for path in paths}
        return set()

    def read(self, name: str) -> bytes | None:
        with self.errors(), suppress(FileNotFoundError):
            return bytes(self.fs.cat_file(self._path(name)))
        return None

    def checksum(self, name: str) -> tuple[int, str] | None:
        """The file's size and SHA-256."""
        with self.errors(), suppress(FileNotFoundError), self.fs.open(self._path(name)) as file:
            size, digest = 0, sha256()
            while block := file.read(1 << 20):
                size += len(block)
                digest.update(block)
            return size, digest.hexdigest()
        return None

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        with self.errors(OSError), self.fs.open(self._path(name)) as file:
            yield file

    @contextmanager
    def create(self, name: str) -> Iterator[IO[bytes]]:
        with self.errors(OSError), self.fs.open(self._path(name), "wb") as file:
            yield file
            if isinstance(self.fs, LocalFileSystem):
                file.flush()
                os.fsync(file.fileno())

    def move(self, name: str, to: str) -> None:
        with self.errors():
            self.fs.mv(self._path(name), self._path(to))

    def remove(self, name: str) -> None:
        with self.errors():
            if self.fs.exists(self._path(name)):
                self.fs.rm_file(self._path(name))

    @contextmanager
    def errors(self, kind: type[Exception] = Exception) -> Iterator[None]:
        """A store's client may raise anything. Around other code, only OSError is the store's."""
        try:
            yield
        except GatekeeperError:
            raise
        except (PermissionError, NotADirectoryError, FileExistsError) as error:
            raise InputError(f"cannot write to {self.root}: {error}") from error
        except kind as error:
            raise Unavailable(f"cannot write to {self.root}: {error}") from error

    def _path(self, name: str) -> str:
        return f"{self.root}/{name}"
