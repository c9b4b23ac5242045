"""Gathers what a run's checks warned of. A warning fails a strict run, and no other."""

from collections.abc import Hashable, Iterable

from kernellab.harness.records import Outcome


def gather_warnings(checks: Iterable[tuple[str, Hashable, Outcome]]) -> list[str]:
    """Every warning, and each doubt that all of a variant's passes share, after its lab's name.

    A check is its lab's name, a key for its variant on its machine, and its outcome.
    """
    warnings: list[str] = []
    shared: dict[tuple[str, Hashable], list[str]] = {}
    for lab, variant, outcome in checks:
        warnings += (f"{lab}: {warning}" for warning in outcome.warnings)
        if outcome.status.passed:
            doubts = shared.get((lab, variant), outcome.doubts)
            shared[lab, variant] = [doubt for doubt in doubts if doubt in outcome.doubts]
    return warnings + [f"{lab}: {doubt}" for (lab, _), doubts in shared.items() for doubt in doubts]
