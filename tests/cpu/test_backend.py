"""Threads, forks, exceptions, targets and memory on the cpu back end."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kernellab as kl
from kernellab.backends.cpu.backend import CpuBackend
from kernellab.backends.cpu.memory import MemoryPool
from kernellab.backends.cpu.threads import cpu_quotas
from kernellab.errors import CompileError, KernelFaultError, UnavailableError

VISIT = """
#include <unistd.h>
#include <new>
#include <kernellab/parallel.hpp>

struct Refusal : std::exception {
  const char* what() const noexcept override { return "row 7 is bad"; }
};

// Each piece waits, for five seconds at most, until `together` pieces have started.
void visit(int* visits, int* owners, int* started, int together, long long count, long long grain,
           int fault) {
  kl::parallel_for(count, grain, [&](long long begin, long long end) {
    __atomic_fetch_add(started, 1, __ATOMIC_SEQ_CST);
    for (int ms = 0; ms < 5000 && __atomic_load_n(started, __ATOMIC_SEQ_CST) < together; ++ms)
      usleep(1000);
    if (fault == 1 && end == count) throw Refusal();
    if (fault == 2) throw std::bad_alloc();
    if (fault == 3) throw 3;
    kl::parallel_for(end - begin, grain, [&](long long first, long long last) {
      for (long long i = begin + first; i < begin + last; ++i) ++visits[i], owners[i] = gettid();
    });
  });
}
"""
OPENMP = """
#include <omp.h>
void team(int* size) {
#pragma omp parallel
#pragma omp single
  *size = omp_get_num_threads();
}
"""
visit = kl.Kernel.from_source(VISIT, "visit", filename="visit.cpp")
team = kl.Kernel.from_source(OPENMP, "team", filename="team.cpp")


def threads_used(count, grain, threads, together=1, fault=0, started=None):
    visits, owners = np.zeros((2, count), np.int32)
    started = np.zeros(1, np.int32) if started is None else started
    visit.launch(visits, owners, started, together, count, grain, fault, threads=threads)
    assert np.all(visits == 1)
    return set(owners.tolist())


def team_size(threads):
    size = np.zeros(1, np.int32)
    team.launch(size, threads=threads)
    return int(size[0])


@pytest.fixture
def default_threads():
    kl.set_num_threads(None)
    yield
    kl.set_num_threads(None)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_a_loop_is_covered_once_by_the_launchs_threads(threads):
    assert len(threads_used(1000, 7, threads, together=threads)) == threads
    for count in (0, 1, 7, 8, 99):
        assert len(threads_used(count, 7, threads)) <= threads


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, [1.5]),
        ("0::/", {"cpu.max": "max 100000"}, []),
        ("0::/pod/job", {"pod/cpu.max": "200 100", "pod/job/cpu.max": "max 100"}, [2]),
        (
            "3:cpuset:/\n2:cpu,cpuacct:/docker/1f",
            {"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"},
            [3],
        ),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
    ],
)
def test_a_containers_quota_is_found(tmp_path, membership, files, expected):
    placed = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (placed | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert list(cpu_quotas(tmp_path)) == expected


def test_a_small_loop_stays_on_the_calling_thread():
    assert threads_used(100, 100, 4) == {threading.get_native_id()}


def test_python_threads_run_kernels_at_the_same_time():
    started = np.zeros(1, np.int32)

    def meet(_):
        threads_used(1, 1, 1, together=3, started=started)
        return int(started[0])

    threads_used(1, 1, 1)
    with ThreadPoolExecutor(3) as callers:
        assert list(callers.map(meet, range(3))) == [3, 3, 3]
        assert all(callers.map(lambda n: threads_used(50 + n, 1, 1 + n % 4), range(300)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_threads_of_its_own():
    threads_used(100, 1, 3, together=3)
    assert team_size(3) == 3

    def in_child():
        assert len(threads_used(100, 1, 3, together=3)) == team_size(3) == 3

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(20)
    assert child.exitcode == 0


def test_openmp_follows_the_launch_and_leaves_pytorch_alone():
    torch = pytest.importorskip("torch")
    before = torch.get_num_threads()
    assert [team_size(n) for n in (1, 5)] == [1, 5]
    assert torch.get_num_threads() == before
    assert torch.ones(1 << 20).sum() == 1 << 20
    assert len(threads_used(100, 1, 3, together=3)) == 3


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        (1, KernelFaultError, "visit threw: row 7 is bad"),
        (2, MemoryError, "out of memory"),
        (3, KernelFaultError, "not a std::exception"),
    ],
)
def test_an_exception_on_any_thread_reaches_python(fault, error, message):
    with pytest.raises(error, match=message):
        threads_used(100, 1, 3, together=3, fault=fault)
    assert len(threads_used(100, 1, 3, together=3)) == 3


@pytest.mark.usefixtures("default_threads")
def test_the_default_thread_count(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert 1 <= kl.get_num_threads() <= len(os.sched_getaffinity(0))
    monkeypatch.setenv("OMP_NUM_THREADS", " 3,2")
    kl.set_num_threads(None)
    assert len(threads_used(100, 1, None, together=3)) == kl.get_num_threads() == 3
    kl.set_num_threads(4)
    assert len(threads_used(100, 1, None, together=4)) == kl.get_num_threads() == 4
    with pytest.raises(ValueError, match="from 1 to 1024"):
        kl.set_num_threads(0)
    monkeypatch.setenv("OMP_NUM_THREADS", "many")
    kl.set_num_threads(None)
    with pytest.raises(ValueError, match="OMP_NUM_THREADS"):
        kl.get_num_threads()


def test_a_target_sets_the_vector_width():
    source = "#include <kernellab/simd.hpp>\nvoid width(int* out) { *out = kl::kVectorBytes; }"
    kernel = kl.Kernel.from_source(source, "width", filename="width.cpp")
    width = np.zeros(1, np.int32)
    kernel.launch(width, defines={"KL_TARGET": "Baseline"})
    assert width[0] == 16
    with pytest.raises(ValueError, match="unknown target 'pentium'"):
        kernel.launch(width, defines={"KL_TARGET": "pentium"})


def test_a_compile_error_names_the_line():
    kernel = kl.Kernel.from_source("void f() {\n  oops;\n}", "f", filename="broken.cpp")
    with pytest.raises(CompileError, match=r"broken\.cpp:2.*oops"):
        kernel.launch()


def test_a_missing_compiler_names_the_fix(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(UnavailableError, match=r"apt install g\+\+"):
        CpuBackend()


def test_memory_is_reused_only_after_its_last_view_dies():
    pool = MemoryPool(max_idle_bytes=8 << 20)
    first = pool.allocate(3 << 20)
    address, view = first.ctypes.data, np.ndarray(10, np.float32, first)[2:].view(np.uint8)
    del first
    assert pool.idle_bytes == 0
    del view
    assert pool.allocate((3 << 20) - 999).ctypes.data == address


def test_idle_memory_is_bounded():
    pool = MemoryPool(max_idle_bytes=8 << 20)
    blocks = [pool.allocate(size << 20) for size in (2, 4, 4, 6, 2, 10)]
    del blocks
    assert 0 < pool.idle_bytes <= 8 << 20
    with pytest.raises(MemoryError, match="cannot allocate"):
        pool.allocate(1 << 60)
