"""Runs that display themselves as tables, at a prompt or in a notebook."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kernellab.backends.layout import HostArray
from kernellab.errors import KernelLabError
from kernellab.harness.lab.selection import label_holds
from kernellab.harness.records import BenchRun, VerifyRun, as_scalars
from kernellab.harness.records.explain import ExplainRun, Explanation
from kernellab.harness.records.tune import TuneRun
from kernellab.report.bench_tables import bench_report
from kernellab.report.blocks import Block
from kernellab.report.explain_tables import explain_report
from kernellab.report.markup import as_html
from kernellab.report.terminal import as_text
from kernellab.report.tune_tables import tune_report
from kernellab.report.verify_tables import verify_report


class _Displayed:
    def blocks(self) -> list[Block]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self.blocks())

    def _repr_html_(self) -> str:
        return as_html(self.blocks())


class Report(_Displayed):
    """Any blocks, displayed as a result is."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self._blocks = list(blocks)

    def blocks(self) -> list[Block]:
        return self._blocks


class _Result(_Displayed):
    def __bool__(self: Any) -> bool:
        return bool(self.executed and not self.failed)


class VerifyResult(_Result, VerifyRun):
    def blocks(self) -> list[Block]:
        return verify_report(self)


class BenchResult(_Result, BenchRun):
    def blocks(self) -> list[Block]:
        return bench_report(self)

    def only(self, workload: str = "", *, lab: str | None = None) -> "BenchResult":
        """The part of the run whose workloads' labels hold this text, from one lab or all."""
        of_lab = (measured for measured in self.measurements if lab in (None, measured.lab))
        if part := tuple(
            measured for measured in of_lab if label_holds(measured.workload, workload)
        ):
            return replace(self, measurements=part)
        known = "; ".join(f"{measured.lab}: {measured.workload}" for measured in self.measurements)
        raise ValueError(f"this run has no such workload; choose from {known}")


class TuneResult(_Result, TuneRun):
    def blocks(self) -> list[Block]:
        return tune_report(self)


@dataclass(frozen=True, repr=False, eq=False)
class ExplainResult(_Result, ExplainRun):
    traces: Sequence[Sequence[HostArray]] = ()
    """For each explanation, one for each launch."""

    def blocks(self) -> list[Block]:
        return explain_report(self)

    def __getitem__(self, variant: str) -> Explanation:
        """The explanation of a variant's first config."""
        return self.explanations[self._find(variant, {})]

    def trace(
        self, variant: str | None = None, config: Mapping[str, Any] | None = None, launch: int = -1
    ) -> HostArray:
        """A record for each access of a launch, by default the first variant's last."""
        traces = self.traces[self._find(variant, config or {})]
        if not -len(traces) <= launch < len(traces):
            raise IndexError(f"there is no launch {launch}: the variant made {len(traces)}")
        return traces[launch]

    def _find(self, variant: str | None, config: Mapping[str, Any]) -> int:
        for number, explanation in enumerate(self.explanations):
            if (
                variant in (None, explanation.variant)
                and as_scalars(config).items() <= explanation.config.items()
            ):
                return number
        known = ", ".join(
            f"{explanation.variant} {explanation.config}" for explanation in self.explanations
        )
        raise KeyError(f"{variant} {dict(config)} was not explained; choose from {known}")


class CheckError(KernelLabError, AssertionError):
    """A check failed, or none ran. `result` holds the whole run."""

    def __init__(
        self,
        message: str,
        result: VerifyResult | BenchResult | ExplainResult | TuneResult | None = None,
    ) -> None:
        super().__init__(message)
        self.result = result

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback through our own code."""
        return str(self).splitlines()
