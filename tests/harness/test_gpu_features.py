"""Variants that need a certain GPU, and the limit of those that use tensor cores."""

import numpy as np
import pytest

import kernellab as kl
from kernellab.backends import nvrtc
from kernellab.backends.kernel import load_program
from kernellab.harness.measure import tensor_cores

FILL = "__global__ void fill(int* out, int value) { *out = value; }"


def lab_of(**needs):
    kernel = kl.Kernel.from_source(FILL, "fill")
    lab = kl.Lab("ones", inputs=lambda rng: (), reference=lambda: np.ones(1, "i4"), checks=[{}])

    def fill(out):
        kernel.launch(out, min(kl.multiprocessors(), 1), grid=1, block=1)

    for name, gpu in needs.items():
        lab.variant(name=name, needs=gpu)(fill)
    return lab


def test_a_variant_that_a_gpu_lacks_is_skipped_by_name():
    lab = lab_of(plain=None, ampere="sm_80", hopper=" SM_90a")
    gpus = ["sm_75", "sm_86", "sm_90a", "sm_100"]
    run = kl.verify(lab, backend="emulator", arch=gpus, strict=True, show=False)
    places = {name: {c.backend for c in run.checks if c.variant == name} for name in lab.variants}
    assert places["plain"] == {"emulator", "sm_75", "sm_86", "sm_90", "sm_100"}
    assert places["ampere"] == places["plain"] - {"sm_75"}
    assert places["hopper"] == {"emulator", "sm_90"}
    assert "Skipped on sm_86, for lack of sm_90a: hopper." in run.notes


def test_needs_names_a_gpu():
    with pytest.raises(ValueError, match=r"sm_90a.*not 'hopper'"):
        lab_of(fill="Hopper")


@pytest.mark.parametrize(
    ("instruction", "operand"),
    [
        ("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32", "bf16"),
        ("mma.sync.aligned.m16n8k32.row.col.satfinite.s32.s8.s8.s32", "s8"),
        ("wmma.mma.sync.aligned.row.row.m16n16k16.f32.f32", "f16"),
        ("wmma.mma.sync.aligned.row.col.m16n16k8.f32.tf32.tf32.f32", "tf32"),
        ("wgmma.mma_async.sync.aligned.m64n8k32.f32.e4m3.e4m3", "e4m3"),
        ("mma.sp::ordered_metadata.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32", ""),
        ("wmma.load.a.sync.aligned.row.m16n16k16.shared.bf16", None),
        ('.file 2 "mma.cuh"', None),
    ],
)
def test_the_operands_are_read_from_the_kernels_own_ptx(instruction, operand):
    ptx = f".entry mine(){{\n {instruction} x;\n}}\n.entry mine2(){{\n mma.f64.f64.f64.f64 x;\n}}"
    assert tensor_cores.operand_types(ptx, "mine") == {operand} - {None}


@pytest.mark.parametrize("architecture", ["sm_89", "sm_90"])
@pytest.mark.parametrize("operand", ["bf16", "tf32", "e4m3", "s8"])
def test_the_ceiling_is_measured_with_the_type_that_was_asked_for(architecture, operand):
    defines = tensor_cores.defines_for(operand, architecture)
    program = load_program(tensor_cores._KERNEL, nvrtc.CompileOnlyBackend(architecture), defines)
    compiled = nvrtc.compile_unit(program.unit, architecture)
    assert tensor_cores.operand_types(compiled.ptx, compiled.symbol) == {operand}
    assert ("wgmma" in compiled.ptx) == (architecture == "sm_90")


@pytest.mark.gpu
def test_tensor_cores_raise_the_limit_and_stay_under_it():
    plain, tensor = (
        kl.bench("matmul", variant=name, workload="m=2048", show=False).measurements[0]
        for name in ("register_tiles", "cp_async")
    )
    assert tensor.peak_flops > 1.5 * plain.peak_flops
    assert tensor.limit_us < tensor.ladder()[-1].time_us
