"""The part of `verify` that tries the workloads, at their real sizes and with no GPU."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from kernellab.harness.engine import real_sizes
from kernellab.harness.engine.plan import Task
from kernellab.harness.engine.runner import LocalRunner
from kernellab.harness.lab.loading import Loaded
from kernellab.harness.measure.jobs import Candidate
from kernellab.harness.records import Check, Status, Trial

Pair = tuple[Task, Candidate]


def choose_pairs(
    runner: LocalRunner, tasks: Sequence[Task], is_sampled: Callable[[Loaded], bool]
) -> Iterator[Pair]:
    """Every launch meets each GPU's limits. The emulator gets each variant's largest workload.

    It gets the others too if they may overflow, or if it is the only machine. A sampled lab
    gets nothing but the largest.
    """
    firsts = {_workload(task): task for task in reversed(tasks)}
    surveys = runner.run_in_parallel(
        real_sizes.survey, [(t.job, t.candidates[0]) for t in firsts.values()]
    )
    sizes: dict[tuple[object, str], dict[int, int]] = {}
    for task, found in zip(firsts.values(), surveys, strict=True):
        if isinstance(found, Trial):
            runner.notes.append(
                _not_tried(task.loaded.lab.name, task.point.label, found.outcome.message)
            )
        else:
            for name in found[1]:
                sizes.setdefault((task.loaded.lab, name), {})[task.point.number] = found[0]
    is_alone = all(task.job.machine.backend == "emulator" for task in tasks)
    for task in tasks:
        lab, number = task.loaded.lab, task.point.number
        for candidate in task.candidates:
            if number not in (known := sizes.get((lab, candidate.name), {})):
                continue
            is_needed = is_alone or task.job.machine.backend != "emulator"
            is_needed |= known[number] >= real_sizes.OVERFLOW_BYTES
            if number == max(known, key=known.__getitem__) or (
                is_needed and not is_sampled(task.loaded)
            ):
                yield task, candidate


def workload_notes(checks: Sequence[Check]) -> Iterator[str]:
    """What was and was not tried, since only the failures are listed."""
    for check in checks:
        if check.outcome.message and not check.outcome.status.failed:
            name = f"{check.lab} {check.variant}"
            yield _not_tried(name, check.case.removeprefix("workload "), check.outcome.message)
    counts = Counter(check.outcome.status for check in checks)
    if held := counts[Status.OK] + counts[Status.COMPILED]:
        yield (
            f"At the workloads' sizes, calls within the GPU's limits: {held:,}; "
            f"with a few blocks run on the emulator: {counts[Status.OK]:,}."
        )


def _workload(task: Task) -> object:
    return task.loaded.lab, task.point.number


def _not_tried(name: str, workload: str, why: str) -> str:
    return f"{name} was not tried in full at {workload}: {why.splitlines()[0].rstrip('.')}."
