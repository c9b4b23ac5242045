"""Gathers what a run's checks warned of. A warning fails a strict run, and no other."""

from collections.abc import Hashable, Iterable

from kernellab.harness.records import Outcome


def gather_warnings(checks: Iterable[tuple[str, Hashable, Outcome]]) -> list[str]:
    """Every warning, and each doubt that all of a variant's passes share, after its lab's name.

    Of warnings that open with one sentence, the first stands for all.
    A check is its lab's name, a key for its variant on its machine, and its outcome.
    """
    warnings: dict[str, str] = {}
    shared: dict[tuple[str, Hashable], list[str]] = {}
    for lab, variant, outcome in checks:
        for warning in (f"{lab}: {text}" for text in outcome.warnings):
            warnings.setdefault(warning.partition("\n")[0], warning)
        if outcome.status.passed:
            doubts = shared.get((lab, variant), outcome.doubts)
            shared[lab, variant] = [doubt for doubt in doubts if doubt in outcome.doubts]
    doubted = (f"{lab}: {doubt}" for (lab, _), doubts in shared.items() for doubt in doubts)
    return [*warnings.values(), *doubted]
