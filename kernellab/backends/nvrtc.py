"""Compiles CUDA to machine code with NVRTC, which needs no GPU."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from kernellab.backends.base import Backend, Program, Resources, Stream, Unit
from kernellab.backends.cache import cached
from kernellab.backends.device_code import device_part
from kernellab.backends.launch import Launch
from kernellab.backends.parameters import Parameter
from kernellab.backends.signature import decode
from kernellab.backends.sources import INCLUDE_DIR, read_text
from kernellab.errors import CompileError, UnavailableError

STANDARD_HEADERS = (
    *("assert.h", "float.h", "limits.h", "math.h", "stddef.h", "stdint.h", "stdio.h", "stdlib.h"),
    *("cassert", "cfloat", "climits", "cmath", "cstddef", "cstdint", "cstdio", "cstdlib"),
    *("cuda.h", "cuda_runtime.h", "device_launch_parameters.h"),
)
# Included ahead of the defines, so that a macro named T or N cannot reach into them.
TYPE_HEADERS = {"cuda_fp16.h": r"\b__half|\bhalf2?\b", "cuda_bf16.h": r"nv_bfloat16"}
_LIBCUDACXX_INCLUDE = re.compile(r'#\s*include\s*[<"]((?:cooperative_groups|cuda/|cub/)[\w/.]*)')
_PROBE = "template <class> __global__ void kl_probe() {}\n"
_PROBE_NAME = "kl_probe<kl_codes>"


@dataclass(frozen=True)
class Compiled:
    cubin: bytes
    ptx: str
    symbol: str
    parameters: tuple[Parameter, ...]
    resources: Resources


@cache
def _library() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        raise UnavailableError(
            f"NVRTC is not installed ({error}). In the kernellab folder, run "
            '`pip install ".[nvrtc13]"`, or ".[nvrtc12]" for a CUDA 12 driver'
        ) from None
    return nvrtc


def version() -> tuple[int, int]:
    _, major, minor = _library().nvrtcVersion()
    return major, minor


def architectures() -> list[str]:
    """The GPUs that this NVRTC compiles for, the oldest first."""
    return [f"sm_{number}" for number in _library().nvrtcGetSupportedArchs()[1]]


@cache
def _include_flags() -> tuple[str, ...]:
    from cuda.pathfinder import find_nvidia_header_directory

    folders = (find_nvidia_header_directory(part) for part in ("cudart", "cccl"))
    return tuple(f"-I{folder}" for folder in folders if folder)


def compile_unit(unit: Unit, architecture: str) -> Compiled:
    """`architecture` is like "sm_90"."""
    nvrtc_version, unit = version(), device_part(unit)
    mentioned = unit.text()
    prelude = "".join(
        f"#include <{header}>\n"
        for header, pattern in TYPE_HEADERS.items()
        if header in mentioned or re.search(pattern, mentioned)
    )
    if libraries := _LIBCUDACXX_INCLUDE.findall(mentioned):
        prelude += "#define KL_WITH_LIBCUDACXX\n" + "".join(
            f"#if __has_include(<{name}>)\n#include <{name}>\n#endif\n"
            for name in libraries
            if name.startswith("cooperative_groups")
        )
    # The defines come back at the very end, because NVRTC reads the kernel's name there.
    defines = "".join(f"#define {name} {value}\n" for name, value in unit.defines)
    text = unit.text(before=prelude + _PROBE, after=defines)
    # NVRTC copies a file's name into the PTX unescaped, where a quote would end it.
    text = re.sub(r"(?m)^#line .*", lambda mark: mark[0].replace('\\"', "'"), text)
    flags = [f"-arch={architecture}", "-std=c++17", "-lineinfo", "--ptxas-options=-v"]
    flags += ["-default-device", *_include_flags()]
    if nvrtc_version >= (12, 9):
        flags.append("--no-cache")  # A hit in NVRTC's own cache comes without ptxas's report.
    standard = read_text(INCLUDE_DIR / "kernellab/nvrtc_standard.h")
    key = ["nvrtc", nvrtc_version, text, standard, flags]
    header, _, cubin = cached(key, lambda: _compile(unit, text, standard, flags)).partition(b"\0")
    facts = json.loads(header)
    codes = [int(code) for code in re.findall(r"Lx(\d+)E", facts["probe"])]
    parameters = decode(codes, unit.source.text, unit.name)
    resources = _resources(facts["log"], facts["symbol"])
    return Compiled(cubin, facts["ptx"], facts["symbol"], parameters, resources)


def _compile(unit: Unit, text: str, standard: str, flags: Sequence[str]) -> bytes:
    nvrtc = _library()
    names = [b"kl_standard.h", *(name.encode() for name in STANDARD_HEADERS)]
    headers = [standard.encode(), *[b"#include <kl_standard.h>\n"] * len(STANDARD_HEADERS)]
    _, program = nvrtc.nvrtcCreateProgram(text.encode(), b"<glue>", len(names), headers, names)

    def fetch(what: str) -> bytes:
        _, size = getattr(nvrtc, f"nvrtcGet{what}Size")(program)
        buffer = bytearray(size)
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return bytes(buffer)

    try:
        expressions = {"symbol": unit.name.encode(), "probe": _PROBE_NAME.encode()}
        for expression in expressions.values():
            nvrtc.nvrtcAddNameExpression(program, expression)
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [f.encode() for f in flags])
        log = fetch("ProgramLog").rstrip(b"\0").decode(errors="replace")
        if status:
            raise CompileError(_explain_failure(unit, log))
        facts = {
            role: nvrtc.nvrtcGetLoweredName(program, expression)[1].decode()
            for role, expression in expressions.items()
        }
        facts |= {"log": log, "ptx": fetch("PTX").rstrip(b"\0").decode(errors="replace")}
        return json.dumps(facts).encode() + b"\0" + fetch("CUBIN")
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _explain_failure(unit: Unit, log: str) -> str:
    """The diagnostics about the user's own lines, in the file:line form that editors follow."""
    glue = ("<kernel name>", "__nv_name_map", "<glue>")
    messages = [each.strip() for each in log.split("\n\n") if "detected in the compil" not in each]
    own = [each for each in messages if each and not each.startswith(glue)]
    if errors := [each for each in own if "error" in each]:
        details = re.sub(r"(?m)^(.+?)\((\d+)\): ", r"\1:\2: ", "\n".join(errors))
        return f"{unit.name} does not compile:\n{details}"
    reason = re.search(r"error: (.*)", log)
    cause = reason[1] if reason else log
    return f"{unit.source.path} has no __global__ function {unit.name}: {cause}"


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


class IdleProgram(Program):
    def run(self, launch: Launch, packed: bytes, values: Sequence[Any], stream: Stream) -> None:
        """Nothing runs, and outputs keep what they held."""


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
        compiled = compile_unit(unit, self.architecture)
        program = IdleProgram(unit, compiled.parameters)
        program.resources = compiled.resources
        return program
