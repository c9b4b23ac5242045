"""Variants side by side, the likely bottleneck of each, and the lines that are to blame."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from kernellab.backends.emulator.records import WARP_SIZE
from kernellab.harness.commands.explain.bottleneck import SMALL_BYTES
from kernellab.harness.records import Status
from kernellab.harness.records.explain import Access, ExplainRun, Explanation, KernelModel
from kernellab.report import units
from kernellab.report.blocks import Block, Column, Heading, Line, Listing, Note, Table
from kernellab.report.readings import full_name
from kernellab.report.verify_tables import clipped

_MAX_DETAILED_ROWS = 12
_MAX_LINES = 12
_MAX_NEXT_SUSPECTS = 2
_SOURCE_WIDTH = 44
ADVICE = {
    "arithmetic": "tensor cores or a narrower type, since the multiply-adds set the limit",
    "atomic contention": "summing within each warp and block first, with one atomic for a block",
    "atomics": "a gather, in which each output has one owner, or summing in registers first",
    "bank conflicts": "padding the tile's rows by one element, or swizzling its columns",
    "extra traffic": "fusing the passes, or keeping what is read again in registers or a tile",
    "idle lanes": "giving neighbouring threads the same branch, and the last steps to one warp",
    "instructions": "several elements for each thread, with the index arithmetic done once",
    "launches": "one kernel for all the pieces, with a grid that covers them",
    "low occupancy": "fewer registers or less shared memory, or more loads in flight per thread",
    "memory bandwidth": "`bench`, to see how near the copy it is; only fewer bytes can beat that",
    "memory latency": "wider loads, or unrolling so that several start before the first is used",
    "register spills": "a smaller tile per thread, less unrolling, or looser __launch_bounds__",
    "shared memory traffic": "keeping reused values in registers, and reading float4s",
    "small blocks": "more work for each block, through a grid-stride loop",
    "tensor cores": "`bench`; if it is far from their peak, fetch the next tile during this one",
    "too few threads": "splitting the work among more blocks, with a second step to join them",
    "too many requests": "16-byte accesses such as float4, and registers for what is read again",
    "uncoalesced access": "neighbouring threads on neighbouring addresses, if need be via a tile",
}
"""What to try next, by bottleneck."""


def explain_report(run: ExplainRun) -> list[Block]:
    blocks: list[Block] = []
    for (lab, workload), group in groupby(run.explanations, lambda e: (e.lab, e.workload)):
        rows = list(group)
        modelled = [row for row in rows if row.kernels]
        blocks.append(Heading(f"{lab}: {workload}, modelled for {run.architecture}"))
        if modelled:
            blocks += [traffic_table(modelled), code_table(modelled)]
        if len(modelled) > _MAX_DETAILED_ROWS:
            blocks.append(Note("Choose fewer variants or configs to see their lines.", "quiet"))
            blocks += [Note(f"{_name(row)}: {row.reason}") for row in modelled]
            blocks += [part for row in modelled for kernel in row.kernels for part in _code(kernel)]
        else:
            blocks += [block for row in modelled for block in _details(row)]
        blocks += [block for row in rows if not row.kernels for block in _trouble(row)]
    return [
        *blocks,
        Heading("This is a model"),
        *(Note(caveat, "quiet") for caveat in _caveats(run)),
    ]


def _name(row: Explanation) -> str:
    return full_name(row.variant, row.config)


def _short_name(row: Explanation, rows: Sequence[Explanation]) -> str:
    """The variant, with only the settings that tell this row from its others."""
    siblings = [other.config for other in rows if other.variant == row.variant]
    differing = {k: v for k, v in row.config.items() if any(c.get(k) != v for c in siblings)}
    return full_name(row.variant, differing)


def _columns(names: str, optional: str) -> list[Column]:
    return [Column(name, is_optional=name in optional.split(",")) for name in names.split(",")]


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _amount(number: int) -> str:
    """Like 812, 65.5k or 2.1M; empty for none."""
    for suffix, scale in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= 0.9995 * scale:
            return f"{number / scale:.3g}{suffix}"
    return str(number or "")


def _table(columns: Sequence[Column], lines: Sequence[Line], title: str) -> Table:
    return Table(columns, lines, title).without_empty_columns()


def traffic_table(rows: Sequence[Explanation]) -> Table:
    def cells(row: Explanation) -> list[str]:
        requests, at_least = row.total("requests", "global"), "≥" * row.main_kernel.cut_short
        busy = _ratio(row.total("lanes"), row.total("requests") * WARP_SIZE)
        return [
            _short_name(row, rows),
            at_least + units.times(_ratio(row.memory_bytes, row.needed_bytes)),
            at_least + _amount(requests),
            units.figure(_ratio(row.total("sectors", "global"), requests)),
            units.percent(_ratio(row.total("used_bytes", "global"), row.total("fetched_bytes"))),
            _amount(row.total("conflicts")),
            _amount(sum(kernel.tensor_flops for kernel in row.kernels)),
            _amount(row.total("lanes", operation="atomic")),
            units.percent(busy and 1 - busy),
            row.bottleneck,
        ]

    counts = _columns(
        "traffic,requests,sectors/req,used,conflicts,tensor flops,atomics,idle",
        "requests,used,tensor flops,atomics,idle",
    )
    columns = [Column("variant", False), *counts, Column("likely bottleneck", False)]
    needed = units.size(rows[0].needed_bytes)
    title = f"Memory: traffic is a multiple of the {needed} that the operation needs"
    return _table(columns, [Line(cells(row)) for row in rows], title)


def code_table(rows: Sequence[Explanation]) -> Table:
    def cells(row: Explanation) -> list[str]:
        kernel = row.main_kernel
        launch = [
            _short_name(row, rows),
            str(sum(kernel.launches for kernel in row.kernels)),
            *("×".join(map(str, sizes)) for sizes in (kernel.grid, kernel.block)),
        ]
        if (built := kernel.compilation) is None:
            return launch + [""] * 7
        return [
            *launch,
            str(built.registers),
            units.size(built.spill_bytes or None),
            units.size(built.shared_bytes or None),
            str(built.instructions),
            _amount(built.divisions),
            units.percent(built.occupancy),
            built.limiter,
        ]

    counts = _columns(
        "launches,grid,block,regs,spills,shared,instr,divs,occupancy", "grid,shared,instr,divs"
    )
    columns = [Column("variant", False), *counts, Column("limited by", False, is_optional=True)]
    return _table(columns, [Line(cells(row)) for row in rows], "The busiest kernel of each")


def _details(row: Explanation) -> Iterator[Block]:
    yield Heading(_name(row))
    yield Note(f"Likely bottleneck: {row.bottleneck}. {row.reason}")
    accesses = (access for kernel in row.kernels for access in kernel.accesses)
    if blamed := next((access for access in accesses if access.deed in row.reason), None):
        yield Listing(blamed.text)
    yield Note(f"Try {ADVICE[row.bottleneck]}.", "strong")
    for name, reason in list(row.next_suspects.items())[:_MAX_NEXT_SUSPECTS]:
        yield Note(f"Then {name}. {reason}", "quiet")
    for kernel in row.kernels:
        if kernel.accesses:
            yield _line_table(kernel)
        if kernel.tensor_instructions:
            yield Note(_tensor_work(kernel))
        yield from _code(kernel)


def _tensor_work(kernel: KernelModel) -> str:
    flops = f"{_amount(kernel.tensor_flops)} flops of {' and '.join(kernel.tensor_operands)}"
    return f"On tensor cores, {flops} in {_amount(kernel.tensor_instructions)} warp instructions."


def _code(kernel: KernelModel) -> Iterator[Block]:
    if built := kernel.compilation:
        if built.local_bytes:
            where = f"{units.size(built.local_bytes)} of local memory for each thread"
            spills = ", and the traffic of its spills is not counted" * bool(built.spill_bytes)
            yield Note(f"{kernel.name} uses {where}{spills}.", "warning")
        yield from map(Listing, filter(None, (built.ptx, built.sass)))


def _line_table(kernel: KernelModel) -> Table:
    def line(access: Access) -> Line:
        is_shared = access.space == "shared"
        used = _ratio(access.used_bytes, access.fetched_bytes)
        text = access.text
        cells = [
            access.place,
            f"{access.operation} {'shared ' * is_shared}{access.argument}",
            _amount(access.requests),
            units.figure(None if is_shared else access.sectors / access.requests),
            units.size(access.fetched_bytes or None),
            units.percent(used),
            f"{access.conflict_ways:.3g}-way" if access.conflicts else "none" * is_shared,
            _amount(access.hottest),
            units.percent(access.idle_fraction),
            text if len(text) <= _SOURCE_WIDTH else f"{text[: _SOURCE_WIDTH - 1]}…",
        ]
        is_poor = (used or 1) < 0.5 and access.sectors > 2 * access.requests
        return Line(cells, "warning" if is_poor or access.conflict_ways >= 2 else "plain")

    busiest = sorted(kernel.accesses, key=lambda access: -access.wavefronts)[:_MAX_LINES]
    counts = _columns(
        "requests,sectors/req,fetched,used,conflicts,on one address,idle", "fetched,idle"
    )
    columns = [Column("line", False), Column("access", False), *counts]
    columns.append(Column("source", False, is_optional=True))
    facts = [
        kernel.name,
        units.count(kernel.threads, "thread"),
        f"{kernel.launches:,} launches" * (kernel.launches > 1),
        units.count(kernel.barriers, "barrier") * (kernel.barriers > 0),
        f"{kernel.blocks_run:,} of {kernel.blocks:,} blocks run"
        * (kernel.blocks_run < kernel.blocks),
        "cut short, so its counts are too low" * kernel.cut_short,
        f"its {_MAX_LINES} busiest accesses" * (len(kernel.accesses) > _MAX_LINES),
    ]
    lines = [line(access) for access in kernel.accesses if access in busiest]
    return _table(columns, lines, ", ".join(filter(None, facts)))


def _trouble(row: Explanation) -> Iterator[Block]:
    if row.outcome.status is Status.SKIPPED:
        yield Note(f"Skipped {_name(row)}: {row.outcome.message}.", "quiet")
    else:
        yield Heading(f"{row.outcome.title.upper()}: {_name(row)}")
        yield clipped(row.outcome.message)


def _caveats(run: ExplainRun) -> Iterator[str]:
    yield (
        "The counts come from the emulator and the code from NVRTC. Nothing was timed and no "
        "result was checked: `bench` and `verify` do that."
    )
    kernels = (kernel for row in run.explanations for kernel in row.kernels)
    if any(kernel.blocks_run < kernel.blocks for kernel in kernels):
        yield "Where only some blocks were run, the counts are scaled up to the whole grid."
    if any(0 < row.needed_bytes < SMALL_BYTES for row in run.explanations):
        yield (
            f"Under {units.size(SMALL_BYTES)}, a GPU's time is mostly the launch itself; the "
            "bottleneck named is the one that this pattern would meet on more data."
        )
    yield from run.notes
