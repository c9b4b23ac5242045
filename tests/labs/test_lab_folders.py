"""The built-in labs' folders: they can be copied, and their modules stay their own."""

import shutil
import sys
from pathlib import Path
from types import ModuleType

import pytest

import kernellab as kl

LABS = Path(__file__).parents[2] / "labs"


def test_a_copy_runs_beside_a_users_modules_of_the_same_names(tmp_path, monkeypatch):
    users = {name: ModuleType(name) for name in ("problem", "cases", "launches", "cpu_variants")}
    for name, module in users.items():
        monkeypatch.setitem(sys.modules, name, module)
    copy = shutil.copytree(LABS / "sum", tmp_path / "my sum")
    variants = ["cpu_fused_cast", "cpu_block_copy"]
    result = kl.verify([copy, "cat"], variant=variants, backend="cpu", show=False)
    assert {check.variant for check in result.checks} == set(variants)
    assert all(check.outcome.status == "ok" for check in result.checks)
    assert all(sys.modules[name] is module for name, module in users.items())


def test_a_listing_needs_only_the_labs_name_and_the_files():
    nb = pytest.importorskip("kernellab.notebook")
    assert "__global__ void fused_cast" in nb.source("sum/fused_cast.cu").text
    assert "double total" in nb.source("sum/fused_cast.cpp").text
    assert "def as_rows(" in nb.source("cat/lab.py", "as_rows").text
