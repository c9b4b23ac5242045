"""Single figures read from a benchmark, for tables, charts and sentences."""

from collections.abc import Mapping

from kernellab.harness.records import BenchRun, Measurement, Row, Scalar, Timing, settings_text
from kernellab.report import units


class UntimedError(ValueError):
    """A run lacks the time that was asked for, as where there was no GPU to take it on."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback through our own code."""
        return [str(self)]


def first_measurement(run: BenchRun) -> Measurement:
    if not isinstance(run, BenchRun):
        raise TypeError(f"expected the result of a benchmark, not {type(run).__name__}")
    if not run.measurements:
        raise ValueError("this run measured no workload")
    return run.measurements[0]


def row_named(measured: Measurement, name: str) -> Row:
    """A variant at the config that stands for it, or a peer."""
    rows = [*measured.ladder(), *measured.peers()]
    for row in rows:
        if row.name == name:
            return row
    known = ", ".join(row.name for row in rows)
    raise ValueError(f"{name!r} did not run on {measured.workload}; choose from {known}")


def time_us(row: Row, whole: bool = False) -> float:
    if row.timing is None:
        raise UntimedError(f"{row.name} was not timed: {row.outcome.message or row.outcome.status}")
    if not whole:
        return row.timing.median_us
    if row.timing.wall_us is None:
        raise ValueError("whole calls are timed only on a GPU, in a lab with host_timed=True")
    return row.timing.wall_us


def shown_name(row: Row) -> str:
    return f"peer: {row.name}" if row.is_peer else row.name


def full_name(variant: str, config: Mapping[str, Scalar]) -> str:
    return f"{variant} {settings_text(config)}".rstrip()


def share_of_limit(measured: Measurement, row: Row) -> str:
    return units.percent(measured.limit_us and measured.limit_us / row.time_us)


def spread_percent(timing: Timing) -> str:
    return f"{100 * timing.spread:.1f}" if len(timing.samples_us) > 1 else "-"


def origin(run: BenchRun) -> str:
    if not run.machine.device:
        return "Not measured"
    threads = f", {units.count(run.machine.threads, 'thread')}" * bool(run.machine.threads)
    return f"Measured on {run.machine.device}{threads}, {run.created[:10]}"
