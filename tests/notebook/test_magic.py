"""`%%kernel` and the sliders, in a real Jupyter kernel."""

import time

import pytest
from jupyter_client.manager import start_new_kernel

SET_UP = """
%load_ext kernellab
import numpy as np, kernellab as kl
lab = kl.Lab("twice", inputs=lambda rng, n: rng.random(n, np.float32), reference=lambda x: 2 * x,
             checks=[dict(n=33)], workloads=[dict(n=1000)])
def launch(kernel, out, x, *, block=64):
    kernel.launch(out, x, x.size, grid=-(-x.size // block), block=block)
def on_cpu(kernel, out, x):
    kernel.launch(out, x, x.size)
"""
RIGHT = """
// Not this __global__ void decoy(
__global__ void __launch_bounds__(64) twice(float* out, const float* x, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = 2 * x[i];
}
"""
CPP = "\nvoid twice_cpp(float* out, const float* x, int n) { while (n--) out[n] = 2 * x[n]; }"
HELD = "Every check that ran held."


@pytest.fixture(scope="module")
def jupyter(tmp_path_factory):
    manager, client = start_new_kernel(cwd=tmp_path_factory.mktemp("jupyter"))
    client.execute_interactive(SET_UP, timeout=60)
    yield manager, client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.fixture
def shown(jupyter):
    """Runs a cell, and gives the text of all that it showed."""

    def run_cell(cell, on_message=lambda text: None):
        texts = []

        def collect(message):
            content = message["content"]
            text = content.get("data", {}).get("text/plain") or content.get("text")
            texts.append(text or content.get("ename", ""))
            on_message(texts[-1])

        # By default a kernel drops the cells that arrive just after one has failed.
        jupyter[1].execute_interactive(cell, timeout=120, output_hook=collect, stop_on_error=False)
        return "\n".join(texts)

    return run_cell


def test_a_cell_becomes_a_variant(shown):
    text = shown(f"""%%kernel lab launch --configs "{{'block': [32, 64]}}" --explain{RIGHT}""")
    assert HELD in text
    assert "twice.cu:5  read x" in text
    assert "[{'block': 32}, {'block': 64}]" in shown("lab.variants['twice'].configs()")


def test_a_cpp_cell_is_timed(shown):
    assert "<Times of twice on n=1000>" in shown(f"%%kernel lab on_cpu --cpu --bench{CPP}")


def test_a_compile_error_names_the_line_of_the_cell(shown):
    assert "twice.cu:5" in shown(f"%%kernel lab launch{RIGHT.replace('2 * x', 'oops * x')}")


def test_a_crash_and_a_hang_leave_the_notebook_running(shown):
    crash = CPP.replace("while (n--)", "__builtin_trap();")
    assert "CRASHED" in shown(f"%%kernel lab on_cpu --cpu{crash}")
    hang = RIGHT.replace("if (i < n)", "while (i < n) *(volatile float*)&")
    assert "TIMED OUT" in shown(f"%%kernel lab launch --timeout 0.5{hang}")
    assert HELD in shown(f"%%kernel lab launch{RIGHT}")


def test_the_stop_button_ends_the_worker(shown, jupyter, tmp_path):
    file = tmp_path / "pid"
    shown(f"""
import os, pathlib, time
def stuck(kernel, out, x):
    pathlib.Path("{file}.new").write_text(str(os.getpid()))
    os.rename("{file}.new", "{file}")
    time.sleep(100)
""")
    manager, client = jupyter
    client.execute(f"%%kernel lab stuck{RIGHT}", stop_on_error=False)
    deadline = time.monotonic() + 60
    while not file.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    manager.interrupt_kernel()
    (line,) = client.get_shell_msg(timeout=30)["content"]["traceback"]
    assert line.startswith("Stopped.")
    assert "False" in shown(f"os.path.exists('/proc/{file.read_text()}')")


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (f"lab{RIGHT}", "required: launch"),
        (f"nolab launch{RIGHT}", "name 'nolab' is not defined"),
        (f"np launch{RIGHT}", "must be a kl.Lab"),
        (f"lab lab{RIGHT}", "must be a function"),
        (f"lab launch --configs [1]{RIGHT}", "takes a dict"),
        (f"lab launch --configs dict(rows=[1]){RIGHT}", "cannot be called with its configs"),
        (f"lab launch{RIGHT}{RIGHT.replace('twice', 'again')}", "the kernels twice, again"),
    ],
    ids=range(7),
)
def test_wrong_usage_is_explained(shown, cell, message):
    assert message in shown(f"%%kernel {cell}")


def test_moving_a_slider_redraws(shown):
    shown(f"%%kernel lab launch --configs dict(block=[32,16]){RIGHT}")
    text = shown("""
import gc, ipywidgets
from kernellab import notebook, plot
model = kl.explain(lab, variant="twice", all_configs=True)
def draw(config):
    chart = plot.accesses(model, "twice", "x", config=config)
    chart.description = chart.axes[0].get_title("left")
    return chart
notebook.sliders(model, "twice", draw)
(box,) = (found for found in gc.get_objects() if type(found) is ipywidgets.HBox)
box.children[0].value = 16
""")
    assert "<twice block=32: read x. 128 bytes in 4 sectors" in text
    assert "<twice block=16: read x. 64 bytes in 2 sectors" in text


def test_the_line_that_repeats_a_failure_runs_as_it_is(shown):
    shown("doubling, package = lab, kl\ndel lab, kl")
    try:
        text = shown(f"%%kernel doubling launch{RIGHT.replace('2 * x', '3 * x')}")
        line = text.split("To repeat it:")[1].split("\n\n")[0].strip()
        assert line.startswith("package.verify(doubling, ")
        assert "CheckError" in shown(line)
    finally:
        shown("lab, kl = doubling, package\ndel doubling, package")
