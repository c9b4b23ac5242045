"""The line that repeats one check."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterator, Mapping

from kernellab.harness.engine.plan import Options, Task
from kernellab.harness.lab import Lab, Parameters
from kernellab.harness.measure.jobs import Candidate
from kernellab.harness.records import as_scalars


def command(
    task: Task, candidate: Candidate, where: str, kind: str, options: Options, tool: str | None
) -> str:
    """What repeats one check: a shell command, or Python for a lab that has no file."""
    point = task.point
    settings = {
        "arch" if task.job.machine.backend == "nvrtc" else "backend": where,
        "variant": candidate.name,
        "config": candidate.config,
        kind: point.number or int(kind == "workload"),
        "parameters": {} if point.number else point.parameters,
        "seed": options.seed,
        "timeout": options.timeout_s if task.loaded.file else None,
        "sanitize": tool,
        "strict": options.strict,
    }
    given = {name: value for name, value in settings.items() if value}
    if task.loaded.file is None:
        plain = {k: as_scalars(v) if isinstance(v, Mapping) else v for k, v in given.items()}
        return _python_call(task.loaded.lab, plain)
    words = ["kernellab", "verify", *task.loaded.arguments()]
    for name, value in given.items():
        flag = {"parameters": "--set", "sanitize": "--tool"}.get(name, f"--{name}")
        if isinstance(value, Mapping):
            words += _settings_words(flag, value)
        else:
            words += [flag] if value is True else [flag, str(value)]
    return shlex.join(words + ["--default-configs"] * (not candidate.config))


def _python_call(lab: Lab, keywords: Mapping[str, object]) -> str:
    """A call of `verify` in the names that the notebook or script gave to the lab and to us."""
    variables = vars(sys.modules["__main__"]).items()
    names = {id(value): name for name, value in variables if not name.startswith("_")}
    package = names.get(id(sys.modules["kernellab"]))
    arguments = [names.get(id(lab), "lab"), *(f"{k}={v!r}" for k, v in keywords.items())]
    call = f"{package or 'kl'}.verify({', '.join(arguments)})"
    return call if package else f"import kernellab as kl; {call}"


def _settings_words(option: str, settings: Parameters) -> Iterator[str]:
    """Text that is more than one plain word is quoted, so that it is read back as it is."""
    for name, scalar in as_scalars(settings).items():
        is_odd_text = isinstance(settings[name], str) and not str(scalar).isidentifier()
        yield from (option, f"{name}={scalar!r}" if is_odd_text else f"{name}={scalar}")
