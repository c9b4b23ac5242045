"""`kernellab doctor`."""

from kernellab.cli.outputs import finish


def doctor() -> None:
    """Say what works here, and what would fix the rest."""
    import sys

    if sys.platform != "linux":
        raise ValueError("kernellab needs Linux: use WSL2, or the repository's dev container")

    from kernellab.harness.commands.doctor import examine
    from kernellab.report import terminal
    from kernellab.report.blocks import Column, Line, Table, Tone

    findings = examine()
    tones: dict[str, Tone] = {"works": "plain", "missing": "warning", "broken": "bad"}
    lines = [Line([each.part, each.state, each.detail], tones[each.state]) for each in findings]
    columns = [Column(name, False) for name in ("part", "state", "detail")]
    terminal.show([Table(columns, lines)], terminal.open_console())
    runs_kernels = any(each.state == "works" and each.is_backend for each in findings)
    finish(any(each.state == "broken" for each in findings), runs_kernels)
