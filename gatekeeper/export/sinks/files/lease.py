"""Keeps two runs of an export from writing into one directory."""

import hashlib
import json
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from gatekeeper.export.sinks.files.store import Store
from gatekeeper.model.errors import GatekeeperError, InputError, Refused

LEASE_SECONDS = 60.0
_LEASE = "_lease"


@contextmanager
def exclusive(store: Store, state_dir: Path) -> Iterator[Callable[[], None]]:
    """Yields a check to make before each write, which raises if another run has taken over.

    A file lock dies with its process, so a killed run never blocks the next. An object store has
    no locks: there the file lock guards this machine, and a lease guards against the others.
    """
    if store.is_local:
        with _locked(Path(store.root, "_lock"), store.root):
            yield lambda: None
        return
    lock = (state_dir / "locks" / hashlib.sha256(store.url.encode()).hexdigest()[:16]).resolve()
    lease = _Lease(store, f"{socket.gethostname()}:{lock}")
    with _locked(lock, store.root):
        try:
            lease.take()  # A signal may come while it is being written.
            yield lease.check
        finally:
            lease.release()


@contextmanager
def _locked(path: Path, root: str) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        held = FileLock(path, thread_local=False).acquire(blocking=False)
    except Timeout:
        raise Refused(f"another run is writing to {root}") from None
    except OSError as error:
        raise InputError(f"cannot write to {root}: {error}") from error
    with held:
        yield


class _Lease:
    def __init__(self, store: Store, holder: str) -> None:
        self._store, self._holder, self._token = store, holder, uuid.uuid4().hex
        self._turn = threading.RLock()  # Some stores show a file while it is half written.
        self._released = threading.Event()

    def take(self) -> None:
        found, busy = self._read(), f"another run is writing to {self._store.root}"
        left = float((found or {}).get("until", 0)) - time.time()
        # The same holder is a dead run, since we have the file lock that it had.
        if found and left > 0 and found["holder"] != self._holder:
            raise Refused(
                f"{busy}, from {found['holder']}; if it has died, its lease ends in {left:.0f} s"
            )
        try:
            self._write(if_absent=found is None)
        except GatekeeperError:
            # Each store has its own error for a race that was lost.
            if self._read() is None or found is not None:
                raise
            raise Refused(busy) from None
        threading.Thread(target=self._renew, name="lease", daemon=True).start()

    def check(self) -> None:
        if (self._read() or {}).get("token") != self._token:
            raise Refused(f"another run has taken over {self._store.root}")

    def release(self) -> None:
        """One that cannot be removed ends by itself."""
        self._released.set()
        with self._turn, suppress(GatekeeperError):
            self.check()
            self._store.remove(_LEASE)

    def _renew(self) -> None:
        while not self._released.wait(LEASE_SECONDS / 6):
            with self._turn, suppress(GatekeeperError):  # The run's next write will meet the same.
                self.check()
                self._write(if_absent=False)

    def _read(self) -> dict[str, str] | None:
        with self._turn:
            text = self._store.read(_LEASE)
        try:
            return None if text is None else dict(json.loads(text))
        except ValueError:
            return {}

    def _write(self, *, if_absent: bool) -> None:
        until = time.time() + LEASE_SECONDS
        lease = {"version": 1, "holder": self._holder, "token": self._token, "until": until}
        self._store.pipe(_LEASE, json.dumps(lease).encode(), if_absent=if_absent)
