"""Kernel files as people save them, their headers, and where errors are said to be."""

import os
import pickle
import runpy

import numpy as np
import pytest

import kernellab as kl
from kernellab.backends import native, nvrtc
from kernellab.backends.kernel import prepare_launch
from kernellab.backends.sources import assemble
from kernellab.errors import CompileError, UnavailableError

MAIN = '#include "lib/value.cuh"\n__global__ void put(int* out) {\n  *out = \\\n VALUE;\n}\n'


def write(path, text):
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_bytes(text.encode())
    return path


def value_of(kernel):
    out = np.zeros(1, np.int32)
    kernel.launch(out, grid=1, block=1, backend="emulator")
    return out[0]


@pytest.fixture
def compile_cuda():
    try:
        backend = nvrtc.CompileOnlyBackend("sm_90")
    except UnavailableError as error:
        pytest.skip(str(error))
    return lambda kernel, **options: prepare_launch(
        kernel, backend, [None], grid=1, block=1, **options
    )


def test_a_file_saved_on_windows_in_an_awkward_folder(tmp_path, compile_cuda):
    folder = tmp_path / 'my "kernels" (é) \\ 100%'
    write(folder / "lib/value.cuh", "\ufeff#pragma once\r\n#define VALUE 7 // naïve")
    kernel = kl.Kernel(write(folder / "Put Me.CU", "\ufeff" + MAIN.replace("\n", "\r\n")), "put")
    assert compile_cuda(kernel).program.parameters[0].name == "out"
    assert value_of(kernel) == 7


def test_an_edited_header_is_seen_but_a_pickled_kernel_keeps_its_text(tmp_path):
    header = write(tmp_path / "lib/value.cuh", "#define VALUE 1")
    kernel = kl.Kernel(write(tmp_path / "put.cu", MAIN), "put")
    copy = pickle.loads(pickle.dumps(kernel))
    write(header, "#define VALUE 22")
    assert (value_of(kernel), value_of(copy)) == (22, 1)


def test_a_path_is_relative_to_the_file_that_names_it(tmp_path):
    source = write(tmp_path / "lab/put.cu", MAIN)
    script = write(
        tmp_path / "lab/lab.py", "import kernellab as kl\nk = kl.Kernel('put.cu', 'put')"
    )
    assert os.getcwd() != str(script.parent)
    assert str(source) in repr(runpy.run_path(str(script))["k"])


@pytest.mark.parametrize(
    ("header", "main", "place"),
    [
        ("\n\nint wrong = missing;", "", "value.cuh:3"),
        ("\n\n\n#pragma once", "\nint wrong = missing;", "put.cu:3"),
        (
            "\n\n",
            '#if 0\n#include "lib/value.cuh"\n#else\nint wrong = missing;\n#endif',
            "put.cu:5",
        ),
    ],
)
def test_an_error_names_its_own_file_and_line(tmp_path, compile_cuda, header, main, place):
    write(tmp_path / "lib/value.cuh", header)
    text = f'#include "lib/value.cuh"\n{main}\n__global__ void put(int*) {{}}'
    with pytest.raises(CompileError, match=f"{place}: error.*missing"):
        compile_cuda(kl.Kernel(write(tmp_path / "put.cu", text), "put"))


def test_a_wrong_function_name_is_named(compile_cuda):
    with pytest.raises(CompileError, match="has no __global__ function absent"):
        compile_cuda(kl.Kernel.from_source("__global__ void put(int*) {}", "absent"))


def test_macros_reach_a_template_but_not_the_toolkits_headers(compile_cuda):
    source = "namespace ops { template <class E, int M> __global__ void put(E* out) {} }"
    kernel = kl.Kernel.from_source(source, "ops::put<T, N>")
    launch = compile_cuda(kernel, defines={"T": np.float16, "N": 4, "x": 1})
    assert launch.program.parameters[0].dtype == np.float16


def test_includes_in_comments_and_cycles_are_not_followed(tmp_path):
    write(tmp_path / "a.h", '#include "b.h"\nint a;')
    write(tmp_path / "b.h", '#include "a.h"\nint b;')
    write(tmp_path / "c.h", "int c;")
    source = assemble('/*\n#include "c.h"\n*/\n#include "a.h"\n', "main.cu", tmp_path)
    assert [source.text.count(f"int {name};") for name in "abc"] == [1, 1, 0]


def test_the_digest_follows_contents_and_not_folders(tmp_path):
    def digest(folder, value):
        write(tmp_path / folder / "lib/value.cuh", value)
        return assemble(MAIN, f"{folder}/put.cu", tmp_path / folder).digest

    assert digest("here", "1") == digest("there", "1") != digest("there", "2")


def test_files_that_cannot_be_kernels(tmp_path):
    with pytest.raises(CompileError, match="no kernel source at"):
        kl.Kernel(tmp_path / "absent.cu", "put")
    with pytest.raises(ValueError, match=r"must end in \.cu"):
        kl.Kernel(write(tmp_path / "put.txt", MAIN), "put")
    (tmp_path / "wide.cu").write_text(MAIN, encoding="utf-16")
    with pytest.raises(CompileError, match="save it as UTF-8"):
        value_of(kl.Kernel(tmp_path / "wide.cu", "put"))


def test_a_comment_and_a_folder_in_a_legacy_encoding(tmp_path):
    folder = tmp_path / os.fsdecode(b"gr\xf6\xdfe")
    write(folder / "put.cu", MAIN)
    write(folder / "lib/value.cuh", "").write_bytes("// 七\n#define VALUE 7".encode("gbk"))
    assert value_of(kl.Kernel(folder / "put.cu", "put")) == 7


def test_a_header_is_bundled_once_however_many_ways_lead_to_it(tmp_path):
    for level in range(30):
        branch = f'#include "{level + 1}.h"'
        write(tmp_path / f"{level}.h", f"#pragma once\n#if LEFT\n{branch}\n#else\n{branch}\n#endif")
    write(tmp_path / "30.h", '#if __has_include("0.h")\n#define VALUE 7\n#endif')
    kernel = kl.Kernel(write(tmp_path / "put.cu", MAIN.replace("lib/value.cuh", "0.h")), "put")
    assert kernel._source().text.count("#define VALUE") == 1
    assert value_of(kernel) == 7


def test_a_header_with_no_guard_is_read_each_time(tmp_path):
    write(tmp_path / "term.h", "+ 1")
    text = '__global__ void put(int* out) { *out =\n#include "term.h"\n#include "term.h"\n; }'
    assert value_of(kl.Kernel(write(tmp_path / "put.cu", text), "put")) == 2


def test_a_missing_header_is_found_once_it_is_written(tmp_path):
    kernel = kl.Kernel(write(tmp_path / "put.cu", MAIN), "put")
    with pytest.raises(CompileError, match=r"lib/value\.cuh"):
        value_of(kernel)
    write(tmp_path / "lib/value.cuh", "#define VALUE 7")
    assert value_of(kernel) == 7


def test_a_killed_compiler_is_told_from_a_mistake(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", f"g++ -wrapper sh,{write(tmp_path / 'pass.sh', 'kill -9 $$')}")
    with pytest.raises(CompileError, match=r"the compiler was killed.*\(Killed\)$"):
        native.compile_library("", [], "nothing")
