"""Gives a kernel the libraries that it uses, in forms that NVRTC can read, and drops the rest."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from kernellab.backends.cuda_source.toolkit import HeaderSet
from kernellab.backends.sources import CUTLASS_LABEL, PYTORCH_HEADER, read_text, section

INCLUDE = re.compile(r'(?m)^[ \t]*#[ \t]*include[ \t]*["<]((?!kernellab_)[^">\n]+)[">]')
LIBRARY_MACRO = re.compile(r"(?:_|CUB_|CCCL_|THRUST_|LIBCUDACXX_)\w*|NDEBUG")
"""The macros that are meant for NVIDIA's headers. Others, such as T or N, are hidden from them."""

_STAND_INS = Path(__file__).with_name("stand_ins")
# NVIDIA's own headers include these.
_C_HEADERS = (
    *("assert.h", "float.h", "limits.h", "math.h", "stddef.h", "stdint.h", "stdio.h", "stdlib.h"),
    *("cassert", "cfloat", "climits", "cmath", "cstddef", "cstdint", "cstdio", "cstdlib"),
    *("string.h", "memory.h"),
)
_HOST_HEADER = re.compile(
    rf"""[a-z_]+ | (?:sys|bits|nvtx3|thrust|cub)/.* | {PYTORCH_HEADER}
      | (?:assert|ctype|errno|fcntl|float|getopt|inttypes|limits|malloc|math|memory|omp|pthread
         |signal|std[a-z]+|strings?|time|unistd|[a-z]+intrin|Python|mpi|nccl|nvml|nvrtc|nvToolsExt\w*
         |cuda_profiler_api|cuda_runtime|cuda|cu(?:blas|dnn|fft|sparse|solver|rand|tensor)\w*|npp\w*
         |device_launch_parameters)\.h""",
    re.VERBOSE,
)
# Each header for device code, and a word without which it is not worth its seconds of parsing.
_DEVICE_HEADERS = {
    r"cub/(?!device/|agent/|util_(allocator|device|debug)).*": "cub",
    r"thrust/(pair|tuple|swap|functional|iterator/.*)\.h": "thrust",
    r"cooperative_groups(\.h|/.*)": "cooperative_groups",
    r"curand_kernel\.h|curand_(philox|uniform|normal).*": r"curand\w*",
    r"cuda/.*": r"cuda|_CCCL_\w+|NV_\w+",
    r"nv/target|mma\.h|math_constants\.h|cuComplex\.h|cuda_device_runtime_api\.h": ".*",
    r"cuda_(fp\d+|bf16|tf32|pipeline\w*|awbarrier\w*)\.h(pp)?": ".*",
    f"{CUTLASS_LABEL}.*": ".*",
}
# A host header that is dropped may have brought these, so a word that needs one is enough.
_IMPLIED_HEADERS = {
    "cuda_fp16.h": r"__half\w*|half2?",
    "cuda_bf16.h": r"\w*nv_bfloat16\w*",
    "cuda_fp8.h": r"__nv_fp8\w*",
    "cuComplex.h": r"cu(Float|Double)?Complex",
    "cuda.h": r"CU(tensorMap\w*|deviceptr|texObject|surfObject)|cuuint\d+_t",
}
_HOST_ONLY = {"cout", "cerr", "endl", "ostream", "string", "vector", "map", "chrono", "exit"}
_DECLARES_INTEGERS = "cub/|cuda/|cutlass|coop|thrust/|cuda_pipeline|cuda_awbarrier"
_CUB_NAME = re.compile(r"(Block|Warp|Thread)[A-Z]\w*|(BLOCK|WARP)_(LOAD|STORE|REDUCE|SCAN)_\w+")
_CUB_BASICS = ("util_ptx", "util_type", "util_math", "thread/thread_operators")
_OWN_INTEGER_TYPE = re.compile(r"typedef[\w\s]+\bu?int\d+_t\s*;|using\s+u?int\d+_t\s*=")


def is_for_host(header: str, toolkit: HeaderSet) -> bool:
    """Whether nvcc would find it, and NVRTC could do nothing with it."""
    if _needed_word(header):
        return False
    is_installed = toolkit.find(header) or Path("/usr/include", header).is_file()
    return bool(_HOST_HEADER.fullmatch(header) or is_installed)


def c_headers() -> dict[str, str]:
    return dict.fromkeys(_C_HEADERS, "")


def serve(
    text: str, used: set[str], defines: Mapping[str, str], toolkit: HeaderSet
) -> tuple[str, str]:
    """What goes before the macros, and `text` with its includes of libraries redirected."""

    def uses(pattern: str) -> bool:
        return any(map(re.compile(pattern).fullmatch, used))

    included = sorted(set(INCLUDE.findall(text)))
    hidden = {name: value for name, value in defines.items() if not LIBRARY_MACRO.fullmatch(name)}
    directives, wrappers = {}, ""
    for number, header in enumerate(included):
        if (word := _needed_word(header)) and uses(word):
            parts = _cub_parts(used, toolkit) if header == "cub/cub.cuh" else [header]
            if hidden or parts != [header]:
                wrappers += section(f"kernellab_library_{number}.h", _wrapper(parts, hidden))
                directives[header] = f'#include "kernellab_library_{number}.h"'
        elif word or is_for_host(header, toolkit):
            directives[header] = ""
    implied = [header for header, word in _IMPLIED_HEADERS.items() if uses(word)]
    stand_ins = ["std_library.h"] if "std" in used else []
    if used & {"at", "c10", "torch", "gpuAtomicAdd"} and re.search(
        PYTORCH_HEADER, " ".join(included)
    ):
        stand_ins.append("pytorch.h")
    fallbacks = _libcudacxx_fallbacks(text, used, included, toolkit) if "std" in used else []
    served = [header for header in included if directives.get(header) != ""]
    has_rival_integers = fallbacks or any(re.match(_DECLARES_INTEGERS, name) for name in served)
    has_own_integers = _OWN_INTEGER_TYPE.search(text) and not {"stdint.h", "cstdint"} & {*included}
    prelude = [
        "#define KL_INT64_IS_LONG_LONG" if has_rival_integers else "",
        "#define KL_STD_FROM_LIBCUDACXX" if fallbacks else "",
        "#define KL_OWN_INTEGER_TYPES" if has_own_integers else "",
        read_text(_STAND_INS / "c_library.h"),
        *(f"#include <{header}>" for header in (*implied, *fallbacks)),
        "#ifndef CUDA_VERSION\n#define CUDA_VERSION CUDART_VERSION\n#endif",
        *(read_text(_STAND_INS / name) for name in stand_ins),
        "namespace std { using namespace ::cuda::std; }" if fallbacks else "",
    ]
    body = INCLUDE.sub(lambda include: directives.get(include[1], include[0]), text)
    return "\n".join(prelude), wrappers + body


def _needed_word(header: str) -> str | None:
    return next((w for name, w in _DEVICE_HEADERS.items() if re.fullmatch(name, header)), None)


def _wrapper(headers: Sequence[str], hidden: Mapping[str, str]) -> str:
    return "".join(
        [
            *(f"#undef {name}\n" for name in hidden),
            *(f"#include <{header}>\n" for header in headers),
            *(f"#define {name} {value}\n" for name, value in hidden.items()),
        ]
    )


def _cub_parts(used: set[str], toolkit: HeaderSet) -> list[str]:
    """<cub/cub.cuh> needs the host. `cub::BlockScan` is in <cub/block/block_scan.cuh>."""
    parts = [*_CUB_BASICS]
    for word in sorted(filter(_CUB_NAME.fullmatch, used)):
        level, *rest = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", word).lower())
        parts += [f"{level}/{'_'.join([level, *rest[:count]])}" for count in (1, 2, 3)]
    if any(word.startswith(("LoadDirect", "StoreDirect")) for word in used):
        parts += ["block/block_load", "block/block_store"]
    return [name for part in dict.fromkeys(parts) if toolkit.find(name := f"cub/{part}.cuh")]


def _libcudacxx_fallbacks(
    text: str, used: set[str], included: Sequence[str], toolkit: HeaderSet
) -> list[str]:
    """libcu++ has far more of `std` than the stand-in does, but takes a second or two to read."""
    known = set(re.findall(r"\w+", read_text(_STAND_INS / "std_library.h")))
    wanted = (set(re.findall(r"(?<!cuda::)\bstd::(\w+)", text)) & used) - known - _HOST_ONLY
    homes = ["type_traits", "utility", *(name for name in (*included, *wanted) if name.isalpha())]
    headers = (f"cuda/std/{name}" for name in sorted(set(homes)))
    return [header for header in headers if wanted and toolkit.find(header)]
