"""A case set up on a back end, where any config of any variant can be run and judged."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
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
from kernellab.harness.lab.mistakes import LabError, at_definition, blame, describe
from kernellab.harness.measure.accuracy import compare, describe_mismatch, is_inexact, locate
from kernellab.harness.measure.buffers import GUARD_BYTES, POISON, Buffer, base_of
from kernellab.harness.measure.cases import Case, arrays_in, map_arrays
from kernellab.harness.measure.launches import summarise
from kernellab.harness.measure.memory import bits_of, memory_of
from kernellab.harness.process.worker import retire, timeout
from kernellab.harness.records import Outcome, Status

# Any one byte is some integer's right answer, so integer outputs are also run over a second.
_SECOND_POISON = 0xA5
# Huge in every signed type, one of each sign. `fmaxf` and `fminf` pass over a NaN, but not these.
_EXTREME_POISONS = (0x7B, 0xFB)
_READS_LEFTOVERS = (
    "It passed once, and failed when its outputs and scratch began as large numbers: look for a "
    "read of them before the first write, or for state that lasts between calls."
)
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
        self, case: Case, backend: Backend, timeout_s: float = 0, guard_bytes: int = GUARD_BYTES
    ) -> None:
        self.case, self.backend, self.timeout_s = case, backend, timeout_s
        self.memory = memory_of(backend)
        self._buffer = partial(Buffer, self.memory, guard_bytes=guard_bytes)
        shared: dict[int, Buffer] = {}
        for array in arrays_in(case.inputs):
            if id(base_of(array)) not in shared:
                shared[id(base_of(array))] = self._buffer(array)
        self._loaded = list(shared.values())
        self._home: Callable[[Any], Buffer] = lambda array: shared[id(base_of(array))]
        self._poisoned = [self._buffer(output) for output in case.outputs]
        self._restored = [self._home(case.inputs[position]) for position in case.lab.inplace]
        self._written = self._poisoned + self._restored
        self._read_only = [buffer for buffer in self._loaded if buffer not in self._restored]
        self.inputs = map_arrays(lambda array: self._home(array).view(array), case.inputs)
        self.results = list(map(Buffer.view, self._written, case.results))
        self.outputs = self.results[: len(case.outputs)]
        for buffer in self._loaded:
            buffer.load()
        for buffer in self._restored:
            buffer.keep_copy()
        # Configs often agree to the bit, and then one comparison serves them all.
        self._verdicts: BoundedCache[Outcome] = BoundedCache(1024)

    def restore(self) -> None:
        """Undo what a call did to the inputs that it may change."""
        for buffer in self._restored:
            buffer.restore()

    def check(self, variant: Variant, config: Config) -> Outcome:
        """The one check of every command: run a config on each poison, and judge all it did."""
        pristine = self._pristine_digests
        is_all_float = all(is_inexact(output.dtype) for output in self.case.outputs)
        outcome = Outcome(Status.OK)
        usual = (POISON,) if is_all_float else (_SECOND_POISON, POISON)
        for poison in (*usual, *_EXTREME_POISONS):
            scratch: list[tuple[Buffer, HostArray]] = []
            self.reset(poison)
            allocate = partial(self._allocate_scratch, scratch, _scratch_poison(poison))
            try:
                launches = self.run(variant, config, allocate)
            except (Exception, SystemExit) as error:
                return self._with_hint(self.recover(error, variant.function), error)
            outcome = self._inspect(variant, poison, pristine, scratch)
            outcome = replace(outcome, launches=summarise(launches))
            if outcome.status is Status.INACCURATE and not variant.inaccurate:
                outcome = replace(outcome, status=Status.WRONG)
            if outcome.status is not Status.OK:
                if poison in _EXTREME_POISONS:
                    outcome = replace(outcome, message=f"{outcome.message}\n{_READS_LEFTOVERS}")
                break
        return self._with_warnings(outcome, variant) if outcome.status.passed else outcome

    def reset(self, poison: int = POISON) -> None:
        self.restore()
        for buffer in self._poisoned:
            buffer.poison(poison)

    def run(
        self, variant: Variant, config: Config, allocate: Callable[[Layout], Array] | None = None
    ) -> list[Launch]:
        """One call, waited for and not judged."""
        launches: list[Launch] = []
        with activate(Session(self.backend, launches, allocate)), timeout(self.timeout_s):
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

    def judge_values(self, results: Sequence[Array]) -> Outcome:
        """OK or INACCURATE, for arrays on the back end or on the host."""
        if self.case.lab.check is not None:
            complaint = self._ask_lab([self.read(result) for result in results])
            return Outcome(Status.INACCURATE, complaint) if complaint else Outcome(Status.OK)
        largest, message = 0.0, ""
        for piece in self.case.expected:
            got = self.read(results[piece.result][piece.index])
            tolerance = self.case.tolerances[piece.result]
            error, bad = compare(got, piece.values, tolerance)
            largest = max(largest, error)
            if not message and bad.any():
                part = "" if piece.index is ... else _index_text(piece.index)
                message = (
                    f"{self.case.result_name(piece.result)}{part}: "
                    f"{describe_mismatch(got, piece.values, bad)}; "
                    f"error {error:.2g}, tolerance {tolerance:.2g}"
                )
        return Outcome(Status.INACCURATE if message else Status.OK, message, largest)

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
        buffer = self._buffer(template)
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
        digests = self._digest()
        for buffer, before, after in zip(self._read_only, pristine, digests, strict=False):
            if before != after:
                message = self._describe_changed_input(buffer, variant)
                self.reload_changed_inputs()
                return Outcome(Status.WRONG, message)
        for buffer, template in scratch:
            if (strays := buffer.guard_changes(_scratch_poison(poison))).size:
                damage = buffer.describe_strays(strays, template)
                return Outcome(Status.WRONG, f"a scratch array: {damage}")
        key = (poison, *digests[len(pristine) :])
        return self._verdicts.get(key) or self._verdicts.put(key, self._judge(poison))

    def _judge(self, poison: int) -> Outcome:
        case = self.case
        if case.is_sliced and all(self._looks_whole(n, poison) for n in range(len(self.results))):
            return self.judge_values(self.results)
        results, unwritten = [], []
        for number, (buffer, array) in enumerate(zip(self._written, case.results, strict=True)):
            span = self.memory.read(buffer.span)
            if (strays := self._strays(buffer, span, poison)).size:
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
        return self.judge_values(results)

    def _looks_whole(self, number: int, poison: int) -> bool:
        """A quick look at a large result: guards intact, and poison left only outside it."""
        buffer, array = self._written[number], self.case.results[number]
        is_poisoned = buffer in self._poisoned
        if buffer.guard_changes(poison if is_poisoned else POISON).size:
            return False
        if not is_poisoned or poison != POISON or not is_inexact(array.dtype):
            return True
        bits = bits_of(array.dtype)
        outside = (buffer.span.size - array.nbytes) // bits.itemsize
        return bool(self.memory.count_poison(buffer.span, bits) == outside)

    def _strays(self, buffer: Buffer, span: HostArray, poison: int) -> HostArray:
        """Offsets of the changed bytes that belong to no result."""
        arrays = [a for b, a in zip(self._written, self.case.results, strict=True) if b is buffer]
        is_poisoned = buffer in self._poisoned
        if is_poisoned and arrays[0].nbytes == base_of(arrays[0]).nbytes:
            return buffer.guard_changes(poison)
        changed = span != (poison if is_poisoned else buffer.loaded_bytes())
        for array in arrays:
            buffer.within(changed.view(np.uint8), array)[...] = 0
        return np.flatnonzero(changed)

    def _unwritten(self, number: int, result: HostArray, poison: int) -> HostArray:
        """Elements that still hold the poison, where that is not their right value."""
        leftover = np.full(result.itemsize, poison, np.uint8).view(result.dtype)
        if result.dtype.kind == "c":
            result, leftover = result.real, leftover.real
        bits = bits_of(result.dtype)
        mask = np.asarray(result.view(bits) == leftover.view(bits)[0])
        if (is_inexact(result.dtype) and poison == POISON) or not mask.any():
            return mask
        wrong = np.zeros_like(mask)
        for piece in self.case.expected:
            if piece.result == number:
                got = np.asarray(result[piece.index])
                wrong[piece.index] = compare(got, piece.values, self.case.tolerances[number])[1]
        # Among many wrong values, one that equals the poison is chance.
        return wrong if (mask | ~wrong).all() else np.zeros_like(mask)

    def _ask_lab(self, results: Sequence[HostArray]) -> str:
        check = self.case.lab.check
        assert check is not None
        with blame(check):
            try:
                answer = check(*results, *map_arrays(np.asarray, self.case.inputs))
            except AssertionError as error:
                return describe(error)
        if isinstance(answer, bool | np.bool_):
            return "" if answer else "the lab's check returned False"
        if isinstance(answer, np.ndarray) and answer.dtype == bool:
            return "" if answer.all() else f"{locate(~answer)} refused by the lab's check"
        if not isinstance(answer, str | None):
            what = f"check must return a message, None or bools, not {type(answer).__name__}"
            raise LabError(at_definition(check, what))
        return "" if answer is None else answer or "the lab's check failed"

    def _with_warnings(self, outcome: Outcome, variant: Variant) -> Outcome:
        """A pass, with all that makes it prove less than it seems to."""
        case, name = self.case, variant.name
        warnings, doubts = [], []
        if case.zeros_would_pass:
            warnings.append(f"a result of all zeros would pass its tolerance on {case.label}.")
        if case.is_blank:
            doubts.append(f"{name} passed only where the true result is empty or all zeros.")
        # The ladder of a lab whose host is timed may start there on purpose.
        if self.backend.name == "emulator" and not (outcome.launches or case.lab.host_timed):
            doubts.append(f"{name} launched no kernel, so the emulator checked no CUDA.")
        return replace(outcome, warnings=tuple(warnings), doubts=tuple(doubts))

    def _with_hint(self, outcome: Outcome, error: BaseException) -> Outcome:
        """Add a hint for the two slips whose cause lies far from the line that raises."""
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
        return replace(outcome, message=f"{outcome.message}\n{hint}") if hint else outcome

    def _describe_changed_input(self, buffer: Buffer, variant: Variant) -> str:
        position, array = next(
            (position, array)
            for position, value in enumerate(self.case.inputs)
            for array in arrays_in(value)
            if self._home(array) is buffer
        )
        names = inspect.getfullargspec(variant.function).args[len(self.outputs) :]
        name = f"input {position}" + (f" ({names[position]})" if position < len(names) else "")
        now, before = self.memory.read(buffer.span), buffer.loaded_bytes()
        raw = f"V{array.itemsize}"
        mask = np.asarray(
            buffer.within(now, array).view(raw) != buffer.within(before, array).view(raw)
        )
        if mask.any():
            return f"{name}: {locate(mask)} changed, but it is not declared inplace"
        return f"{name}: {buffer.describe_strays(np.flatnonzero(now != before), array)}"


def _scratch_poison(poison: int) -> int:
    """Scratch may hold floats beside an integer output, and NaN shows best there."""
    return POISON if poison == _SECOND_POISON else poison


def _index_text(index: Any) -> str:
    def text(part: Any) -> str:
        if not isinstance(part, slice):
            return "..." if part is ... else str(part)
        ends = ("" if end is None else str(end) for end in (part.start, part.stop, part.step))
        return ":".join(ends).removesuffix(":")

    return f"[{', '.join(map(text, index if isinstance(index, tuple) else (index,)))}]"
