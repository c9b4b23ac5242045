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
    lines = [
        Line([finding.part, finding.state, finding.detail], tones[finding.state])
        for finding in findings
    ]
    columns = [Column(name, False) for name in ("part", "state", "detail")]
    terminal.show([Table(columns, lines)], terminal.open_console())
    runs_kernels = any(finding.state == "works" and finding.is_backend for finding in findings)
    finish(any(finding.state == "broken" for finding in findings), runs_kernels)
