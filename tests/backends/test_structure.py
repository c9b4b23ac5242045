"""The shape of the package: which way imports go, and which names are public."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import kernellab as kl

PACKAGE = Path(kl.__file__).parent
# A part may import itself, and parts on lower levels. A new part must be given a level.
LEVELS = {
    "errors": 0,
    "backends": 1,
    "ops": 2,
    "harness": 3,
    "torch": 4,
    "report": 4,
    "api": 5,
    "plot": 5,
    "cli": 6,
    "notebook": 6,
    "__main__": 7,
}
HARNESS_FOLDERS = ["records", "lab", "process", "measure", "engine", "commands"]
"""Each may import itself and those before it."""
MODULES = sorted(set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"})


def part_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def imported_names(path):
    package = ".".join(path.relative_to(PACKAGE.parent).parent.parts)
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def is_allowed(importer, name):
    top, part, *_ = *name.split("."), None
    if top != "kernellab":
        return top != "labs"
    # A public name counts as the part in which it lives.
    part = kl._HOMES.get(part, part or "__version__").partition(".")[0]
    return part in (importer, "__version__") or LEVELS[part] < LEVELS[importer]


def test_imports_go_one_way():
    wrong = [
        f"{path.relative_to(PACKAGE)} imports {name}"
        for path in MODULES
        if part_of(path) not in ("labs", "notebooks")
        for name in imported_names(path)
        if not is_allowed(part_of(path), name)
    ]
    assert wrong == []


@pytest.mark.parametrize("name", ["kernellab.harness.lab.Lab", "kernellab.Lab", "labs.sum"])
def test_the_rule_catches_an_import_that_goes_upwards(name):
    assert not is_allowed("ops", name)


@pytest.mark.parametrize("folder", HARNESS_FOLDERS)
def test_imports_go_one_way_inside_the_harness(folder):
    above = tuple(f"kernellab.harness.{name}" for name in HARNESS_FOLDERS)
    above = above[HARNESS_FOLDERS.index(folder) + 1 :]
    files = sorted((PACKAGE / "harness" / folder).rglob("*.py"))
    assert files
    assert [name for file in files for name in imported_names(file) if name.startswith(above)] == []


def test_every_part_of_the_harness_has_its_place():
    parts = {path.relative_to(PACKAGE).parts[1] for path in MODULES if part_of(path) == "harness"}
    assert parts == {"__init__.py", *HARNESS_FOLDERS}


def test_no_submodule_shares_a_public_name():
    assert not {part_of(path) for path in MODULES} & set(kl.__all__)


def test_all_lists_exactly_what_can_be_imported():
    typed = {name.rpartition(".")[2] for name in imported_names(PACKAGE / "__init__.py")}
    assert set(kl.__all__) == set(kl._HOMES) == typed - {"import_module", "TYPE_CHECKING", "Any"}
    assert all(getattr(kl, name).__doc__ for name in kl.__all__)
    with pytest.raises(AttributeError):
        _ = kl.prepare_launch


def test_importing_the_package_loads_nothing_heavy():
    script = """
import sys, kernellab
assert "numpy" not in sys.modules
from kernellab import *
assert not {"torch", "cupy", "pycuda", "cuda.bindings", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
