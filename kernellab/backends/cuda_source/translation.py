"""The texts that NVRTC is given for a unit, and what its complaints mean to the user."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from kernellab.backends.base import Unit
from kernellab.backends.cuda_source import libraries
from kernellab.backends.cuda_source.declarations import Declaration, Macros, split, tokenize
from kernellab.backends.cuda_source.pruning import prune
from kernellab.backends.cuda_source.toolkit import HeaderSet
from kernellab.backends.signature import plain_name
from kernellab.backends.sources import set_cutlass_apart

_PROBE = "template <class> __global__ void kl_probe() {}\n"
_SIGN_OF_HOST = re.compile(r"<<<|\bint\s+main\s*\(|\bcuda(?:Malloc|Memcpy|Launch|Get|DeviceSync)")
_LAMBDA_QUALIFIERS = re.compile(r"(?<!\])\](?:[ \t]*__(?:host|device)__\b)+")
_GLUE = ("<kernel name>", "__nv_name_map", "<glue>")
_MOST_ERRORS = 8
_GUARD = "put the host's lines under #ifndef __CUDACC_RTC__"


def translations(unit: Unit, variables: Sequence[str], toolkit: HeaderSet) -> Iterator[str]:
    """The likelier first: the file as it is, and with only what the kernel needs.

    Pruning guesses from words, and the whole file may need the host, so either can fail alone.
    """
    text, cutlass = set_cutlass_apart(unit.source.text)
    # NVRTC refuses a lambda that says where it runs, which nvcc allows.
    text = _LAMBDA_QUALIFIERS.sub(lambda found: "]".ljust(len(found[0])), text)
    included = set(libraries.INCLUDE.findall(text))
    everyday = {*libraries.c_headers(), "cuda_runtime.h", "cuda.h"}
    has_host_code = _SIGN_OF_HOST.search(text) or any(
        libraries.is_for_host(header, toolkit) for header in included - everyday
    )
    roots = re.findall(r"\w+", " ".join([unit.name, *variables, *dict(unit.defines).values()]))
    # The defines come back at the very end, because NVRTC reads the kernel's name there.
    defines = "".join(f"#define {name} {value}\n" for name, value in unit.defines)
    attempts = [True, False] if has_host_code else [False, True] if included else [False]
    for is_pruned in attempts:
        kept, used = prune(text, roots, cutlass) if is_pruned else (text, {*roots, *_words(text)})
        prelude, body = libraries.serve(kept, used, dict(unit.defines), toolkit)
        served = replace(unit, source=replace(unit.source, text=cutlass + body))
        yield served.text(before=f"{prelude}\n{_PROBE}", after=defines)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", re.sub(r"(?s)//[^\n]*|/\*.*?\*/", " ", text))


def explain_failure(unit: Unit, log: str, toolkit: HeaderSet) -> str:
    """The diagnostics about the user's own lines, in the file:line form that editors follow."""
    if option := re.search(r"(?m)^nvrtc: error: (.*)", log):
        return f"{unit.name} does not compile with the options {list(unit.options)}: {option[1]}"
    messages = [part.strip() for part in log.split("\n\n") if "detected in the compil" not in part]
    complaints = [message for message in messages if re.search(r"\b(error|fatal)\b *[:#]", message)]
    if errors := [message for message in complaints if not message.startswith(_GLUE)]:
        details = re.sub(r"(?m)^(.+?)\((\d+)\): ", r"\1:\2: ", "\n".join(errors[:_MOST_ERRORS]))
        more = [f"... and {len(errors) - _MOST_ERRORS} more"] if errors[_MOST_ERRORS:] else []
        advice = _advice(unit, errors[0], toolkit)
        return "\n".join([f"{unit.name} does not compile:", details, *more, *advice])
    reason = re.search(r"error: (.*)", log)
    cause = reason[1] if reason else log
    if "kl_describe_variable" in log and "<kernel name>" not in log:
        return f"constants= names no __constant__ or __device__ variable of the source: {cause}"
    return f"{unit.source.path} has no __global__ function {unit.name}: {_why_not(unit) or cause}"


def _why_not(unit: Unit) -> str:
    """Why the name may have failed to choose one of the kernels in the text."""
    tokens = tokenize(set_cutlass_apart(unit.source.text)[0])
    kernels: dict[str, list[Declaration]] = {}
    for declaration in split(tokens, macros := Macros(tokens)):
        if declaration.has_body and "__global__" in macros.expand_outer(declaration.specifiers):
            for name in re.findall(r"(\w+) \(", declaration.outline)[-1:]:
                kernels.setdefault(name, []).append(declaration)
    name = plain_name(unit.name)
    if name not in kernels:
        return f"its kernels are {', '.join(kernels)}" if kernels else ""
    if kernels[name][0].outer[0] == "template":
        return "" if "<" in unit.name else f"it is a template, so name it like {name}<float, 128>"
    if len(kernels[name]) > 1 and "(" not in unit.name:
        return f"it is overloaded, so name it with its parameters' types, like {name}(float*, int)"
    return f"if {name} is in a namespace, name that too; if under an #if, define its macro"


def _advice(unit: Unit, error: str, toolkit: HeaderSet) -> list[str]:
    """The way round an error that nvcc may not give."""
    if missing := re.search(r'open source file "([^"]+)"', error):
        if missing[1].startswith("curand"):
            return [f"{missing[1]} comes with cuRAND: `pip install nvidia-curand`"]
        if re.match(r"cu(da|b)|crt/|mma\.h|nv/|cooperative", missing[1]):
            found = ", ".join(map(str, toolkit.folders)) or "none that match NVRTC"
            return [
                f"CUDA's headers may be incomplete (found: {found}). In the kernellab folder, "
                'run `pip install ".[nvrtc13]"`, or ".[nvrtc12]" beside a PyTorch for CUDA 12'
            ]
        return [
            f"Give the folder of {missing[1]} as Kernel(..., include=[...]). If the kernel does "
            f"not need it, {_GUARD}"
        ]
    unknown = re.search(
        r'identifier "(\w+)" is undefined|no member "(\w+)"|qualified name is', error
    )
    if unknown is None:
        return []
    name = unknown[1] or unknown[2]
    host_function = rf"(?m)^(?!.*__device__)\w[\w:<>*& ]* \*?{name}\s*\([^;]*\{{"
    for path, text in unit.source.files.items():
        if name and (definition := re.search(host_function, text)):
            line = text.count("\n", 0, definition.start()) + 1
            return [f"{name} ({Path(path).name}:{line}) is the host's; mark it __device__"]
    included = dict.fromkeys(libraries.INCLUDE.findall(unit.source.text))
    dropped = [header for header in included if libraries.is_for_host(header, toolkit)]
    if not dropped:
        return []
    shown = ", ".join(f"<{header}>" for header in dropped[:6]) + (" ..." if dropped[6:] else "")
    return [
        f"Only device code is compiled, without the host's headers ({shown}). If that name comes "
        f"from one of them, define it for the kernel, or {_GUARD}"
    ]
