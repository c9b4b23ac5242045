"""Installed outside the checkout, the package finds its kernels, labs and notebooks."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PIP = (sys.executable, "-m", "pip", "--quiet")
ONLY_OURS = ("--no-deps", "--no-build-isolation")


def run(*command, **keywords):
    done = subprocess.run(command, capture_output=True, text=True, **keywords)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    run(*PIP, "wheel", *ONLY_OURS, "--wheel-dir", folder, ROOT)
    (built,) = folder.glob("*.whl")
    return built


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_commands_work_from_an_installed_package(source, tmp_path):
    pytest.importorskip("hatchling")
    site, elsewhere = tmp_path / "site packages", tmp_path / "elsewhere"
    elsewhere.mkdir()
    run(*PIP, "install", *ONLY_OURS, "--target", site, source(tmp_path))
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"bin", "kernellab"}

    def python(*arguments):
        environment = {**os.environ, "PYTHONPATH": str(site)}
        return run(sys.executable, *arguments, cwd=elsewhere, env=environment)

    where = "from kernellab.harness.lab.loading import BUILT_IN_DIR; print(BUILT_IN_DIR)"
    assert python("-c", where).strip() == str(site / "kernellab/labs")
    one_rung = ("nearest", "--lab", "nearest", "--shipped", "--dtype", "float32")
    assert "emulator" in python("-m", "kernellab", "verify", *one_rung)
    assert "limit" in python("-m", "kernellab", "bench", *one_rung, "--backend", "cpu", "--quick")
    python("-m", "kernellab", "notebooks", "copied")
    assert len(list((elsewhere / "copied").glob("*.ipynb"))) == 8
