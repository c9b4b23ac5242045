"""The compile cache on disk, and the bounded caches in memory."""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Generic, TypeVar

import platformdirs

DISK_LIMIT_BYTES = 1 << 30
_ABANDONED_S = 3600
"""A half-written entry of this age was left by a process that was killed."""
_CHECKSUM_BYTES = hashlib.sha256().digest_size

Value = TypeVar("Value")

while_building: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext
"""Surrounds every build. A worker sets it, to stop the clock of its time limit."""


def cache_dir() -> Path:
    """Follows XDG_CACHE_HOME."""
    return platformdirs.user_cache_path("kernellab") / "compiled"


def cached(key: object, build: Callable[[], bytes]) -> bytes:
    """What `build` gave for `key` (anything JSON holds) before, or gives now.

    An entry carries a checksum of its key and contents and appears by a rename, so a torn, corrupt
    or misplaced one is rebuilt. A cache that is full, read-only or open to other users only costs
    the time to build.
    """
    name = hashlib.sha256(json.dumps(key).encode()).hexdigest()
    try:
        path = private_folder() / name
    except OSError:
        with while_building():
            return build()
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        if entry[:_CHECKSUM_BYTES] == _checksum(name, entry[_CHECKSUM_BYTES:]):
            return entry[_CHECKSUM_BYTES:]
    with while_building():
        contents = build()
    with contextlib.suppress(OSError):
        write_atomically(path, _checksum(name, contents) + contents)
        _evict_oldest(path.parent)
    return contents


def write_atomically(path: Path, contents: bytes) -> None:
    """Readers see the old file or the new one, even if this process is killed."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        partial = Path(folder, "file")
        partial.write_bytes(contents)
        partial.replace(path)


def _checksum(name: str, contents: bytes) -> bytes:
    return hashlib.sha256(name.encode() + contents).digest()


def private_folder() -> Path:
    folder = cache_dir()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    # Entries are machine code that this process will run.
    if status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise PermissionError(f"other users can write to {folder}")
    if status.st_mode & 0o077:
        folder.chmod(0o700)
    return folder


def _evict_oldest(folder: Path) -> None:
    entries = []
    for entry in list(os.scandir(folder)):
        with contextlib.suppress(FileNotFoundError):  # Other processes are at work here too.
            status = entry.stat()
            if entry.is_file():
                entries.append((status, entry.path))
            elif time.time() - status.st_mtime > _ABANDONED_S:
                shutil.rmtree(entry.path)
    total = sum(status.st_size for status, _ in entries)
    for status, path in sorted(entries, key=lambda entry: entry[0].st_mtime):
        if total <= DISK_LIMIT_BYTES:
            break
        Path(path).unlink(missing_ok=True)
        total -= status.st_size


class BoundedCache(Generic[Value]):
    """A dict that drops its oldest entries past a count or a weight. A hit takes no lock."""

    def __init__(self, max_entries: int, max_bytes: int = 0) -> None:
        self._values: dict[Hashable, Value] = {}
        # Not the dict's own order: finding its first key steps over every one that was deleted.
        self._oldest_first: deque[tuple[Hashable, int]] = deque()
        self._held_bytes = 0
        self._max_entries, self._max_bytes = max_entries, max_bytes
        self._lock = threading.Lock()
        self.get = self._values.get
        os.register_at_fork(after_in_child=self._renew_lock)

    def put(self, key: Hashable, value: Value, nbytes: int = 0) -> Value:
        """A key that is there already gets the new value, and keeps its age and weight."""
        values, entries = self._values, self._oldest_first
        with self._lock:
            values[key] = value
            if len(values) > len(entries):
                entries.append((key, nbytes))
                self._held_bytes += nbytes
            while len(values) > self._max_entries or self._held_bytes > self._max_bytes:
                if len(values) == 1:
                    break
                oldest, weight = entries.popleft()
                del values[oldest]
                self._held_bytes -= weight
        return value

    def clear(self) -> None:
        with self._lock:
            self._values.clear()
            self._oldest_first.clear()
            self._held_bytes = 0

    def __len__(self) -> int:
        return len(self._values)

    def _renew_lock(self) -> None:
        self._lock = threading.Lock()
