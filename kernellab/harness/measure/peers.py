"""Other libraries' takes on a workload, over the same memory as ours."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from kernellab.backends.cpu.threads import get_num_threads
from kernellab.backends.cuda.array import DeviceArray
from kernellab.backends.placement import as_array
from kernellab.harness.lab import COMPILED_TORCH, PEER_MODULES, Lab
from kernellab.harness.measure.accuracy import compare
from kernellab.harness.measure.buffers import layout_of
from kernellab.harness.measure.loaded_case import LoadedCase
from kernellab.harness.measure.nesting import as_tuple, map_arrays
from kernellab.harness.measure.tensors import to_tensors
from kernellab.harness.records import Outcome, Status

_BOTH = ("cuda", "cpu")
# A word in a peer's name: the library whose arrays it takes, and where it runs. The first counts.
_WORDS = {
    "triton": ("torch", ("cuda",)),
    "torch": ("torch", _BOTH),
    "pytorch": ("torch", _BOTH),
    "cupy": ("cupy", ("cuda",)),
    "opencv": ("opencv", ("cpu",)),
    "numpy": ("numpy", ("cpu",)),
}
# Libraries round, and treat edges, in their own ways. A different operation is far outside this.
_LOOSE_TOLERANCE = 0.1
_MAX_DIFFERING = 0.2


def _library_and_backends(peer: str) -> tuple[str | None, tuple[str, ...]]:
    words = re.findall("[a-z]+", peer.lower())
    return next((_WORDS[word] for word in _WORDS if word in words), (None, _BOTH))


def _library_of(peer: str, loaded: LoadedCase) -> str | None:
    """None for a peer that gets the same arrays as a variant."""
    return _library_and_backends(peer)[0] or ("torch" if loaded.case.has_tensors else None)


def wanted(lab: Lab, backend: str) -> dict[str, bool]:
    """The lab's peers that belong on this back end, and whether the library of each is here."""
    return {
        peer: name is None or find_spec(PEER_MODULES[name]) is not None
        for peer in lab.peers
        for name, backends in [_library_and_backends(peer)]
        if backend in backends
    }


@cache
def library(name: str) -> Any:
    """A peer's library, imported and set to use as many threads as our kernels do."""
    module = import_module(PEER_MODULES[name])
    if setter := getattr(module, "set_num_threads", getattr(module, "setNumThreads", None)):
        setter(get_num_threads())
    return module


def versions(peers: Sequence[str]) -> dict[str, str]:
    """The versions of the libraries that the peers name."""
    names = {peer: _library_and_backends(peer)[0] for peer in peers}
    return {
        peer if peer == COMPILED_TORCH else name: str(library(name).__version__)
        for peer, name in names.items()
        if name is not None
    }


def prepare(peer: str, loaded: LoadedCase) -> Callable[[], Any] | None:
    """The call to time, or None if this peer cannot do the workload."""
    name = _library_of(peer, loaded)
    module: Any = name and library(name)
    if name == "torch" and loaded.backend.on_device and not module.cuda.is_available():
        raise NotImplementedError("this PyTorch was built without CUDA")

    def lend(value: Any) -> Any:
        if name not in ("torch", "cupy"):
            return value
        if name == "torch" and min(value.strides, default=0) < 0:
            raise NotImplementedError("PyTorch has no negative strides")
        return to_tensors(value) if isinstance(value, np.ndarray) else module.from_dlpack(value)

    declared = loaded.case.lab.peers
    function = declared[peer if peer in declared else "torch"]
    keywords = {"device": loaded.backend.name} if _asks_for_device(function) else {}
    make_call = partial(
        function, *map_arrays(lend, loaded.inputs, (np.ndarray, DeviceArray)), **keywords
    )
    call = make_call()
    if call is not None and not callable(call):  # It gave the result, so it is itself the call.
        call = make_call
        loaded.restore()
    return call if call is None or peer in declared else torch_compiled(call)


def torch_compiled(call: Callable[..., Any], *, fullgraph: bool = False) -> Callable[..., Any]:
    """`call` under torch.compile, which picks its block sizes afresh in each process."""
    torch: Any = import_module("torch")
    # Else the ninth shape to reach one line of code would silently run uncompiled.
    torch.compiler.reset()
    # Sizes picked while other processes compiled on the same GPU have been up to 40% slower.
    options = {"autotune_local_cache": False}
    compiled: Callable[..., Any] = torch.compile(
        call, dynamic=False, fullgraph=fullgraph, options=options
    )
    return compiled


def _asks_for_device(function: Callable[..., Any]) -> bool:
    try:
        return "device" in inspect.signature(function).parameters
    except ValueError:  # A function of an extension module has no signature.
        return False


def bytes_taken(peer: str, call: Callable[[], Any], loaded: LoadedCase) -> int | None:
    """The memory that a call takes beyond its result. Only PyTorch, on a GPU, keeps count."""
    if not (_library_of(peer, loaded) == "torch" and loaded.backend.on_device):
        return None
    cuda = library("torch").cuda
    cuda.reset_peak_memory_stats()
    result = call()
    taken = int(cuda.max_memory_allocated() - cuda.memory_allocated())
    del result
    return taken


def judge(returned: Any, loaded: LoadedCase) -> Outcome:
    """Check a peer's result loosely: enough to know that it computes the same thing."""
    case, count = loaded.case, len(loaded.outputs)
    given = as_tuple(returned)
    outcome = Outcome(Status.WRONG, "its result is not the size of the output")
    if len(given) < count:
        return outcome
    readings = (list(_readings(*pair)) for pair in zip(given, case.outputs, strict=False))
    for outputs in list(zip(*readings, strict=False)) if count else [()]:
        results = [*outputs, *loaded.results[count:]]
        if case.lab.check is not None:
            outcome = loaded.judge.verdict(results, loaded.read)
        else:
            outcome = _judge_loosely(results, loaded)
        if outcome.status is Status.OK:
            return outcome
    return Outcome(Status.WRONG, outcome.message)


def _judge_loosely(results: list[Any], loaded: LoadedCase) -> Outcome:
    largest = 0.0
    for piece in loaded.case.expected:
        got = loaded.read(results[piece.result][piece.index])
        error, bad, _ = compare(got, piece.values, _LOOSE_TOLERANCE, loaded.judge.scales(piece)[1])
        if np.count_nonzero(bad) > _MAX_DIFFERING * bad.size:
            return Outcome(Status.WRONG, f"{bad.mean():.0%} of its result is not the reference's")
        largest = max(largest, error)
    return Outcome(Status.OK, error=largest)


def _readings(result: Any, output: Any) -> Iterator[Any]:
    """`result` in the output's shape. It may come as planes, or with its axes in memory order."""
    array = as_array(result)
    if array.size != output.size:
        return
    if array.shape == output.shape:
        yield array
        return
    order = layout_of(output).order
    physical = array.reshape([output.shape[axis] for axis in order])
    yield physical.transpose([order.index(axis) for axis in range(len(order))])
    yield array.reshape(output.shape)
