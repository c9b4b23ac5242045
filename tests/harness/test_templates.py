"""What `kernellab new` writes."""

import pytest
from typer.testing import CliRunner

import kernellab as kl
from kernellab.cli import app


def new(*words):
    return CliRunner().invoke(app, ["new", *map(str, words)], catch_exceptions=False)


@pytest.mark.parametrize("start", ["elementwise", "Row reduction", "tiled"])
@pytest.mark.parametrize("flags", [[], ["--torch"]], ids=["numpy", "torch"])
def test_each_template_passes_strictly(tmp_path, start, flags):
    if flags:
        pytest.importorskip("torch")
    assert new(tmp_path / "mine", "--from", start, *flags).exit_code == 0
    result = kl.verify(tmp_path / "mine", backend=["emulator", "cpu"], strict=True, show=False)
    assert {check.backend for check in result.checks} >= {"emulator", "cpu"}
    assert ("import torch" in (tmp_path / "mine/lab.py").read_text()) == bool(flags)


def test_the_plain_command_says_what_it_wrote(tmp_path):
    assert "an axpy" in new(tmp_path / "mine").output


def test_an_unknown_template_is_refused_with_the_choices(tmp_path):
    done = new(tmp_path / "mine", "--from", "stencil")
    assert (done.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert "row-reduction" in done.output
