"""The worker survives what kernels do, and does not outlive its parent."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from kernellab.backends.cache import cached
from kernellab.backends.emulator import build
from kernellab.harness.process.guards import WorkerDied, timeout
from kernellab.harness.process.worker import Worker

HANGING_LAB = """
import os, pathlib, time, kernellab as kl
lab = kl.Lab("hang", inputs=lambda rng: rng.random(3), reference=lambda x: x, checks=[{}])

@lab.variant(backend="cpu")
def hangs(out, x):
    print(os.getpid(), flush=True)
    time.sleep(25)
"""


def test_a_crash_or_a_hang_loses_one_item_and_compiling_is_not_counted(tmp_path):
    def act(item):
        with timeout(0.3):
            if item == "crash":
                os.kill(os.getpid(), signal.SIGSEGV)
            elif item == "hang":
                sum(range(10**10))  # Holds the GIL.
            elif item == "compile":
                cached("slow", lambda: time.sleep(0.6) or b"")
        print("noise on stdout")
        return item

    with Worker({"XDG_CACHE_HOME": str(tmp_path)}) as worker:
        results = list(worker.map(act, ["first", "crash", "hang", "compile"]))
    assert results[::3] == ["first", "compile"]
    assert results[1] == WorkerDied(False, "the worker process died (Segmentation fault)")
    assert results[2].timed_out


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_when_the_command_is_ended(tmp_path, ending):
    (tmp_path / "hang.py").write_text(HANGING_LAB)
    (temporary := tmp_path / "tmp").mkdir()
    with subprocess.Popen(
        [sys.executable, "-m", "kernellab", "verify", "hang.py", "--json", "out.json"],
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(temporary)},
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts its background jobs with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        worker = int(command.stderr.readline())
        command.send_signal(ending)
        # The pipe closes only when the worker, which shares it, has gone too.
        _, rest = command.communicate(timeout=15)
    assert "Traceback" not in rest
    assert command.returncode == (130 if ending == signal.SIGINT else -ending)
    assert not list(temporary.iterdir())
    assert not (tmp_path / "out.json").exists()
    assert ending == signal.SIGKILL or not Path(f"/proc/{worker}").exists()


def test_a_script_needs_no_main_guard(tmp_path):
    script = HANGING_LAB.replace("time.sleep(25)", "out[...] = x") + "print('top')\nkl.verify(lab)"
    (tmp_path / "script.py").write_text(script)
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (done.stdout + done.stderr).count("top") == 1
    assert "Every check that ran held" in done.stdout


def test_of_two_that_need_the_emulator_only_one_says_that_it_builds(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(build, "_run_compiler", lambda *_: time.sleep(0.1) or b"image")
    with ThreadPoolExecutor(2) as pool:
        images = [pool.submit(build.interpreter_image) for _ in range(2)]
    assert [image.result() for image in images] == [b"image", b"image"]
    assert capsys.readouterr().err.count("building the emulator") == 1
