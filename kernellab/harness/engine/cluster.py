"""Trials as Dask tasks. Each Dask worker keeps a station, so a crash costs it a child process."""

from __future__ import annotations

import contextlib
import os
import pickle
import platform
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
from kernellab.errors import KernelLabError, UnavailableError
from kernellab.harness.commands.tune.search import require_extra
from kernellab.harness.engine.runner import LocalStation, Results, Station, Test
from kernellab.harness.engine.steps import Candidate, Job
from kernellab.harness.records import Machine, Retiming, Trial

_TOPIC = "kernellab-trials"
_CONNECT_S = 10
_WORKER_WAIT_S = 30
_POLL_S = 0.5
_MAX_TRIALS_PER_TASK = 16
"""A task's configs are compiled in parallel on its worker's machine."""


@dataclass(frozen=True)
class _Visit:
    """One tuning run's use of the cluster."""

    token: str
    backend: str | None
    environment: dict[str, str]
    versions: str


@dataclass(frozen=True)
class _Seat:
    """What a Dask worker has."""

    machine: Machine
    gpu: str
    """Equal for workers that would share one."""


@contextlib.contextmanager
def open_cluster(
    address: str, backend: str | None, environment: dict[str, str], notes: list[str]
) -> Iterator[list[Station]]:
    """A station for each model of device in the cluster."""
    distributed = require_extra("distributed", "cluster", "--scheduler needs Dask")
    if not address.strip():
        raise ValueError("the scheduler's address is empty; it looks like tcp://HOST:8786")
    try:
        # On these mistakes the client would hang as it closes, and then print a traceback.
        is_secure = distributed.comm.resolve_address(address.strip()).startswith(("tls:", "wss:"))
        if is_secure and not distributed.Security().get_connection_args("client")["ssl_context"]:
            raise ValueError("Dask's configuration has no certificates under distributed.comm.tls")
        client = distributed.Client(address.strip(), timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UnavailableError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    cluster = _Cluster(client, _Visit(uuid.uuid4().hex, backend, environment, _versions()), notes)
    try:
        yield [_ClusterStation(cluster, machine) for machine in cluster.machines()]
    except (OSError, distributed.KilledWorker, distributed.CancelledError) as error:
        raise UnavailableError(
            f"the cluster failed; finished trials are stored, so run again to resume.\n{error}"
        ) from None
    finally:
        if client.status == "running":
            with contextlib.suppress(OSError):
                client.run(_leave, cluster.visit.token, on_error="ignore")
        client.close()


class _Cluster:
    def __init__(self, client: Any, visit: _Visit, notes: list[str]) -> None:
        self.client, self.visit, self._notes = client, visit, notes
        self._seats: dict[str, _Seat | None] = {}
        self.inbox: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        client.subscribe_topic(_TOPIC, lambda event: self.inbox.put(event[1]))

    def machines(self) -> list[Machine]:
        self._wait_for(self.live, "no worker has joined the cluster")
        found = list(dict.fromkeys(seat.machine for seat in self._survey().values()))
        if not found:
            raise UnavailableError(" ".join(["No worker of the cluster can tune.", *self._notes]))
        gpus = [machine for machine in found if machine.backend == "cuda"]
        if gpus and gpus != found:
            self._notes.append("Workers with no GPU were left out.")
        return gpus or found

    def live(self) -> list[str]:
        if self.client.status != "running":
            raise ConnectionError("the scheduler has gone")
        return sorted(self.client.nthreads())

    def addresses(self, machine: Machine) -> list[str]:
        def find() -> list[str]:
            return [address for address, seat in self._survey().items() if seat.machine == machine]

        return self._wait_for(find, f"the cluster has no worker left with {machine.device}")

    def _survey(self) -> dict[str, _Seat]:
        """The workers that can be used now, one for each GPU."""
        live = self.live()
        asked = {
            address: self.client.submit(_describe, self.visit, workers=[address], pure=False)
            for address in live
            if address not in self._seats
        }
        for address, answer in asked.items():
            self._seats[address] = None
            try:
                self._seats[address] = answer.result(_WORKER_WAIT_S)
            except Exception as error:
                self._notes.append(f"The worker {address} was left out: {error}.")
        seats: dict[str, tuple[str, _Seat]] = {}
        for address in live:
            seat = self._seats[address]
            if seat and seats.setdefault(seat.gpu or address, (address, seat))[0] != address:
                self._notes.append(
                    f"The worker {address} was left out, since it shares its GPU with another. "
                    "Give each its own CUDA_VISIBLE_DEVICES."
                )
        return dict(seats.values())

    def _wait_for(self, find: Callable[[], list[str]], complaint: str) -> list[str]:
        deadline = time.monotonic() + _WORKER_WAIT_S
        while not (found := find()):
            if time.monotonic() > deadline:
                raise UnavailableError(f"{complaint}, after a wait of {_WORKER_WAIT_S} s")
            time.sleep(_POLL_S)
        return found


class _ClusterStation:
    """The workers that have one model of device."""

    def __init__(self, cluster: _Cluster, machine: Machine) -> None:
        self._cluster, self.machine = cluster, machine

    def run(self, test: Test, job: Job, candidates: Sequence[Candidate]) -> Results:
        waiting = dict(enumerate(candidates))
        while waiting:
            addresses, items = self._cluster.addresses(self.machine), list(waiting.items())
            size = min(-(-len(items) // (2 * len(addresses))), _MAX_TRIALS_PER_TASK)
            tasks = [(test, job, items[n : n + size]) for n in range(0, len(items), size)]
            with contextlib.closing(self._answers(_run, tasks, addresses)) as answers:
                for place, trial in (pair for answer in answers for pair in answer):
                    if waiting.pop(place, None):
                        yield place, trial

    def final(self, job: Job, finalists: Sequence[Candidate]) -> Retiming:
        """On one worker, so that the leaders meet on the same device."""
        while True:
            addresses = self._cluster.addresses(self.machine)
            if answers := list(self._answers(_final, [(job, finalists)], addresses)):
                return answers[0]  # type: ignore[no-any-return]

    def _answers(
        self, function: Callable[..., Any], tasks: Sequence[Sequence[Any]], addresses: Sequence[str]
    ) -> Generator[Any, None, None]:
        """What the tasks report early and what they return, until all end or no worker is left.

        Dask itself gives a lost worker's tasks to the others.
        """
        cluster, sender = self._cluster, uuid.uuid4().hex
        futures = [
            cluster.client.submit(
                function,
                cluster.visit,
                sender,
                cloudpickle.dumps(task),
                workers=addresses,
                pure=False,
            )
            for task in tasks
        ]
        for future in futures:
            future.add_done_callback(lambda done: cluster.inbox.put((sender, done)))
        unfinished = len(futures)
        try:
            while unfinished:
                try:
                    source, message = cluster.inbox.get(timeout=_POLL_S)
                except queue.Empty:
                    if set(addresses).isdisjoint(cluster.live()):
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


def _versions() -> str:
    return f"kernellab {__version__} on Python {sys.version_info.major}.{sys.version_info.minor}"


# The rest runs on a Dask worker.

_stations: dict[str, LocalStation] = {}
_one_at_a_time = threading.Lock()
_ended: deque[str] = deque(maxlen=64)


@contextlib.contextmanager
def _station(visit: _Visit) -> Iterator[LocalStation]:
    """However many threads the worker has, its device runs one trial."""
    with _one_at_a_time:
        if visit.token in _ended:
            raise KernelLabError("the run that asked for this has ended")
        if visit.token not in _stations:
            while _stations:
                _stations.popitem()[1].close()
            _stations[visit.token] = LocalStation(visit.backend, visit.environment)
        yield _stations[visit.token]


def _describe(visit: _Visit) -> _Seat:
    if visit.versions != _versions():
        raise KernelLabError(f"it has {_versions()}, and this is {visit.versions}")
    with _station(visit) as station:
        first_visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0].strip()
        is_gpu = station.machine.backend == "cuda"
        return _Seat(station.machine, f"{platform.node()} {first_visible}" * is_gpu)


def _run(visit: _Visit, sender: str, task: bytes) -> list[tuple[int, Trial]]:
    from distributed import get_worker

    test, job, items = pickle.loads(task)
    ended = []
    with _station(visit) as station:
        for place, trial in station.run(test, job, [candidate for _, candidate in items]):
            ended.append((items[place][0], trial))
            # So that the trial is stored now, and not when the whole task ends.
            get_worker().log_event(_TOPIC, (sender, pickle.dumps(ended[-1:])))
    return ended


def _final(visit: _Visit, sender: str, task: bytes) -> Retiming:
    with _station(visit) as station:
        return station.final(*pickle.loads(task))


def _leave(token: str) -> None:
    """Give the device back. It runs on the worker's event loop, which must not wait."""

    def close(station: LocalStation) -> None:
        with _one_at_a_time:
            station.close()
            _stations.pop(token, None)

    _ended.append(token)
    if station := _stations.get(token):
        station.interrupt()
        threading.Thread(target=close, args=(station,), daemon=True).start()
