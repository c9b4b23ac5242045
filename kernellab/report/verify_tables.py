"""What a verification found: what ran, what was only compiled, what was skipped, what failed."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence

from kernellab.harness.records import Check, Run, Status, VerifyRun, settings_text
from kernellab.report import units
from kernellab.report.blocks import Block, Column, Heading, Line, Listing, Note, Table, Tone
from kernellab.report.readings import full_name

_MAX_SHOWN_PER_VARIANT = 3
_MAX_WARNINGS = 8
_MAX_MESSAGE_LINES = 24


def verify_report(run: VerifyRun) -> list[Block]:
    blocks: list[Block] = []
    for checks in _grouped(run.checks, lambda check: check.lab):
        blocks += [Heading(checks[0].lab), _lab_table(checks)]
    return [*blocks, *failure_report(run)]


def failure_report(run: VerifyRun) -> list[Block]:
    """All that did not simply pass, and the verdict."""
    blocks: list[Block] = []
    notable = (check for check in run.checks if check.outcome.message)
    notable = (check for check in notable if check.outcome.status is not Status.INACCURATE)
    for checks in _grouped(notable, lambda check: (check.lab, check.variant, check.backend)):
        blocks += _details(checks)
    blocks.append(Heading("Summary"))
    blocks += [Note(note, "quiet") for note in run.notes]
    repeats = {w: check.reproduce for check in run.checks[::-1] for w in run.warnings_of(check)}
    return [*blocks, *_totals(run), *warning_report(run, repeats), *_verdict(run)]


def warning_report(run: Run, commands: Mapping[str, str] | None = None) -> Iterator[Block]:
    """A run's warnings, each with the command that repeats it if `commands` has one."""
    for warning in run.warnings[:_MAX_WARNINGS]:
        sentence, _, details = warning.partition("\n")
        yield Note(f"Warning: {sentence}", "warning")
        if details:
            yield clipped(details)
        if command := (commands or {}).get(warning):
            yield Listing(command)
    if (hidden := len(run.warnings) - _MAX_WARNINGS) > 0:
        yield Note(f"And {units.count(hidden, 'more warning')} in --json.", "warning")
    if run.strict and run.warnings:
        yield Note(f"FAILED under --strict: {units.count(len(run.warnings), 'warning')}.", "bad")


def clipped(message: str) -> Listing:
    lines = message.splitlines()
    if (hidden := len(lines) - _MAX_MESSAGE_LINES) > 0:
        lines[_MAX_MESSAGE_LINES:] = [f"({units.count(hidden, 'more line')} in --json)"]
    return Listing("\n".join(lines))


def _grouped(checks: Iterable[Check], key: Callable[[Check], Hashable]) -> list[list[Check]]:
    groups = defaultdict(list)
    for check in checks:
        groups[key(check)].append(check)
    return list(groups.values())


def _lab_table(checks: Sequence[Check]) -> Table:
    lines = []
    for group in _grouped(checks, lambda check: (check.variant, check.backend)):
        titles = Counter(check.outcome.title for check in group)
        errors = [check.outcome.error for check in group if check.outcome.error is not None]
        cells = [
            group[0].variant,
            group[0].backend,
            str(len({settings_text(check.config) for check in group})),
            str(len({check.case for check in group})),
            units.error(max(errors, default=None)),
            ", ".join(f"{count} {title}" for title, count in titles.items()),
        ]
        lines.append(Line(cells, _tone({check.outcome.status for check in group})))
    columns = [Column("variant", False), Column("on", False), Column("configs"), Column("cases")]
    return Table([*columns, Column("error"), Column("result", False)], lines)


def _tone(statuses: Iterable[Status]) -> Tone:
    if any(status.failed for status in statuses):
        return "bad"
    if any(status in (Status.UNSUPPORTED, Status.SKIPPED) for status in statuses):
        return "warning"
    return "plain" if any(status.passed for status in statuses) else "quiet"


def _details(checks: Sequence[Check]) -> Iterator[Block]:
    """The first of each kind of trouble in each config of one variant."""
    kinds = _grouped(checks, lambda check: (check.outcome.title, settings_text(check.config)))
    kinds.sort(key=lambda kind: not kind[0].outcome.status.failed)
    said, shown = set[tuple[str, str]](), 0
    for first, *rest in kinds:
        title, message = first.outcome.title, first.outcome.message
        is_new_kind = title not in {known for known, _ in said}
        if (title, message) in said or (len(said) >= _MAX_SHOWN_PER_VARIANT and not is_new_kind):
            continue
        said.add((title, message))
        shown += 1
        name = full_name(first.variant, first.config)
        yield Heading(f"{title.upper()}: {first.lab} {name} on {first.backend}")
        others = f", and {units.count(len(rest), 'more case')}" if rest else ""
        yield Note(f"With {first.case}{others}:")
        yield clipped(message)
        if first.reproduce:
            yield Note("To repeat it:")
            yield Listing(first.reproduce)
    if hidden := len(kinds) - shown:
        yield Note(f"Likewise in {units.count(hidden, 'more config')} of this variant.", "quiet")


def _totals(run: VerifyRun) -> Iterator[Block]:
    ran = Counter(check.backend for check in run.checks if check.outcome.status.passed)
    compiled = Counter(c.backend for c in run.checks if c.outcome.status is Status.COMPILED)
    idle = sum(c.outcome.status in (Status.UNSUPPORTED, Status.SKIPPED) for c in run.checks)
    if ran:
        yield Note(f"Ran and passed: {', '.join(f'{n:,} on {where}' for where, n in ran.items())}.")
    if hard := sum(check.outcome.hard_inputs for check in run.checks):
        yield Note(f"Hard inputs passed as well: {hard:,}.")
    if compiled:
        targets = ", ".join(f"{n:,} for {where}" for where, n in compiled.items())
        yield Note(f"Compiled by NVRTC, and not run: {targets}.")
    if idle:
        yield Note(f"Not checked: {idle:,} unsupported or skipped.", "warning")


def _verdict(run: VerifyRun) -> Iterator[Block]:
    if failed := sum(check.outcome.status.failed for check in run.checks):
        yield Note(f"FAILED: {units.count(failed, 'check')}.", "bad")
    elif not run.executed:
        yield Note("Nothing ran, so nothing is verified.", "bad")
    elif not run.failed:
        yield Note("Every check that ran held.", "good")
