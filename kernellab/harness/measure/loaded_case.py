"""A case set up on a back end, where any config of any variant can be run and judged."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from kernellab.backends.base import Array, Backend
from kernellab.backends.cache import BoundedCache
from kernellab.backends.launch import Launch
from kernellab.backends.layout import HostArray, Layout
from kernellab.backends.session import Session, activate
from kernellab.errors import (
    CompileError,
    KernelFaultError,
    KernelTimeoutError,
    UnavailableError,
    UnsupportedError,
)
from kernellab.harness.lab import Config, Variant
from kernellab.harness.lab.mistakes import describe
from kernellab.harness.measure.accuracy import is_inexact, locate
from kernellab.harness.measure.buffers import GUARD_BYTES, POISON, Buffer, base_of
from kernellab.harness.measure.cases import Case
from kernellab.harness.measure.judge import Judge
from kernellab.harness.measure.launches import summarise
from kernellab.harness.measure.memory import bits_of, memory_of
from kernellab.harness.measure.nesting import arrays_in, map_arrays
from kernellab.harness.process.guards import retire, silenced, timeout
from kernellab.harness.records import Outcome, Status

# After NaN, a huge number of each sign in every signed type: `fmaxf` and `fminf` pass over a NaN,
# but not over these. And any one byte is some integer's right answer.
_POISONS = (POISON, 0x7B, 0xFB)
_READS_LEFTOVERS = (
    "It passed once, and failed when its outputs and scratch began as large numbers: look for a "
    "read of them before the first write, or for state that lasts between calls."
)
_TENSOR_SLIP = re.compile("[Aa]rray' object has no attribute|'int' object is not callable")
_STATUSES = {
    CompileError: Status.COMPILE_ERROR,
    UnsupportedError: Status.UNSUPPORTED,
    UnavailableError: Status.UNSUPPORTED,
    KernelTimeoutError: Status.TIMED_OUT,
    KernelFaultError: Status.CRASHED,
}


def failure(error: BaseException, function: object = None) -> Outcome:
    """The row for what a variant raised."""
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), None)
    if status is None:
        return Outcome(Status.ERROR, describe(error, function))
    return Outcome(status, str(error), finding=getattr(error, "kind", ""))


class LoadedCase:
    """A case's arrays between guard zones. A sanitizer needs `guard_bytes=0`: exact allocations."""

    def __init__(
        self, judge: Judge, backend: Backend, timeout_s: float = 0, guard_bytes: int = GUARD_BYTES
    ) -> None:
        self.judge, self.backend, self.timeout_s = judge, backend, timeout_s
        self.case = case = judge.case
        self.memory = memory_of(backend)
        self._new_buffer = partial(Buffer, self.memory, guard_bytes=guard_bytes)
        shared: dict[int, Buffer] = {}
        for array in arrays_in(case.inputs):
            if id(base_of(array)) not in shared:
                shared[id(base_of(array))] = self._new_buffer(array)
        self._buffer_of: Callable[[Any], Buffer] = lambda array: shared[id(base_of(array))]
        self._poisoned = [self._new_buffer(output) for output in case.outputs]
        self._restored = [self._buffer_of(array) for _, array in case.updated]
        self._written = self._poisoned + self._restored
        self._read_only = [buffer for buffer in shared.values() if buffer not in self._restored]
        self.inputs = map_arrays(lambda array: self._buffer_of(array).view(array), case.inputs)
        self.results = list(map(Buffer.view, self._written, case.results))
        self.outputs = self.results[: len(case.outputs)]
        self.refill(case)
        # Configs often agree to the bit, and then one comparison serves them all.
        self._verdicts: BoundedCache[Outcome] = BoundedCache(1024)

    def refill(self, case: Case) -> None:
        """Puts a case's values in the input arrays: its own, or those of one laid out alike."""
        pairs = zip(arrays_in(self.case.inputs), arrays_in(case.inputs), strict=True)
        for buffer, twin in {self._buffer_of(own): twin for own, twin in pairs}.items():
            buffer.load(twin)
        for buffer in self._restored:
            buffer.keep_copy()

    def result_digests(self) -> list[int]:
        return self._digest()[len(self._read_only) :]

    def restore(self) -> None:
        """Undo what a call did to the inputs that it may change."""
        for buffer in self._restored:
            buffer.restore()

    def check(self, variant: Variant, config: Config, *, is_repeat: bool = False) -> Outcome:
        """The one check of every command: run a config on each poison, and judge all it did.

        A repeat, on other values, needs only the first poison.
        """
        pristine = self._pristine_digests
        for poison in _POISONS[:1] if is_repeat else _POISONS:
            scratch: list[tuple[Buffer, HostArray]] = []
            self.reset(poison)
            allocate = partial(self._allocate_scratch, scratch, poison)
            try:
                launches = self.run(variant, config, allocate, is_repeat or poison != POISON)
            except (Exception, SystemExit) as error:
                return self._with_hint(self.recover(error, variant.function), error)
            outcome = self._inspect(variant, poison, pristine, scratch)
            outcome = replace(outcome, launches=summarise(launches))
            if outcome.status is Status.INACCURATE and not variant.inaccurate:
                outcome = replace(outcome, status=Status.WRONG)
            if outcome.status.failed:
                hint = f"\n{_READS_LEFTOVERS}" if poison != POISON else ""
                return replace(outcome, message=outcome.message + hint)
        return self._with_warnings(outcome, variant)

    def reset(self, poison: int = POISON) -> None:
        self.restore()
        for buffer in self._poisoned:
            buffer.poison(poison)

    def run(
        self,
        variant: Variant,
        config: Config,
        allocate: Callable[[Layout], Array] | None = None,
        is_repeat: bool = False,
    ) -> list[Launch]:
        """One call, waited for and not judged. A repeat prints nothing."""
        launches: list[Launch] = []
        session = Session(self.backend, launches, allocate, is_repeat=is_repeat)
        with activate(session), timeout(self.timeout_s), silenced() if is_repeat else nullcontext():
            variant.function(*self.outputs, *self.inputs, **config)
            self.backend.synchronize()
        return launches

    def recover(self, error: BaseException, function: object = None) -> Outcome:
        """The row for a call that raised, with this process made fit for the next or retired."""
        if isinstance(error, KernelFaultError) and self.backend.on_device:
            retire()
        else:
            try:
                with timeout(self.timeout_s):
                    self.backend.synchronize()
            except KernelFaultError as fault:
                retire()
                return failure(fault)
            self.reload_changed_inputs()
        return failure(error, function)

    def reload_changed_inputs(self) -> bool:
        """Whether any had changed since the first time that this or `check` was called."""
        has_changed = self._pristine_digests != self._digest()[: len(self._read_only)]
        for buffer in self._read_only if has_changed else ():
            buffer.load()
        return has_changed

    def read(self, array: Array) -> HostArray:
        return self.memory.read(array) if self.backend.describe(array) else np.asarray(array)

    @cached_property
    def _digest(self) -> Callable[[], list[int]]:
        return self.memory.digester([buffer.span for buffer in self._read_only + self._written])

    @cached_property
    def _pristine_digests(self) -> list[int]:
        return self._digest()[: len(self._read_only)]

    def _allocate_scratch(
        self, taken: list[tuple[Buffer, HostArray]], poison: int, layout: Layout
    ) -> Array:
        template = np.empty(layout.shape, layout.dtype)
        buffer = self._new_buffer(template)
        buffer.poison(poison)
        taken.append((buffer, template))
        return buffer.view(template)

    def _inspect(
        self,
        variant: Variant,
        poison: int,
        pristine: list[int],
        scratch: Iterable[tuple[Buffer, HostArray]],
    ) -> Outcome:
        has_guards = not any(buffer.guard_changes(poison).size for buffer in self._poisoned)
        for buffer in self._poisoned if has_guards else ():
            buffer.clear_guards()
        digests = self._digest()
        for buffer, before, after in zip(self._read_only, pristine, digests, strict=False):
            if before != after:
                message = self._describe_changed_input(buffer, variant)
                self.reload_changed_inputs()
                return Outcome(Status.WRONG, message)
        for buffer, template in scratch:
            if (strays := buffer.guard_changes(poison)).size:
                damage = buffer.describe_strays(strays, template)
                return Outcome(Status.WRONG, f"a scratch array: {damage}")
        key = (has_guards, *digests[len(pristine) :])
        return self._verdicts.get(key) or self._verdicts.put(key, self._judge(poison, has_guards))

    def _judge(self, poison: int, has_guards: bool) -> Outcome:
        """If `has_guards`, those of the outputs were intact, and have been cleared."""
        case, numbers = self.case, range(len(self.results))
        if case.is_sliced and has_guards and all(self._looks_whole(n, poison) for n in numbers):
            return self.judge.verdict(self.results, self.read)
        results, unwritten = [], []
        for number, (buffer, array) in enumerate(zip(self._written, case.results, strict=True)):
            span = self.memory.read(buffer.span)
            if (strays := self._strays(buffer, span, poison, has_guards)).size:
                damage = buffer.describe_strays(strays, array)
                return Outcome(Status.WRONG, f"{case.result_name(number)}: {damage}")
            results.append(buffer.within(span, array))
            if buffer in self._poisoned:
                unwritten.append(self._unwritten(number, results[-1], poison))
        for number, mask in enumerate(unwritten):
            if mask.any():
                # NaN keeps its bits through arithmetic, so the two look alike.
                cause = "never written (or computed from memory that was never written)"
                return Outcome(Status.WRONG, f"{case.result_name(number)}: {locate(mask)} {cause}")
        return self.judge.verdict(results)

    def _looks_whole(self, number: int, poison: int) -> bool:
        """A quick look at a large result: guards intact, and poison left only outside it."""
        buffer, array = self._written[number], self.case.results[number]
        if buffer not in self._poisoned:
            return not buffer.guard_changes().size
        if poison != POISON or not _is_nan_poisoned(array):
            return True
        bits = bits_of(array.dtype)
        outside = (buffer.span.size - array.nbytes) // bits.itemsize
        return bool(self.memory.count_poison(buffer.span, bits) == outside)

    def _strays(self, buffer: Buffer, span: HostArray, poison: int, has_guards: bool) -> HostArray:
        """Offsets of the changed bytes that belong to no result."""
        arrays = [a for b, a in zip(self._written, self.case.results, strict=True) if b is buffer]
        if buffer not in self._poisoned:
            changed = span != buffer.loaded_bytes()
        elif not has_guards and (strays := buffer.guard_changes(poison)).size:
            return strays
        elif arrays[0].nbytes == base_of(arrays[0]).nbytes:
            return np.empty(0, int)
        else:
            changed = np.zeros(span.size, bool)
            changed[buffer.body] = span[buffer.body] != poison
        for array in arrays:
            buffer.within(changed.view(np.uint8), array)[...] = 0
        return np.flatnonzero(changed)

    def _unwritten(self, number: int, result: HostArray, poison: int) -> HostArray:
        """Elements that still hold the poison, where that is not their right value."""
        leftover = np.full(result.itemsize, poison, np.uint8).view(result.dtype)
        real = result.real if result.dtype.kind == "c" else result
        bits = bits_of(result.dtype)
        mask = np.asarray(real.view(bits) == leftover.view(bits)[0])
        if (_is_nan_poisoned(result) and poison == POISON) or not mask.any():
            return mask
        wrong = np.zeros_like(mask)
        for piece in self.case.expected:
            if piece.result == number:
                got = np.asarray(result[piece.index])
                wrong[piece.index] = self.judge.compare(piece, got)[0].bad
        # Among many wrong values, one that equals the poison is chance.
        return wrong if (mask | ~wrong).all() else np.zeros_like(mask)

    def _with_warnings(self, outcome: Outcome, variant: Variant) -> Outcome:
        """A pass, with all that makes it prove less than it seems to."""
        case, name = self.case, variant.name
        warnings, doubts = [], []
        if self.judge.zeros_would_pass:
            warnings.append(f"a result of all zeros would pass its tolerance on {case.label}.")
        if self.judge.is_blank:
            blank = "empty, all zeros or NaNs, or next to unchanged"
            doubts.append(f"{name} passed only where the true result is {blank}.")
        if self.judge.check_accepts_zeros:
            doubts.append(f"{name} passed only where the lab's check accepts all zeros too.")
        if variant.inaccurate and not self.judge.is_near(self.results, self.read):
            doubts.append(f"{name} is declared inaccurate, but is nowhere near on any case.")
        # The ladder of a lab whose host is timed may start there on purpose.
        if self.backend.name == "emulator" and not (outcome.launches or case.lab.host_timed):
            doubts.append(f"{name} launched no kernel, so the emulator checked no CUDA.")
        return replace(outcome, warnings=tuple(warnings), doubts=tuple(doubts))

    def _with_hint(self, outcome: Outcome, error: BaseException) -> Outcome:
        """Add a hint for the slips whose cause lies far from the line that raises."""
        case, hint = self.case, ""
        is_widened = any(output.dtype == np.float64 for output in case.outputs) and not any(
            array.dtype == np.float64 for array in arrays_in(case.inputs)
        )
        if isinstance(error, TypeError) and "positional argument" in str(error):
            counts = f"{len(case.outputs)} and {len(case.inputs)}"
            hint = f"A variant is called with the outputs and then the inputs, here {counts}."
        elif isinstance(error, TypeError) and is_widened and case.lab.outputs is None:
            hint = "An output is float64 because the reference's result is: cast that, or give "
            hint += "the lab outputs=."
        elif case.has_tensors and _TENSOR_SLIP.search(str(error)):
            hint = "A variant gets arrays, not tensors: use x.shape, x.size and x.strides (bytes)."
        return replace(outcome, message=f"{outcome.message}\n{hint}") if hint else outcome

    def _describe_changed_input(self, buffer: Buffer, variant: Variant) -> str:
        position, array = next(
            (position, array)
            for position, value in enumerate(self.case.inputs)
            for array in arrays_in(value)
            if self._buffer_of(array) is buffer
        )
        names = inspect.getfullargspec(variant.function).args[len(self.outputs) :]
        name = f"input {position}" + (f" ({names[position]})" if position < len(names) else "")
        now, before = self.memory.read(buffer.span), buffer.loaded_bytes()
        new, old = (buffer.within(span, array).view(f"V{array.itemsize}") for span in (now, before))
        if (mask := np.asarray(new != old)).any():
            return f"{name}: {locate(mask)} changed, but it is not declared inplace"
        return f"{name}: {buffer.describe_strays(np.flatnonzero(now != before), array)}"


def _is_nan_poisoned(array: Any) -> bool:
    """Whether POISON is a NaN that no arithmetic makes. A float8 has too few to spare one."""
    return is_inexact(array.dtype) and array.itemsize > 1
