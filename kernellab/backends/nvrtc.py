"""Compiles CUDA to PTX and machine code with NVRTC, which needs no GPU."""

import hashlib
import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from kernellab.backends import cuda_source, ptx
from kernellab.backends.base import Backend, Program, Resources, Stream, Unit
from kernellab.backends.cache import cached
from kernellab.backends.cuda_source import libraries, toolkit
from kernellab.backends.cuda_source.translation import explain_failure, translations
from kernellab.backends.launch import Launch
from kernellab.backends.occupancy import max_block_threads, occupancy
from kernellab.backends.parameters import Parameter
from kernellab.backends.signature import decode, decode_types
from kernellab.backends.sources import CUTLASS_LABEL, split_sections
from kernellab.errors import CompileError, DeviceLimitError, UnavailableError

_EMULATOR_MACRO = "KERNELLAB_EMULATOR"
_FIRST_WITH_CLUSTERS = 90
_MAX_CLUSTER_BLOCKS = 16
_H100_MULTIPROCESSORS = 132


@dataclass(frozen=True)
class Compiled:
    cubin: bytes
    """Empty for a `.ptx` file, which the driver compiles. That has no `resources` either."""
    ptx: str
    symbol: str
    parameters: tuple[Parameter, ...]
    resources: Resources | None
    log: str = ""
    """The compiler's warnings and report."""


@cache
def _library() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        raise UnavailableError(
            f"NVRTC cannot be loaded ({error}). In the kernellab folder, run `pip install .`"
        ) from None
    return nvrtc


def version() -> tuple[int, int]:
    _, major, minor = _library().nvrtcVersion()
    return major, minor


def architectures() -> list[str]:
    """The GPUs that this NVRTC compiles for, the oldest first."""
    return [f"sm_{number}" for number in _library().nvrtcGetSupportedArchs()[1]]


def compile_unit(unit: Unit, architecture: str, *, emulated: bool = False) -> Compiled:
    """`architecture` is like "sm_90". `emulated` defines KERNELLAB_EMULATOR."""
    if unit.is_ptx:
        text = unit.source.files[unit.source.path]
        entry = ptx.entry(text, unit.name, unit.source.path)
        return Compiled(b"", text, entry.symbol, entry.parameters, None)
    flags = [f"-arch=sm_{_target(architecture)}", "-lineinfo", "--ptxas-options=-v"]
    questions = {"symbol": unit.address, "types": "kl_probe<kl_codes>"}
    facts, cubin = _ask(unit, flags, questions, emulated=emulated)
    parameters = decode(_codes(facts["types"]), unit.source.text, unit.name)
    resources = _resources(facts["log"], facts["symbol"])
    return Compiled(cubin, facts["ptx"], facts["symbol"], parameters, resources, facts["log"])


def debug_ptx(unit: Unit, architecture: str) -> str | None:
    """The emulator's second build, which is not optimised.

    A `.ptx` file has none. Nor has a kernel that uses CUTLASS, whose build would take minutes.
    """
    if unit.is_ptx or CUTLASS_LABEL in unit.source.text:
        return None
    flags = [f"-arch=compute_{_target(architecture)}", "-G"]
    return _ask(unit, flags, {"symbol": unit.address}, emulated=True)[0]["ptx"]


def _number(architecture: str) -> int:
    return int(re.sub(r"\D", "", architecture))


def _target(architecture: str) -> str:
    """Code is built for one GPU, so it may as well have that GPU's own instructions: sm_90a."""
    number = _number(architecture)
    return f"{number}a" if number >= _FIRST_WITH_CLUSTERS else str(number)


def _codes(symbol: str) -> list[int]:
    return [int(code) for code in re.findall(r"Lx(\d+)E", symbol)]


def _ask(
    unit: Unit,
    flags: Sequence[str],
    questions: Mapping[str, str],
    *,
    emulated: bool,
    variables: Sequence[str] = (),
) -> tuple[dict[str, str], bytes]:
    """The symbol of each expression in `questions`, with "log" and "ptx"; and the machine code."""
    headers = toolkit.headers(version())
    flags = [*flags, "-default-device", *(f"-I{folder}" for folder in headers.folders)]
    flags += [f"-D{n}={value}" for n, value in unit.defines if libraries.LIBRARY_MACRO.fullmatch(n)]
    if emulated and _EMULATOR_MACRO in unit.source.text:  # Else the GPU's build serves.
        flags.append(f"-D{_EMULATOR_MACRO}")
    if not any(re.match("--?std", option) for option in unit.options):
        flags.append("-std=c++17")
    if version() >= (12, 9):
        flags.append("--no-cache")  # A hit in NVRTC's own cache comes without ptxas's report.
    flags += unit.options

    def build() -> bytes:
        logs = []
        for text in translations(unit, variables, headers):
            try:
                return _compile(text, flags, questions)
            except CompileError as error:
                logs.append(str(error))
                if "ptxas" in logs[-1] or "nvrtc: error" in logs[-1]:
                    raise CompileError(explain_failure(unit, logs[-1], headers)) from None
        nearest = min(logs, key=lambda log: ("catastrophic" in log, log.count(": error")))
        raise CompileError(explain_failure(unit, nearest, headers))

    key = ["nvrtc", version(), headers.version, _translator_digest(), unit.text(), flags, questions]
    facts, _, cubin = cached(key, build).partition(b"\0")
    return json.loads(facts), cubin


@cache
def _translator_digest() -> str:
    folder = Path(cuda_source.__file__).parent
    files = sorted([*folder.glob("*.py"), *folder.glob("*/*.h")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _compile(text: str, flags: Sequence[str], questions: Mapping[str, str]) -> bytes:
    """A failure's message is NVRTC's whole log."""
    nvrtc = _library()
    main, headers = split_sections(text)
    headers |= libraries.c_headers()
    names, contents = [name.encode() for name in headers], [h.encode() for h in headers.values()]
    _, program = nvrtc.nvrtcCreateProgram(main.encode(), b"<glue>", len(names), contents, names)

    def fetch(what: str) -> bytes:
        _, size = getattr(nvrtc, f"nvrtcGet{what}Size")(program)
        buffer = bytearray(size)
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return bytes(buffer)

    try:
        for expression in questions.values():
            nvrtc.nvrtcAddNameExpression(program, expression.encode())
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [*map(os.fsencode, flags)])
        log = fetch("ProgramLog").rstrip(b"\0").decode(errors="replace")
        if status:
            raise CompileError(log)
        facts = {
            role: nvrtc.nvrtcGetLoweredName(program, expression.encode())[1].decode()
            for role, expression in questions.items()
        }
        facts |= {"log": log, "ptx": fetch("PTX").rstrip(b"\0").decode(errors="replace")}
        return json.dumps(facts).encode() + b"\0" + fetch("CUBIN")
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _resources(log: str, symbol: str) -> Resources:
    report = log.partition(f"Compiling entry function '{symbol}'")[2].partition("Compiling")[0]

    def figure(pattern: str) -> int:
        match = re.search(pattern, report)
        return int(match[1]) if match else 0

    return Resources(
        registers=figure(r"Used (\d+) registers"),
        spill_bytes=figure(r"(\d+) bytes spill stores"),
        local_bytes=figure(r"(\d+) bytes stack frame"),
        static_shared_bytes=figure(r"(\d+) bytes smem"),
    )


class PtxProgram(Program):
    """A CUDA kernel as compiled, with the checks of a launch that every back end makes."""

    def __init__(self, unit: Unit, architecture: str, *, emulated: bool = False) -> None:
        self.architecture, self._emulated = architecture, emulated
        self.compiled = compile_unit(unit, architecture, emulated=emulated)
        super().__init__(unit, self.compiled.parameters)
        self.resources = self.compiled.resources
        self.entry = ptx.entry(self.compiled.ptx, self.compiled.symbol)
        by_registers = max_block_threads(self.resources.registers if self.resources else 0)
        self.max_block_threads = min(self.entry.max_threads or by_registers, by_registers)
        self._variables: dict[tuple[str, ...], list[tuple[str | None, Parameter]]] = {}
        target, number = ptx.target(self.compiled.ptx), _number(architecture)
        fits = _number(target) == number if target.endswith("a") else _number(target) <= number
        if not fits and not emulated:
            raise CompileError(f"{unit.source.path} is PTX for {target}, not for {architecture}")

    def check_launch(self, launch: Launch) -> None:
        name, geometry, entry = self.unit.name, launch.geometry, self.entry
        if entry.block not in (None, geometry.block):
            raise ValueError(f"{name} was compiled for block={entry.block}, not {geometry.block}")
        if entry.syncs_grid and not geometry.cooperative:
            raise ValueError(f"{name} calls grid.sync(), which needs launch(cooperative=True)")
        if cluster := geometry.cluster or entry.cluster:
            self._check_cluster(cluster, geometry.grid)
        if geometry.cooperative and math.prod(geometry.grid) > (most := self.resident(launch)):
            raise DeviceLimitError(
                f"all blocks of a cooperative launch run at once: {most} of {name}'s fit on the "
                f"GPU, but the grid has {math.prod(geometry.grid)}"
            )

    def _check_cluster(self, cluster: Sequence[int], grid: Sequence[int]) -> None:
        name, declared = self.unit.name, self.entry.cluster
        if _number(self.architecture) < _FIRST_WITH_CLUSTERS:
            raise DeviceLimitError(f"{name}: clusters need sm_90 or later, not {self.architecture}")
        if declared not in (None, cluster):
            raise ValueError(f"{name} has __cluster_dims__{declared}, but got cluster={cluster}")
        if math.prod(cluster) > _MAX_CLUSTER_BLOCKS:
            raise DeviceLimitError(f"{name}: a cluster has at most {_MAX_CLUSTER_BLOCKS} blocks")
        if any(blocks % size for blocks, size in zip(grid, cluster, strict=True)):
            raise ValueError(f"{name}: grid {grid} is not a whole number of clusters {cluster}")

    def resident(self, launch: Launch) -> int:
        """How many blocks the GPU holds at once. With none here, it is as large as an H100."""
        geometry, used = launch.geometry, self.resources or Resources(0, 0, 0, 0)
        shared = geometry.shared + used.static_shared_bytes
        fit = occupancy(self.architecture, math.prod(geometry.block), used.registers, shared)
        return fit.blocks * max(launch.backend.multiprocessors, _H100_MULTIPROCESSORS)

    @cached_property
    def declared_variables(self) -> dict[str, Parameter]:
        return ptx.variables(self.compiled.ptx)

    def variables(self, names: tuple[str, ...]) -> list[tuple[str | None, Parameter]]:
        if names not in self._variables:
            describe = self._ptx_variables if self.unit.is_ptx else self._source_variables
            self._variables[names] = describe(names)
        return self._variables[names]

    def _ptx_variables(self, names: Sequence[str]) -> list[tuple[str | None, Parameter]]:
        declared, found = self.declared_variables, []
        for name in names:
            if (symbol := ptx.symbol_of(name, list(declared))) is None:
                raise CompileError(f"{self.unit.source.path} uses no variable named {name}")
            found.append((symbol, replace(declared[symbol], name=name, is_const=False)))
        return list(found)

    def _source_variables(self, names: Sequence[str]) -> list[tuple[str | None, Parameter]]:
        """A build of its own asks, so that launches with and without them share one module."""
        questions: dict[str, str] = {}
        for name in names:
            if not re.fullmatch(r"[A-Za-z_][\w:]*(<.*>)?", str(name)):
                raise ValueError(f"constants= takes the names of variables, not {name!r}")
            described = f"kl_signature::kl_describe_variable<kl_field_names>(&{name})"
            questions |= {f"&{name}": f"&{name}", f"*{name}": f"kl_probe<decltype({described})>"}
        flags = [f"-arch=compute_{_target(self.architecture)}"]
        facts, _ = _ask(self.unit, flags, questions, emulated=self._emulated, variables=names)
        found: list[tuple[str | None, Parameter]] = []
        for name in names:
            (kind,) = decode_types(_codes(facts[f"*{name}"]), self.unit.source.text)
            if not kind.size:
                raise TypeError(f"{name} is const, so its value is compiled into {self.unit.name}")
            symbol: str | None = facts[f"&{name}"]
            if symbol not in self.declared_variables:
                # A symbol in an unnamed namespace differs from build to build.
                unnamed = [key for key in self.declared_variables if "_INTERNAL_" in key]
                symbol = next((key for key in unnamed if key.endswith(f"{len(name)}{name}E")), None)
            found.append((symbol, replace(kind, name=name)))
        return found


class IdleProgram(Program):
    def run(self, launch: Launch, packed: bytes, values: Sequence[Any], stream: Stream) -> None:
        """Nothing runs, and outputs keep what they held."""

    def write_variable(self, symbol: str, data: bytes, stream: Stream = 0) -> None:
        """Nor is anything written."""


class _IdlePtxProgram(PtxProgram, IdleProgram):
    pass


class CompileOnlyBackend(Backend):
    """Takes a variant through every launch to compile its kernels, on arrays it never touches."""

    name = "nvrtc"
    language = "cuda"

    def __init__(
        self, architecture: str, multiprocessors: int = 132, max_shared_bytes: int = 227 * 1024
    ) -> None:
        super().__init__()
        version()
        self.architecture = architecture
        self.multiprocessors = multiprocessors
        self.max_shared_bytes = max_shared_bytes

    def build(self, unit: Unit) -> Program:
        return _IdlePtxProgram(unit, self.architecture)
