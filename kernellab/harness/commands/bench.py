"""Checks and times every chosen config on every chosen workload."""

from __future__ import annotations

import contextlib
import hashlib
import operator
import random
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from kernellab import __version__
from kernellab.backends.cpu.threads import set_num_threads
from kernellab.backends.launch import cpu_geometry
from kernellab.backends.registry import canonical_name
from kernellab.errors import KernelLabError, UnavailableError
from kernellab.harness.engine import steps
from kernellab.harness.engine.machines import probe
from kernellab.harness.engine.steps import TIMEOUTS_S, Candidate, Job, lost_outcome
from kernellab.harness.lab.loading import Loaded
from kernellab.harness.lab.mistakes import LabError
from kernellab.harness.lab.selection import Point, Selection, ladder, workload_points
from kernellab.harness.measure import peers
from kernellab.harness.measure.dry_run import compile_only
from kernellab.harness.process.shipping import pack
from kernellab.harness.process.worker import Worker, WorkerDied, WorkerPool, usable_cores
from kernellab.harness.records import (
    BenchRun,
    Machine,
    Measurement,
    Outcome,
    Retiming,
    Row,
    Status,
    Trial,
    as_scalars,
)

Progress = Callable[[int, int, str], None]
"""Told how many steps are done, of how many, and what is being done."""

_TIMEOUT_RANGE_S = (0.01, 86400)
_LEADERS = 3
_LEADING_RATIO = 1.05
_CONFIGS_PER_COMPILE_TASK = 8
_WORKLOADS_AHEAD = 48
_MAX_GPU_HELPERS = 12
# In a new process glibc hands freed memory back at once, so a peer would pay for page faults that a
# long-running program does not, and that our pooled outputs do not either.
STEADY_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}


@dataclass(frozen=True)
class BenchOptions:
    backend: str | None = None
    seed: int = 0
    all_workloads: bool = False
    quick: bool = False
    peers: bool = False
    compile_from_bytes: int | None = None
    """If given, torch.compile is a peer on the workloads that move at least so much."""
    threads: int | None = None
    timeout_s: float | None = None

    def __post_init__(self) -> None:
        cpu_geometry(self.threads)
        check_seed_and_timeout(self.seed, self.timeout_s)

    def environment(self) -> dict[str, str]:
        return STEADY_MALLOC | ({"OMP_NUM_THREADS": str(self.threads)} if self.threads else {})


@dataclass(frozen=True)
class Workload:
    loaded: Loaded
    point: Point
    job: Job
    candidates: Sequence[Candidate]
    is_headline: bool = False

    @property
    def title(self) -> str:
        return f"{self.loaded.lab.name}: {self.point.label}"


def run_bench(
    loaded: Sequence[Loaded],
    selection: Selection,
    options: BenchOptions,
    progress: Progress = lambda *_: None,
    on_measured: Callable[[Measurement], None] = lambda _: None,
) -> BenchRun:
    labs = selection.choose_labs(loaded)
    with Worker(options.environment()) as worker, contextlib.ExitStack() as cleanup:
        machine, notes = choose_machine(worker, options.backend)
        workloads = plan(labs, selection, options, machine, notes)
        if options.compile_from_bytes is not None:
            workloads = _add_compiled_torch(workloads, options, progress)
        measurements: list[Measurement] = []
        ready = cleanup.enter_context(contextlib.closing(_made_ready(workloads, machine, progress)))
        for done, workload in enumerate(ready):
            progress(done, len(workloads), workload.title)
            try:
                measurement = measure(worker, workload, 0.34 if options.quick else 1)
            except KernelLabError as error:
                if not measurements:
                    raise
                measurement = _unmeasured(workload, error)
            if measurement.rows:
                measurements.append(measurement)
                on_measured(measurement)
        used = {row.name for each in measurements for row in each.peers() if row.timing}
        libraries = worker.call(peers.versions, sorted(used))
    sources = {each.lab.name: _source_hash(each, measurements) for each in labs}
    return BenchRun(
        __version__,
        now(),
        options.seed,
        machine,
        tuple(measurements),
        sources,
        libraries,
        tuple(dict.fromkeys(notes)),
    )


def check_seed_and_timeout(seed: int, timeout_s: float | None) -> None:
    if operator.index(seed) < 0:
        raise ValueError(f"the seed must be zero or more, not {seed}")
    if timeout_s is not None and not _TIMEOUT_RANGE_S[0] <= timeout_s <= _TIMEOUT_RANGE_S[1]:
        raise ValueError("the timeout must be from {} to {} seconds".format(*_TIMEOUT_RANGE_S))


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def choose_machine(worker: Worker, backend: str | None) -> tuple[Machine, list[str]]:
    """The named back end, else the GPU if there is one, else the CPU with a note of why."""
    names = ["cuda", "cpu"] if backend is None else [canonical_name(backend)]
    if names[0] not in ("cuda", "cpu"):
        raise UnavailableError(f"time on the {names[0]} back end is not speed; use cuda or cpu")
    reasons: list[str] = []
    for name in names:
        machine = worker.call(probe, name)
        if isinstance(machine, Machine):
            return machine, [f"No GPU is used, since {reason}." for reason in reasons]
        reasons.append(machine)
    raise UnavailableError("; and ".join(reasons))


def plan(
    labs: Sequence[Loaded],
    selection: Selection,
    options: BenchOptions,
    machine: Machine,
    notes: list[str],
) -> list[Workload]:
    """What to time. Whatever is left out that the user might expect is added to `notes`."""
    backend, workloads = machine.backend, []
    if options.quick:
        selection = replace(selection, default_configs_only=True)
    for loaded in labs:
        lab = loaded.lab
        candidates = [
            Candidate(variant.name, config)
            for variant in selection.choose_variants(lab, backend)
            for config in selection.sweep(variant)
            if machine.has_threads_for(config)
        ]
        if not ladder(lab, backend):
            notes.append(f"{lab.name} has no {backend} rung; `verify` checks it all the same.")
        if not candidates:
            continue
        if options.peers and not peers.wanted(lab, backend):
            notes.append(f"{lab.name} declares no peer for {backend}: add one with peers=.")
        for peer, is_installed in peers.wanted(lab, backend).items() if options.peers else ():
            if is_installed:
                candidates.append(Candidate(peer, is_peer=True))
            else:
                notes.append(f"The peer {peer} is not installed; see `kernellab doctor`.")
        points, headline = workload_points(lab, backend, selection)
        if not (options.all_workloads or selection.points or selection.parameters):
            points = headline or points[:1]
        if not points:
            notes.append(f"{lab.name} has no such workload on {backend}; see `kernellab list LAB`.")
        parcel, timeout_s = pack(lab), options.timeout_s or TIMEOUTS_S[backend]
        for point in points:
            job = Job(parcel, point.parameters, options.seed, machine, timeout_s)
            workloads.append(Workload(loaded, point, job, candidates, point in headline))
    if not workloads:
        reasons = dict.fromkeys(reversed(notes))
        raise LabError("\n".join([f"Nothing that was chosen can be timed on {backend}.", *reasons]))
    if selection.default_configs_only:
        notes.append("Each rung ran at its default or first config, which may not be its best.")
    return workloads


def measure(worker: Worker, workload: Workload, effort: float = 1) -> Measurement:
    """Screen every candidate, then time each rung's leaders, the peers and the copy in turns."""
    lab, job = workload.loaded.lab, workload.job
    found = screen(worker, job, workload.candidates)
    rows = [_row(workload, candidate, trial) for candidate, trial in found]
    finalists = [n for n, row in enumerate(rows) if _is_finalist(row, rows)]
    final = settle(worker, job, [found[n][0] for n in finalists], effort)
    for number, trial in zip(finalists, final.trials, strict=True):
        outcome = rows[number].outcome if trial.timing else trial.outcome
        rows[number] = replace(rows[number], outcome=outcome, timing=trial.timing)
    return Measurement(
        lab.name,
        workload.point.label,
        as_scalars(workload.point.parameters),
        final.moved_bytes,
        tuple(rows),
        ladder(lab, job.machine.backend)[-1].name,
        final.copy,
        final.flops,
        final.peak_flops,
        workload.is_headline,
    )


def _unmeasured(workload: Workload, error: KernelLabError) -> Measurement:
    """A workload that cannot be set up, say for its size, must not cost those before it."""
    row = Row("(set-up)", Outcome(Status.ERROR, str(error)))
    point = workload.point
    return Measurement(
        workload.loaded.lab.name, point.label, as_scalars(point.parameters), 0, (row,), ""
    )


def screen(
    worker: Worker, job: Job, candidates: Sequence[Candidate]
) -> list[tuple[Candidate, Trial]]:
    """Check, and briefly time, each candidate that applies. A crash or a hang is one row."""
    results = worker.map(steps.check_and_time, job, candidates)
    return [
        (
            candidate,
            Trial(lost_outcome(each, job.timeout_s)) if isinstance(each, WorkerDied) else each,
        )
        for candidate, each in zip(candidates, results, strict=True)
        if each is not None
    ]


def settle(worker: Worker, job: Job, finalists: Sequence[Candidate], effort: float = 1) -> Retiming:
    """Time candidates that have passed, in alternation. If that dies, find out who killed it."""
    job = replace(job, truth=b"")
    (final,) = worker.map(steps.retime, job, [(finalists, effort)])
    if not isinstance(final, WorkerDied):
        return final
    *alone, final = worker.map(
        steps.retime, job, [*(([each], effort) for each in finalists), ([], effort)]
    )
    if isinstance(final, WorkerDied):
        raise KernelLabError(f"{final.cause} while it timed a plain copy")
    results = [
        Trial(lost_outcome(each, job.timeout_s)) if isinstance(each, WorkerDied) else each.trials[0]
        for each in alone
    ]
    return replace(final, trials=results)


def run_once(
    loaded: Sequence[Loaded], selection: Selection, options: BenchOptions
) -> tuple[str, Row]:
    """One call of one config in this process, unchecked and untimed, for a profiler to watch."""
    with Worker(options.environment()) as worker:
        machine, notes = choose_machine(worker, options.backend)
    set_num_threads(options.threads)
    selection = replace(selection, default_configs_only=True)
    workload = plan(selection.choose_labs(loaded), selection, options, machine, notes)[0]
    candidate = [each for each in workload.candidates if not each.is_peer][-1]
    job = replace(workload.job, lab=workload.loaded.lab)
    return workload.title, _row(workload, candidate, Trial(steps.run_unchecked(job, candidate)))


def _row(workload: Workload, candidate: Candidate, trial: Trial) -> Row:
    row = Row(candidate.name, trial.outcome, as_scalars(candidate.config), trial.timing)
    if candidate.is_peer:
        return replace(row, is_peer=True)
    variant = workload.loaded.lab.variants[candidate.name]
    is_default = variant.default == candidate.config
    return replace(row, is_default=is_default, is_inaccurate=variant.inaccurate)


def _is_finalist(row: Row, rows: Sequence[Row]) -> bool:
    if row.timing is None or row.is_peer or row.is_default:
        return row.timing is not None
    rivals = (each for each in rows if each.name == row.name and not each.is_peer)
    leaders = sorted(rivals, key=lambda each: each.time_us)[:_LEADERS]
    return (
        any(row is each for each in leaders) and row.time_us <= _LEADING_RATIO * leaders[0].time_us
    )


def _drain(worker: Worker, function: Callable[..., Any], job: Job, items: Sequence[Any]) -> Any:
    """The last result, if there is one. Whatever goes wrong ahead of time shows again in time."""
    with contextlib.suppress(KernelLabError):
        last = list(worker.map(function, job, items))[-1]
        return None if isinstance(last, WorkerDied) else last
    return None


def _submit_compilations(crew: WorkerPool, workload: Workload, max_tasks: int) -> list[Future[Any]]:
    rungs = [candidate for candidate in workload.candidates if not candidate.is_peer]
    # Neighbouring workloads need the same kernels. In different orders, they share the work out.
    random.Random(workload.point.number).shuffle(rungs)
    count = min(-(-len(rungs) // _CONFIGS_PER_COMPILE_TASK), max_tasks)
    submit = partial(crew.submit, _drain, compile_only, workload.job)
    return [submit(rungs[first::count]) for first in range(count)]


def _made_ready(
    workloads: Sequence[Workload], machine: Machine, progress: Progress
) -> Generator[Workload, None, None]:
    """Each workload once spare cores have compiled its kernels and, for a GPU, found its truth."""
    if machine.backend == "cpu":
        # Nothing else may run while the CPU is being timed.
        with WorkerPool(usable_cores()) as crew:
            tasks = [_submit_compilations(crew, each, usable_cores()) for each in workloads]
            _wait(workloads, tasks, progress, "compiling")
        yield from workloads
        return
    helpers = max(usable_cores() - 2, 1)
    with WorkerPool(helpers) as crew:
        upcoming = iter(workloads)
        ahead: deque[list[Future[Any]]] = deque()
        for workload in workloads:
            while len(ahead) < _WORKLOADS_AHEAD and (later := next(upcoming, None)):
                truth = crew.submit(_drain, steps.compute_truth, later.job, [None])
                ahead.append([*_submit_compilations(crew, later, helpers), truth])
            *_, found = [task.result() for task in ahead.popleft()]
            yield replace(workload, job=replace(workload.job, truth=found or b""))


def _add_compiled_torch(
    workloads: Sequence[Workload], options: BenchOptions, progress: Progress
) -> list[Workload]:
    """Add the peer, with its cache filled by several processes before anything is timed."""
    compiled = Candidate(peers.COMPILED_TORCH, is_peer=True)
    eager, min_bytes = Candidate("torch", is_peer=True), options.compile_from_bytes
    environment = {**options.environment(), "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    chosen = [each for each in workloads if eager in each.candidates]
    with WorkerPool(min(usable_cores(), _MAX_GPU_HELPERS), lambda: Worker(environment)) as crew:
        warm = partial(crew.submit, _drain, steps.warm_peer)
        tasks = [[warm(each.job, [(compiled, min_bytes)])] for each in chosen]
        _wait(chosen, tasks, progress, "torch.compile")
    large = {id(each) for each, (task,) in zip(chosen, tasks, strict=True) if task.result()}
    return [
        replace(each, candidates=[*each.candidates, compiled]) if id(each) in large else each
        for each in workloads
    ]


def _wait(
    workloads: Sequence[Workload],
    tasks: Sequence[Sequence[Future[Any]]],
    progress: Progress,
    what: str,
) -> None:
    for done, (workload, group) in enumerate(zip(workloads, tasks, strict=True)):
        progress(done, len(workloads), f"{what} {workload.title}")
        for task in group:
            task.result()


def _source_hash(loaded: Loaded, measurements: Sequence[Measurement]) -> str:
    outcomes: Iterator[Outcome] = (
        row.outcome for each in measurements if each.lab == loaded.lab.name for row in each.rows
    )
    kernels = sorted({launched.source for outcome in outcomes for launched in outcome.launches})
    python = loaded.file.read_bytes() if loaded.file else b""
    return hashlib.sha256(python + " ".join(kernels).encode()).hexdigest()[:16]
