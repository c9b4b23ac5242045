"""A tuning run as a C header, CSV, and T4 (the results format of Kernel Tuner and KTT)."""

import json
import math
import re
from collections.abc import Iterator

from kernellab.harness.lab.recorded import device_slug
from kernellab.harness.records import Row, Scalar, Status
from kernellab.harness.records.storage import ResultsError
from kernellab.harness.records.tune import Contest, TuneRun, Tuning, best_single
from kernellab.report.blocks import printable
from kernellab.report.exports import csv_text
from kernellab.report.tune_tables import standing

_T4_INVALIDITY = {
    Status.OK: "correct",
    Status.WRONG: "correctness",
    Status.COMPILE_ERROR: "compile",
    Status.TIMED_OUT: "timeout",
}
_CSV_COLUMNS = """device lab variant workload status rank time_us spread samples limit_us error
registers spill_bytes shared_bytes occupancy message"""
_INTEGERS = re.compile(r"[(\[](-?\d+(?:,-?\d+)*),?[)\]]")


def as_header(run: TuneRun) -> str:
    """LAB_VARIANT_NAME is of the best single config, LAB_VARIANT_W1_NAME of workload 1's."""
    lines = [_comment(f"Written by kernellab {run.version} tune."), "#pragma once"]
    has_several_devices = len({tuning.machine for tuning in run.tunings}) > 1
    defined = set()
    for tuning in run.tunings:
        device = device_slug(tuning.machine) if has_several_devices else ""
        lines += ["", _comment(f"{tuning.lab}: {tuning.variant}, on {tuning.machine.summary()}")]
        for remark, part, row in _choices(tuning):
            lines.append(_comment(remark))
            if row and not row.config:
                lines.append(_comment("It is the variant's default, which has no settings."))
            for name, value in row.config.items() if row else ():
                macro = _macro(tuning.lab, tuning.variant, device, part, name)
                if macro in defined:
                    raise ResultsError(f"two settings would both be the macro {macro}; rename one")
                defined.add(macro)
                lines.append(f"#define {macro} {_literal(value)}")
    return "\n".join(lines) + "\n"


def _choices(tuning: Tuning) -> Iterator[tuple[str, str, Row | None]]:
    has_several = len(tuning.contests) > 1
    if has_several and (best := best_single(tuning.contests)):
        yield f"The best single config, at worst {best.loss:.1%} behind a winner.", "", best.row
    elif has_several:
        yield "No one config passed on every workload.", "", None
    for contest in tuning.contests:
        winner = contest.winner()
        result = f"{winner.time_us:.4g} us" if winner else "no config passed"
        yield f"{contest.workload}: {result}", f"W{contest.number}" * has_several, winner


def _macro(*parts: str) -> str:
    name = "_".join(re.findall(r"[^\W_]+", " ".join(parts))).upper()
    return f"KL_{name}" if name[:1].isdigit() else name


def _comment(text: str) -> str:
    line = " ".join(printable(text).split())
    return f"/* {re.sub(r'(?<=[*])(?=/)|(?<=/)(?=[*])', ' ', line)} */"


def _literal(value: Scalar) -> str:
    if isinstance(value, int | float) and math.isfinite(value):
        number = repr(int(value) if isinstance(value, bool) else value)
        return f"({number})" if value < 0 else number
    if integers := _INTEGERS.fullmatch(str(value)):
        return f"{{{integers[1].replace(',', ', ')}}}"
    escaped = re.sub(r'["\\?\x00-\x1f]', lambda match: f"\\{ord(match[0]):03o}", str(value))
    return f'"{escaped}"'


def _rows(run: TuneRun) -> Iterator[tuple[Tuning, Contest, Row, str]]:
    for tuning in run.tunings:
        for contest in tuning.contests:
            ranks = standing(contest)
            for row in contest.rows:
                yield tuning, contest, row, ranks.get(id(row), "screened" if row.timing else "")


def as_csv(run: TuneRun) -> str:
    """A line for each trial, and a column `config.NAME` for each setting."""
    names = list(dict.fromkeys(name for _, _, row, _ in _rows(run) for name in row.config))
    lines = []
    for tuning, contest, row, rank in _rows(run):
        timing, outcome = row.timing, row.outcome
        main = outcome.main_launch if outcome.launches else None
        cells: list[object] = [tuning.machine.device, tuning.lab, tuning.variant, contest.workload]
        cells += [outcome.status, rank]
        cells += [row.time_us, timing.spread, len(timing.samples_us)] if timing else [None] * 3
        cells += [contest.limit_us, outcome.error]
        if main and main.registers is not None:
            cells += [main.registers, main.spill_bytes, main.shared_bytes, main.occupancy]
        else:
            cells += [None] * 4
        lines.append([*cells, outcome.message, *map(row.config.get, names)])
    return csv_text([*_CSV_COLUMNS.split(), *(f"config.{name}" for name in names)], lines)


def as_t4(run: TuneRun) -> str:
    """Version 1.0.0 of the Open Autotuning Results Schema, whose times are in milliseconds."""
    results = []
    for tuning, contest, row, _ in _rows(run):
        invalidity = _T4_INVALIDITY.get(row.outcome.status, "runtime")
        measurements = {
            "time": row.time_us / 1e3 if row.timing else invalidity,
            "device": tuning.machine.device,
            "lab": tuning.lab,
            "variant": tuning.variant,
            "workload": contest.workload,
        }
        samples_us = row.timing.samples_us if row.timing else ()
        results.append(
            {
                "timestamp": run.created,
                "configuration": {name: _finite(value) for name, value in row.config.items()},
                "times": {"runtimes": [sample / 1e3 for sample in samples_us]},
                "invalidity": invalidity,
                "correctness": int(row.outcome.status is Status.OK),
                "measurements": [
                    {"name": name, "value": value, "unit": "ms" if name == "time" else ""}
                    for name, value in measurements.items()
                ],
                "objectives": ["time"],
            }
        )
    head = {"schema_version": "1.0.0", "metadata": {"timeunit": "milliseconds"}}
    return json.dumps({**head, "results": results}, indent=1, allow_nan=False) + "\n"


def _finite(value: Scalar) -> Scalar:
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
