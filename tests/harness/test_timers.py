"""What the timers keep and discard, on a clock of the test's own."""

import mmap
import random
from types import SimpleNamespace

import numpy as np
import pytest

import kernellab as kl
from kernellab.backends.registry import get_backend
from kernellab.harness.measure import replay, timers
from kernellab.harness.measure.cases import Case
from kernellab.harness.measure.judge import Judge
from kernellab.harness.measure.loaded_case import LoadedCase


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    clock.perf_counter = lambda: clock.now
    for module in (replay, timers):
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.mark.parametrize(("fresh_calls", "expected_us"), [(10, 2000), (10**6, 12_000)])
def test_calls_on_a_growing_heap_are_not_samples(clock, fresh_calls, expected_us):
    calls = []

    def call():
        calls.append(None)
        clock.now += 0.002
        if len(calls) <= fresh_calls:
            clock.now += 0.01
            with mmap.mmap(-1, 1 << 20) as pages:
                pages.write(bytes(1 << 20))

    timed = timers.TimedCall(call)
    timers.CpuTimer(get_backend("cpu")).sample({timed: 3}, 0)
    assert timed.samples_us == pytest.approx([expected_us] * 3)
    assert len(calls) < 50


def test_a_busy_machine_does_not_make_a_variant_look_like_a_replay(clock):
    lab = kl.Lab("copy", inputs=lambda rng: rng.random(8), reference=lambda x: x)
    scheduler = random.Random(0)

    @lab.variant(backend="cpu")
    def interrupted(out, x):
        clock.now += 0.007 if scheduler.random() < 0.7 else 0.001
        np.copyto(out, x)

    loaded = LoadedCase(Judge(Case(lab, {}, 0)), get_backend("cpu"))
    variant = lab.variants["interrupted"]
    for _ in range(60):
        assert loaded.check(variant, {}).status == "ok"
        assert replay.ReplayTest(loaded, {}).run(variant, {}) is None
