"""Each workload's winner and ties, the configs that failed, and the best single config."""

from collections import Counter
from collections.abc import Iterator

from kernellab.harness.records import Row, settings_text
from kernellab.harness.records.tune import Contest, TuneRun, Tuning, best_single, config_key
from kernellab.report import units
from kernellab.report.bench_tables import LAUNCH_COLUMNS, launch_cells
from kernellab.report.blocks import Block, Column, Heading, Line, Note, Table, Tone
from kernellab.report.readings import share_of_limit, spread_percent
from kernellab.report.verify_tables import clipped, warning_report

_MAX_FAILURES_OF_A_KIND = 3
_MAX_WORKLOADS_IN_FULL = 4
_LEGEND = (
    "Times are medians in µs; ± is half the interquartile range. limit: the limit's time over the "
    "row's. loss: against the winner. gain: over the variant's default or first config. Only "
    "finalists, which are timed again in turns, can win or tie."
)


def tune_report(run: TuneRun, *, detail: bool = False) -> list[Block]:
    blocks = [block for tuning in run.tunings for block in _tuning_report(tuning, detail)]
    blocks += [Note(note, "quiet") for note in (_LEGEND, *run.notes)]
    blocks += warning_report(run)
    if any(not contest.finalists for contest in run.failures):
        blocks.append(Note("FAILED: on some workload, no config passed.", "bad"))
    elif run.failures:
        blocks.append(Note("FAILED: some configs are wrong or crash. None of them won.", "bad"))
    elif not run.executed:
        blocks.append(Note("Nothing was timed.", "bad"))
    return blocks


def config_text(row: Row) -> str:
    return settings_text(row.config) or "default"


def standing(contest: Contest) -> dict[int, str]:
    """Each finalist's rank, by the id of its row."""
    ranks = {id(row): "finalist" for row in contest.leaders()}
    ranks |= {id(row): "tie" for row in contest.ties()}
    return ranks | {id(row): "winner" for row in contest.leaders()[:1]}


def _tuning_report(tuning: Tuning, detail: bool) -> Iterator[Block]:
    contests = tuning.contests
    tried = len({config_key(row.config) for contest in contests for row in contest.rows})
    trials = units.count(sum(len(contest.rows) for contest in contests), "trial")
    yield Heading(f"{tuning.lab}: {tuning.variant}")
    yield Note(tuning.machine.summary())
    yield Note(
        f"{tried:,} of {units.count(tuning.space, 'config')} on "
        f"{units.count(len(contests), 'workload')}: {trials}, {tuning.reused:,} from the store."
    )
    if detail or len(contests) <= _MAX_WORKLOADS_IN_FULL:
        yield from (_contest_table(contest, detail) for contest in contests)
    yield from _failures(tuning, detail)
    columns = [Column("workload", False), Column("winner", False)]
    columns += map(Column, ("µs", "limit", "gain", "ties"))
    yield Table(columns, list(map(_winner_line, contests)), "Winners").without_empty_columns()
    if len(contests) > 1 and (best := best_single(contests)):
        where = f"at worst {best.loss:.1%} behind the winner, on {best.workload}"
        loss = where if best.loss else "the winner everywhere"
        yield Note(f"Best single config: {config_text(best.row)}; {loss}.", "good")
    elif len(contests) > 1:
        yield Note("No one config passed on every workload.", "warning")


def _contest_table(contest: Contest, detail: bool) -> Table:
    ranks, winner = standing(contest), contest.winner()
    timed = [row for row in contest.rows if row.timing and id(row) not in ranks]
    screened = sorted(timed, key=lambda row: row.time_us)
    failed = [row for row in contest.rows if not row.timing]
    rows = [*contest.leaders(), *(screened if detail else screened[-1:])]
    rows += failed if detail else _few_of_each_kind(failed)
    keys = list(dict.fromkeys(key for row in contest.rows for key in row.config))
    lines = []
    for row in rows:
        timing, rank = row.timing, ranks.get(id(row), "screened")
        cells = [
            ",".join(str(row.config.get(key, "-")) for key in keys) if row.config else "default"
        ]
        cells += launch_cells(row)
        if timing and winner:
            cells += [
                units.figure(row.time_us),
                spread_percent(timing),
                share_of_limit(contest, row),
            ]
            cells.append(units.percent(row.time_us / winner.time_us - 1, 1))
            cells.append(rank + ", host-bound" * timing.host_bound)
        else:
            cells += [*[""] * 4, row.outcome.status.value]
        tone: Tone = "strong" if rank in ("winner", "tie") else "plain" if timing else "bad"
        lines.append(Line(cells, tone))
    columns = [
        Column("config", False),
        *LAUNCH_COLUMNS,
        *map(Column, ("µs", "±%", "limit", "loss")),
    ]
    title = f"{contest.workload} ({','.join(keys)})"
    title += f"; {len(rows)} of {len(contest.rows):,} configs" * (len(rows) < len(contest.rows))
    return Table([*columns, Column("", False)], lines, title).without_empty_columns()


def _failures(tuning: Tuning, detail: bool) -> Iterator[Block]:
    """Each config once, however many workloads it fails on."""
    failed: dict[str, Row] = {}
    for row in (row for contest in tuning.contests for row in contest.rows if not row.timing):
        failed.setdefault(config_key(row.config), row)
    if not failed:
        return
    counts = Counter(row.outcome.status for row in failed.values())
    kinds = ", ".join(f"{count:,} {status}" for status, count in counts.items())
    yield Note(f"{units.count(len(failed), 'config')} failed: {kinds}.", "warning")
    for row in failed.values() if detail else _few_of_each_kind(list(failed.values())):
        yield Note(f"{config_text(row)}: {row.outcome.status}", "bad")
        yield clipped(row.outcome.message)


def _few_of_each_kind(rows: list[Row]) -> list[Row]:
    statuses = dict.fromkeys(row.outcome.status for row in rows)
    groups = ([row for row in rows if row.outcome.status is status] for status in statuses)
    return [row for group in groups for row in group[:_MAX_FAILURES_OF_A_KIND]]


def _winner_line(contest: Contest) -> Line:
    winner = contest.winner()
    if winner is None:
        return Line([contest.workload, "none passed", "", "", "", ""], "bad")
    gain = contest.rows[0].time_us / winner.time_us if 0 in contest.finalists else None
    cells = [contest.workload, config_text(winner), units.figure(winner.time_us)]
    return Line(
        [*cells, share_of_limit(contest, winner), units.times(gain), str(len(contest.ties()))]
    )
