"""Compiles a CUDA source for the host, with a call to the runtime before every memory access."""

import re
from functools import cache
from pathlib import Path

from kernellab.backends import native, nvrtc
from kernellab.backends.base import Unit
from kernellab.backends.device_code import device_part
from kernellab.backends.sources import assemble
from kernellab.errors import CompileError, UnavailableError, UnsupportedError

_DEVICE_DIR = Path(__file__).parent / "device"
_OLDEST_GCC = 11

_FLAGS = (
    # ThreadSanitizer's instrumentation without its library: the runtime supplies the hooks.
    *("-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0"),
    *("--param=tsan-distinguish-volatile=1", "-nostdlib", "-nostdinc"),
    # -Og inlines and drops repeated loads, as nvcc does. More would split a float4 into floats,
    # and copy or move the call sites by which barriers and warp requests are told apart.
    *("-Og", "-fno-thread-jumps", "-fno-reorder-blocks", "-fno-guess-branch-probability"),
    *("-fwhole-program", "-fno-gnu-unique", "-fno-extern-tls-init", "-fno-threadsafe-statics"),
    *("-fno-exceptions", "-fno-rtti", "-fno-asynchronous-unwind-tables", "-fno-plt"),
    *("-fno-stack-protector", "-fno-math-errno", "-ffp-contract=off", "-fsigned-char"),
    # A buggy kernel must reach its checks as it was written.
    "-fsanitize=return",
    *("-fno-strict-aliasing", "-fwrapv", "-fno-aggressive-loop-optimizations"),
    *("-fno-delete-null-pointer-checks", "-fno-finite-loops", "-fno-ipa-reference-addressable"),
    *("-gdwarf-4", "-g1", "-w", "-fpermissive", "-ftrack-macro-expansion=0", "-fmax-errors=5"),
)

_INCLUDE = r"#[ \t]*include[ \t]*[<\"](?:{})[>\"]"
_STANDARD_INCLUDE = _INCLUDE.format("|".join(map(re.escape, nvrtc.STANDARD_HEADERS)))
# Most of a small kernel's compile time is parsing, so it gets only the headers that it mentions.
_HEADERS = {
    "cuda.h": "",
    "kernellab/nvrtc_standard.h": _STANDARD_INCLUDE,
    "warp.h": r"_sync\b|__syncwarp|__activemask",
    "constants.h": "math_constants",
    "groups.h": "cooperative_groups",
    "atomics.h": r"atomic[A-Z]",
    "fp16.h": r"cuda_fp16\.h|cuda_bf16\.h|" + nvrtc.TYPE_HEADERS["cuda_fp16.h"],
    "bf16.h": r"cuda_bf16\.h|" + nvrtc.TYPE_HEADERS["cuda_bf16.h"],
    "kernellab/entry.h": "",
}

_LITERAL_OR_COMMENT = re.compile(
    r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\])')|//(?:\\\n|[^\n])*|/\*.*?\*/""", re.DOTALL
)
_NESTED = r"(?:[^()]|\((?:[^()]|\([^()]*\))*\))*"
_DYNAMIC_SHARED = (
    r"\b(?:extern\b([\w \t()]*?)\b__shared__|__shared__\s+extern)\b"
    r"([^;\[\]]*?)(\w+)\s*(\[[^;]*);"
)
# The few spellings that no macro can give a meaning. None of them moves a line.
_REWRITES = (
    (_STANDARD_INCLUDE, ""),
    (
        _INCLUDE.format(
            r"(?:cuda_fp16|math_constants|cuda_bf16|cooperative_groups(?:/reduce|/scan)?)\.h"
        ),
        "",
    ),
    (r"\b(?:asm|__asm__|__asm)\b[ \t]*(?:volatile|__volatile__)?(?=\s*\()", "KL_INLINE_PTX"),
    (rf"(\b__shared__\b[\w \t]*)\balignas[ \t]*\({_NESTED}\)", r"\1"),
    (
        _DYNAMIC_SHARED,
        r"static \1\2(&\3)\4 = (decltype(\3))kl_dynamic_shared;",
    ),
    (
        rf"(?m)^([^#\n/]*\b__launch_bounds__\s*(\({_NESTED}\))[^{{}};#]*\{{)",
        r"\1 kl_device::launch_bounds\2;",
    ),
)

_GLUE = """
#define KL_EXPORT extern "C" __attribute__((externally_visible, flatten))
thread_local char kl_anchor;
KL_EXPORT char* kl_anchor_address() { return &kl_anchor; }
KL_EXPORT void kl_entry() { kl_signature::call_packed(kl_kernel, kl_parameters); }
KL_EXPORT const long long* kl_parameter_codes() {
  return kl_signature::zero_terminated(kl_codes());
}
"""

_MISSING_FEATURES = {
    r"\bmma\.h|\bwmma\b|\bnvcuda\b": "tensor cores (wmma)",
    r"cooperative_groups|\Wcg\W": "cooperative groups beyond grids, blocks and tiles",
    r"\bcub/|\bthrust/": "CUB or Thrust",
    r"\bcuda/\w|cuda_pipeline|__pipeline_": "libcu++ or asynchronous copies",
    r"cuda_fp[468]\.h": "floats narrower than 16 bits",
    r"cuda(Texture|Surface)Object_t|\btex[123]D": "textures or surfaces",
    r"curand": "cuRAND",
}


def check_compiler() -> None:
    macros = native.target_macros([])
    version = re.search(r"__GNUC__ (\d+)", macros)
    if "__clang__" in macros or not version or int(version[1]) < _OLDEST_GCC:
        raise UnavailableError(
            f"the emulator needs g++ {_OLDEST_GCC} or later, not {native.compiler_version()}. "
            "Install it and name it in CXX"
        )


def compile_for_host(unit: Unit) -> bytes:
    text = _LITERAL_OR_COMMENT.sub(_without_comment, device_part(unit).text())
    headers = tuple(name for name, mention in _HEADERS.items() if re.search(mention, text))
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    undefined = "".join(f"#undef {name}\n" for name, _ in unit.defines)
    try:
        return native.build_library(_prelude(headers) + undefined + text + _GLUE, _FLAGS, unit.name)
    except CompileError as error:
        raise _blame(unit, error) from None


def _without_comment(match: re.Match[str]) -> str:
    """Its line breaks stay, spliced so that they cannot end a directive."""
    return match[1] or " " + "\\\n" * match[0].count("\n") + " "


def dynamic_shared_name(unit: Unit) -> str:
    """What the source calls its `extern __shared__` array, if it has one name for it."""
    code = _LITERAL_OR_COMMENT.sub(_without_comment, unit.source.text)
    names = {match[3] for match in re.finditer(_DYNAMIC_SHARED, code)}
    return names.pop() if len(names) == 1 else "extern __shared__"


@cache
def _prelude(headers: tuple[str, ...]) -> str:
    includes = "".join(f'#include "{name}"\n' for name in headers)
    return assemble(includes, "<emulator>", _DEVICE_DIR).text


def _blame(unit: Unit, error: CompileError) -> CompileError | UnsupportedError:
    """A kernel that is valid CUDA has met a gap in the emulator, and has no bug to report."""
    complaints = re.findall(r"(?m)^(.*?:\d+):\d+: (?:fatal )?error: (.*)", str(error))
    for place, complaint in complaints:
        for pattern, feature in _MISSING_FEATURES.items():
            if re.search(pattern, complaint):
                return unsupported(unit, feature, place)
    try:
        nvrtc.compile_unit(unit, "sm_90")
    except CompileError as verdict:
        return verdict
    except UnavailableError:
        return error
    if not complaints:
        return unsupported(unit, f"something that g++ refuses ({error})", unit.source.path)
    place, complaint = complaints[0]
    return unsupported(unit, f"CUDA that g++ does not know ({complaint})", place)


def unsupported(unit: Unit, feature: str, place: str) -> UnsupportedError:
    return UnsupportedError(
        f"{place}: {unit.name} uses {feature}, which the emulator cannot run. Check it on a GPU, "
        "or give it a plain form under #ifdef KERNELLAB_EMULATOR"
    )
