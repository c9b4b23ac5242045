"""`kernellab list`."""

from kernellab.cli import options


def list_labs(targets: options.Targets = None) -> None:
    """List the labs, or a lab's variants, cases and workloads."""
    from kernellab.harness.lab.loading import load
    from kernellab.report import terminal
    from kernellab.report.lab_tables import lab_report, overview

    labs = [loaded.lab for loaded in load(targets or ())]
    blocks = [block for lab in labs for block in lab_report(lab)] if targets else overview(labs)
    terminal.show(blocks, terminal.open_console())
