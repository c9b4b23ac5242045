"""Runs steps as Dask tasks. Each Dask worker keeps a local runner, so it survives any crash."""

from __future__ import annotations

import contextlib
import pickle
import queue
import sys
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle

from kernellab import __version__
from kernellab.backends.cuda import driver
from kernellab.errors import KernelLabError, UnavailableError, require_extra
from kernellab.harness.engine.plan import TimedOptions
from kernellab.harness.engine.runner import LocalRunner, Step, Trials
from kernellab.harness.measure.jobs import Candidate, Job
from kernellab.harness.records import Machine, Retiming, Trial

_TOPIC = "kernellab-trials"
_CONNECT_S = 10
_WORKER_WAIT_S = 30
_POLL_S = 0.5
_MAX_TRIALS_PER_TASK = 16
"""A task's configs are compiled in parallel on its worker's machine."""


@dataclass(frozen=True)
class _ClusterRun:
    """One command's use of the cluster."""

    token: str
    options: TimedOptions
    versions: str


@contextlib.contextmanager
def open_cluster(address: str, options: TimedOptions) -> Iterator[DaskRunner]:
    distributed = require_extra("distributed", "cluster", "--scheduler needs Dask")
    if not (address := address.strip()):
        raise ValueError("the scheduler's address is empty; it looks like tcp://HOST:8786")
    try:
        # On these mistakes the client would hang as it closes, and then print a traceback.
        is_secure = distributed.comm.resolve_address(address).startswith(("tls:", "wss:"))
        if is_secure and not distributed.Security().get_connection_args("client")["ssl_context"]:
            raise ValueError("Dask's configuration has no certificates under distributed.comm.tls")
        client = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UnavailableError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    timing = TimedOptions(backend=options.backend, threads=options.threads)
    run = _ClusterRun(uuid.uuid4().hex, timing, _versions())
    try:
        yield DaskRunner(client, run)
    except (OSError, distributed.KilledWorker, distributed.CancelledError) as error:
        raise UnavailableError(
            f"the cluster failed; finished trials are stored, so run again to resume.\n{error}"
        ) from None
    finally:
        if client.status == "running":
            with contextlib.suppress(OSError):
                client.run(_leave, run.token, on_error="ignore")
        client.close()


class DaskRunner:
    """Sends each job to the workers that have its model of device. `machines` lists the models."""

    def __init__(self, client: Any, run: _ClusterRun) -> None:
        self._client, self._run, self.notes = client, run, list[str]()
        self._devices: dict[str, tuple[Machine, str] | None] = {}
        self._inbox: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        client.subscribe_topic(_TOPIC, lambda event: self._inbox.put(event[1]))
        _wait_for(self._live, "no worker has joined the cluster")
        found = list(dict.fromkeys(self._survey().values()))
        if not found:
            raise UnavailableError(" ".join(["No worker of the cluster can tune.", *self.notes]))
        self.machines = [machine for machine in found if machine.backend == "cuda"] or found
        if self.machines != found:
            self.notes.append("Workers with no GPU were left out.")

    def run(self, step: Step[Trial], job: Job, candidates: Sequence[Candidate]) -> Trials:
        waiting = dict(enumerate(candidates))
        while waiting:
            addresses, items = self._addresses(job.machine), list(waiting.items())
            size = min(-(-len(items) // (2 * len(addresses))), _MAX_TRIALS_PER_TASK)
            tasks = [(step, job, items[n : n + size]) for n in range(0, len(items), size)]
            with contextlib.closing(self._answers(_run, tasks, addresses)) as answers:
                for place, trial in (pair for answer in answers for pair in answer):
                    if waiting.pop(place, None):
                        yield place, trial

    def retime(self, job: Job, finalists: Sequence[Candidate], effort: float) -> Retiming:
        """Retime on one worker, so that the finalists meet on the same device."""
        while True:
            addresses = self._addresses(job.machine)
            if answers := list(self._answers(_retime, [(job, finalists, effort)], addresses)):
                return answers[0]  # type: ignore[no-any-return]

    def _live(self) -> list[str]:
        if self._client.status != "running":
            raise ConnectionError("the scheduler has gone")
        return sorted(self._client.nthreads())

    def _addresses(self, machine: Machine) -> list[str]:
        return _wait_for(
            lambda: [address for address, model in self._survey().items() if model == machine],
            f"the cluster has no worker left with {machine.device}",
        )

    def _survey(self) -> dict[str, Machine]:
        """The workers that can be used now, by address: one for each GPU."""
        live = self._live()
        asked = {
            address: self._client.submit(_describe, self._run, workers=[address], pure=False)
            for address in live
            if address not in self._devices
        }
        for address, answer in asked.items():
            self._devices[address] = None
            try:
                self._devices[address] = answer.result(_WORKER_WAIT_S)
            except Exception as error:
                self.notes.append(f"The worker {address} was left out: {error}.")
        usable: dict[str, tuple[str, Machine]] = {}
        for address in live:
            if device := self._devices[address]:
                machine, gpu = device
                if usable.setdefault(gpu or address, (address, machine))[0] != address:
                    self.notes.append(
                        f"The worker {address} was left out, since it shares its GPU with another. "
                        "Give each its own CUDA_VISIBLE_DEVICES."
                    )
        return dict(usable.values())

    def _answers(
        self, function: Callable[..., Any], tasks: Sequence[Sequence[Any]], addresses: Sequence[str]
    ) -> Generator[Any, None, None]:
        """What the tasks report early and what they return, until all end or no worker is left.

        Dask itself gives a lost worker's tasks to the others.
        """
        sender = uuid.uuid4().hex
        futures = [
            self._client.submit(function, self._run, sender, task, workers=addresses, pure=False)
            for task in map(cloudpickle.dumps, tasks)
        ]
        for future in futures:
            future.add_done_callback(lambda done: self._inbox.put((sender, done)))
        unfinished = len(futures)
        try:
            while unfinished:
                try:
                    source, message = self._inbox.get(timeout=_POLL_S)
                except queue.Empty:
                    if set(addresses).isdisjoint(self._live()):
                        return
                    continue
                if source == sender and isinstance(message, bytes):
                    yield pickle.loads(message)
                elif source == sender:
                    unfinished -= 1
                    try:
                        yield message.result(_WORKER_WAIT_S)
                    except TimeoutError:
                        return  # The worker was lost with the result in its hands.
        finally:
            for future in futures:
                future.release()


def _wait_for(find: Callable[[], list[str]], complaint: str) -> list[str]:
    deadline = time.monotonic() + _WORKER_WAIT_S
    while not (found := find()):
        if time.monotonic() > deadline:
            raise UnavailableError(f"{complaint}, after a wait of {_WORKER_WAIT_S} s")
        time.sleep(_POLL_S)
    return found


def _versions() -> str:
    return f"kernellab {__version__} on Python {sys.version_info.major}.{sys.version_info.minor}"


# The rest runs on a Dask worker.

_runners: dict[str, LocalRunner] = {}
_one_at_a_time = threading.Lock()
_ended: deque[str] = deque(maxlen=64)


@contextlib.contextmanager
def _runner(run: _ClusterRun) -> Iterator[LocalRunner]:
    """However many threads the Dask worker has, its device runs one trial."""
    with _one_at_a_time:
        if run.token in _ended:
            raise KernelLabError("the run that asked for this has ended")
        if run.token not in _runners:
            while _runners:
                _runners.popitem()[1].close()
            _runners[run.token] = LocalRunner(run.options.wanted(), run.options.environment())
        yield _runners[run.token]


def _describe(run: _ClusterRun) -> tuple[Machine, str]:
    """The machine, and its GPU's UUID: under a batch system every job's GPU is number 0."""
    if run.versions != _versions():
        raise KernelLabError(f"it has {_versions()}, and this is {run.versions}")
    with _runner(run) as runner:
        (machine,) = runner.machines
        return machine, runner.worker.call(driver.uuid, 0) if machine.backend == "cuda" else ""


def _run(run: _ClusterRun, sender: str, task: bytes) -> list[tuple[int, Trial]]:
    from distributed import get_worker

    step, job, items = pickle.loads(task)
    ended = []
    with _runner(run) as runner:
        for place, trial in runner.run(step, job, [candidate for _, candidate in items]):
            ended.append((items[place][0], trial))
            # So that the trial is stored now, and not when the whole task ends.
            get_worker().log_event(_TOPIC, (sender, pickle.dumps(ended[-1:])))
    return ended


def _retime(run: _ClusterRun, sender: str, task: bytes) -> Retiming:
    with _runner(run) as runner:
        return runner.retime(*pickle.loads(task))


def _leave(token: str) -> None:
    """Give the device back. It runs on the worker's event loop, which must not wait."""

    def close(runner: LocalRunner) -> None:
        with _one_at_a_time:
            runner.close()
            _runners.pop(token, None)

    _ended.append(token)
    if runner := _runners.get(token):
        runner.worker.interrupt()
        threading.Thread(target=close, args=(runner,), daemon=True).start()
