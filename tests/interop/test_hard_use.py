"""Threads, running out of memory, ever-new shapes, and the ways in which a process ends."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kernellab as kl
from kernellab.backends.cache import BoundedCache
from kernellab.backends.layout import dense
from kernellab.backends.registry import get_backend
from kernellab.ops import dispatch

gpu = pytest.mark.gpu


@pytest.mark.parametrize("backend", ["cpu", pytest.param("cuda", marks=gpu)])
def test_threads_get_their_own_answers(backend):
    def work(value):
        ones = np.full(100_000, value, np.float32)
        return {float(kl.sum(ones, backend=backend)) for _ in range(50)}

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(8))) == [{value * 1e5} for value in range(8)]


@gpu
def test_threads_on_streams_of_their_own(torch):
    def work(value):
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.full((1 << 20,), value, device="cuda", dtype=torch.float32)
            totals = [kl.sum(kl.cat([x, x])) for _ in range(100)]
        return {float(total.get()) for total in totals}

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(8))) == [{value * 2.0**21} for value in range(8)]


def test_a_result_larger_than_all_memory_is_refused_with_its_size(backend):
    with pytest.raises(MemoryError, match="would take 8,796,093,022,208 bytes"):
        kl.randperm(1 << 40, backend=backend)
    assert sorted(kl.cat([np.arange(3)], backend="reference")) == [0, 1, 2]


@gpu
def test_out_of_memory_gives_the_sizes_and_the_next_call_works():
    backend = get_backend("cuda")
    # Under the card's size, so that it is the driver that refuses.
    count = (backend.memory_bytes - (64 << 20)) // 8
    with pytest.raises(MemoryError, match=rf"allocate {count * 8:,} bytes on .* bytes are free"):
        kl.randperm(count, backend="cuda")
    assert sorted(kl.randperm(5, backend="cuda").get()) == [0, 1, 2, 3, 4]


@gpu
def test_idle_memory_is_bounded_and_can_be_given_back(monkeypatch):
    backend = get_backend("cuda")
    kl.empty_cache()
    before = backend.pool.held_bytes
    monkeypatch.setattr(backend.pool, "_most_idle_bytes", 8 << 20)
    for kibibytes in range(1, 4096, 7):
        backend.empty(dense((kibibytes << 10,), np.dtype(np.uint8))).__dlpack__()
        assert backend.pool.held_bytes - before < 20 << 20
    kl.empty_cache()
    assert backend.pool.held_bytes <= before


def test_ever_new_shapes_do_not_pile_up_plans(monkeypatch):
    monkeypatch.setattr(dispatch, "_plans", plans := BoundedCache(16, 1 << 20))
    for length in range(1, 100):
        assert kl.sum(np.ones(length), backend="reference") == length
    assert len(plans) == 16


@gpu
def test_exit_is_clean_with_live_arrays_made_in_a_finished_thread(run_script):
    script = """
        import threading
        kept = []
        thread = threading.Thread(target=lambda: kept.append(kl.randperm(4, backend="cuda")))
        thread.start()
        thread.join()
        capsule = kept[0].__dlpack__()
        print(kl.sum(kept[0]).get())
    """
    assert run_script(script) == "6"


@gpu
def test_a_fault_is_an_error_and_exit_is_clean(run_script):
    script = """
        kept = kl.randperm(4, backend="cuda")
        wild = kl.Kernel.from_source("__global__ void wild(int* p) { *p = 1; }", "wild")
        wild.launch(None, grid=1, block=1)
        for _ in range(2):
            try:
                kept.get()
            except kl.KernelLabError as error:
                print(type(error).__name__)
    """
    assert run_script(script).split() == ["KernelFaultError"] * 2


@gpu
def test_a_forked_child_is_told_to_spawn_and_harms_nothing(run_script):
    script = """
        import os, sys, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        kept = kl.randperm(4, backend="cuda")
        if os.fork() == 0:
            try:
                kl.randperm(4, backend="cuda")
            except kl.KernelLabError as error:
                print("spawn" in str(error), kl.sum(np.ones(3), backend="reference"))
            sys.exit()
        print(os.wait()[1], kl.sum(kept).get())
    """
    assert run_script(script).split() == ["True", "3.0", "0", "6"]


@gpu
def test_arrays_of_pycudas_own_context_are_ordered_both_ways(run_script):
    script = """
        import pycuda.autoinit
        from pycuda import driver, gpuarray
        from kernellab.backends import nvrtc
        from kernellab.backends.base import Unit
        from kernellab.backends.registry import get_backend

        late = kl.Kernel.from_source('''extern "C" __global__ void late(float* x, float value) {
          for (long long start = clock64(); clock64() - start < 100000000;) {}
          *x = value;
        }''', "late")
        architecture = get_backend("cuda").device.architecture
        cubin = nvrtc.compile_unit(Unit(late._source(), "late", ()), architecture).cubin
        theirs = driver.module_from_buffer(cubin).get_function("late")
        x = gpuarray.to_gpu(np.zeros(1, np.float32))
        for value in (1, 2, 3):
            theirs(x, np.float32(value), block=(1, 1, 1))
            assert kl.sum(x).get() == value
            late.launch(x, -value, grid=1, block=1)
            assert x.get() == -value
            assert kl.cat([x]).as_gpuarray().get() == -value
        print(driver.Context.get_current() == pycuda.autoinit.context)
        del x, theirs
    """
    assert run_script(script) == "True"


@gpu
def test_the_current_context_is_kept_though_pycuda_thinks_of_another(run_script):
    script = """
        import pycuda.autoinit
        from cuda.bindings import driver

        for context in (driver.cuDevicePrimaryCtxRetain(0)[1], pycuda.autoinit.context.handle):
            driver.cuCtxSetCurrent(context)
            kl.empty_cache()
            kl.randperm(4, backend="cuda").get()
            print(int(driver.cuCtxGetCurrent()[1]) == int(context))
    """
    assert run_script(script).split() == ["True"] * 2


@gpu
def test_interrupts_leave_no_context_behind(run_script):
    script = """
        import signal, sys
        from cuda.bindings import driver

        kl.randperm(4, backend="cuda")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        sys.unraisablehook = id  # An interrupt inside a __del__ is swallowed.

        def work(delay_us):
            signal.setitimer(signal.ITIMER_REAL, delay_us / 1e6)
            for _ in range(20):
                kl.randperm(4, backend="cuda").get()
                kl.empty_cache()
            signal.setitimer(signal.ITIMER_REAL, 0)

        for delay_us in range(10, 1000, 3):
            try:
                work(delay_us)
            except KeyboardInterrupt:
                pass
        print(int(driver.cuCtxGetCurrent()[1] or 0), sum(kl.randperm(4, backend="cuda").get()))
    """
    assert run_script(script) == "0 6"


@gpu
def test_exit_is_clean_while_daemon_threads_allocate_and_wait(run_script):
    script = """
        import threading, time

        def work():
            while True:
                kl.randperm(1 << 16, backend="cuda").get()
                kl.empty_cache()

        kl.randperm(1 << 16, backend="cuda")
        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.1)
    """
    run_script(script)
