"""Kernels run in another process, so that a crash or a hang costs one row and not the session.

The worker is a fresh interpreter that never imports the caller's `__main__`. It is no sandbox.
"""

from __future__ import annotations

import contextlib
import io
import operator
import os
import pickle
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle

from kernellab.backends import cache
from kernellab.backends.cpu.threads import child_environment
from kernellab.errors import KernelLabError
from kernellab.harness.process import guards
from kernellab.harness.process.guards import WorkerDied

Item = TypeVar("Item")
Result = TypeVar("Result")
Wrapper = Callable[[str], Sequence[str]]
"""Gives the command to run a worker under, given the worker's temporary folder."""

_POLL_S = 0.2
_SERVE = "from kernellab.harness.process.worker import serve; serve()"


class Pickled:
    """A pickled object that a worker is sent once and keeps. There it arrives as the object."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.key = os.urandom(8)


class Worker(contextlib.AbstractContextManager["Worker"]):
    """One process, started when first needed and again after it dies."""

    def __init__(
        self, environment: Mapping[str, str] | None = None, wrapper: Wrapper | None = None
    ) -> None:
        self._environment = dict(environment or {})
        self._wrapper = wrapper
        self._process: subprocess.Popen[bytes] | None = None
        self._is_closed = False
        self._lock = threading.RLock()

    def __exit__(self, *_: object) -> None:
        self.close()

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result | WorkerDied]:
        """`function(item)` for every item in turn. A death loses only the item at hand.

        What `function` raises is raised here. Stopping early stops the process.
        """
        done = 0
        try:
            while done < len(items):
                self._send((function, items[done:]))
                while self._process is not None and done < len(items):
                    result = self._receive()
                    done += 1
                    yield result
        finally:
            if done < len(items):
                self._stop()

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """`function(*arguments)`, which is not expected to crash."""
        (result,) = self.map(operator.call, [partial(function, *arguments)])
        if isinstance(result, WorkerDied):
            raise KernelLabError(f"{result.cause} while it ran {function.__name__}")
        return result

    def interrupt(self) -> None:
        """From any thread: kill the process, with the compilers it runs, and start no other."""
        with self._lock:
            self._is_closed = True
            self._kill()

    def close(self) -> None:
        self.interrupt()
        self._stop()

    def _start(self) -> None:
        self._folder = tempfile.mkdtemp(prefix="kernellab-worker-")
        # Where PyTorch keeps compiled code by default, which must outlive the worker's folder.
        user = os.environ.get("USER") or os.getuid()
        inductor = os.path.join(tempfile.gettempdir(), f"torchinductor_{user}")
        environment = {
            "TORCHINDUCTOR_CACHE_DIR": inductor,
            **os.environ,
            "PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in sys.path),
            "PYTHONUNBUFFERED": "1",
            "TMPDIR": self._folder,
            **child_environment(),
            **self._environment,
        }
        prefix = self._wrapper(self._folder) if self._wrapper else ()
        (their_input, requests), (replies, their_output) = os.pipe(), os.pipe()
        self._requests = Connection(requests, readable=False)
        self._replies = Connection(replies, writable=False)
        self._delivered: set[bytes] = set()
        with open(their_input, "rb") as stdin, open(their_output, "wb") as stdout:
            self._process = subprocess.Popen(
                [*prefix, sys.executable, "-P", "-c", _SERVE, self._folder],
                stdin=stdin,
                stdout=stdout,
                env=environment,
                start_new_session=True,
            )

    def _send(self, request: object) -> None:
        with self._lock:
            if self._is_closed:
                raise KernelLabError("the worker has been closed")
            if self._process is None:
                self._start()
        stream = io.BytesIO()
        _Packer(stream, self._delivered).dump(request)
        # If the process has died, reading its reply says how.
        with contextlib.suppress(BrokenPipeError):
            self._requests.send_bytes(stream.getbuffer())

    def _receive(self) -> Any:
        assert self._process is not None
        # WNOWAIT leaves it unreaped, so that its group's number cannot pass to another process.
        wait = partial(os.waitid, os.P_PID, self._process.pid)
        try:
            # A child that it forked would keep the pipe open after its death.
            while not self._replies.poll(_POLL_S):
                if wait(os.WEXITED | os.WNOWAIT | os.WNOHANG) and not self._replies.poll():
                    raise EOFError
            result, error, has_retired = self._replies.recv()
        except (EOFError, OSError):
            wait(os.WEXITED | os.WNOWAIT)
            file = Path(self._folder, guards.HANDLER_FILE)
            handler = file.read_bytes() if file.exists() else b""
            status = self._stop()
            how = f"{signal.strsignal(-status)}" if status < 0 else f"exit status {status}"
            death = WorkerDied(status == -signal.SIGALRM, f"the worker process died ({how})")
            return pickle.loads(handler)(death) if handler else death
        if has_retired:
            self._stop()
        if error is not None:
            raise error
        return result

    def _kill(self) -> None:
        if self._process is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def _stop(self) -> int:
        with self._lock:
            if self._process is None:
                return 0
            self._kill()
            status = self._process.wait()
            self._process = None
            self._requests.close()
            self._replies.close()
            shutil.rmtree(self._folder, ignore_errors=True)
            return status


class WorkerPool(contextlib.AbstractContextManager["WorkerPool"]):
    """Workers that take tasks in the order given."""

    def __init__(self, workers: Sequence[Worker]) -> None:
        self._workers = workers
        # The last one used goes first, so that no more processes start than there is work for.
        self._idle: queue.LifoQueue[Worker] = queue.LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(len(workers))

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.interrupt()
        self._threads.shutdown()
        for worker in self._workers:
            worker.close()

    def submit(self, task: Callable[..., Result], *arguments: Any) -> Future[Result]:
        """Run `task(worker, *arguments)` on a thread of this process, with a worker to itself."""

        def run() -> Result:
            worker = self._idle.get()
            try:
                return task(worker, *arguments)
            finally:
                self._idle.put(worker)

        return self._threads.submit(run)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO, delivered: set[bytes]) -> None:
        super().__init__(stream)
        self._delivered = delivered

    def persistent_id(self, value: object) -> tuple[bytes, bytes] | None:
        if not isinstance(value, Pickled):
            return None
        data = b"" if value.key in self._delivered else value.data
        self._delivered.add(value.key)
        return value.key, data


# The rest runs in the worker.

_received: dict[bytes, object] = {}


class _Unpacker(pickle.Unpickler):
    def persistent_load(self, sent: tuple[bytes, bytes]) -> object:
        key, data = sent
        if data:
            _received[key] = pickle.loads(data)
        return _received[key]


def serve() -> None:
    requests, replies = Connection(os.dup(0), writable=False), Connection(os.dup(1), readable=False)
    # What a lab or a kernel prints or reads must not touch the replies and requests.
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    cache.while_building = lambda: guards.timeout(0)
    guards.is_serving.set()
    pid = os.getpid()
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()
    while True:
        try:
            function, items = _Unpacker(io.BytesIO(inbox.get())).load()
            for item in items:
                result = function(item)
                if os.getpid() != pid:
                    os._exit(0)  # A child that the lab forked must not answer too.
                replies.send((result, None, guards.is_retiring()))
                if guards.is_retiring():
                    break
        except BrokenPipeError:
            _end()
        except KernelLabError as error:
            replies.send((None, error, True))
        except Exception:
            failure = KernelLabError(f"the worker failed:\n{traceback.format_exc()}")
            replies.send((None, failure, True))


def _listen(requests: Connection, inbox: queue.SimpleQueue[bytes]) -> None:
    with contextlib.suppress(EOFError, OSError):
        while True:
            inbox.put(requests.recv_bytes())
    _end()


def _end() -> None:
    """The parent has gone."""
    shutil.rmtree(sys.argv[1], ignore_errors=True)
    os.killpg(0, signal.SIGKILL)
