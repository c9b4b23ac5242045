"""Which edits make stored trials stale, and which do not."""

import os
import shutil
import subprocess
import sys

import pytest

from kernellab.harness.commands.tune.fingerprint import code_digest, rules_digest
from kernellab.harness.lab.loading import built_in_files, load

BUILT_IN = list(built_in_files())
FILES = {
    "lab.py": """
import contextlib, dataclasses, enum, functools
import numpy as np
import kernellab as kl
import geometry

kernel, other = kl.Kernel("main.cu", "main"), kl.Kernel("other.cu", "other")
TABLE, NAMES = np.arange(4), {"a", "b", "c", "d"}

@dataclasses.dataclass
class Plan:
    warps: int = 4
    @property
    def threads(self):
        return 32 * self.warps

class Mode(enum.Enum):
    FAST = 11

@contextlib.contextmanager
def setting():
    yield Mode.FAST

def depth(n):
    return depth(n // 2) + 1 if n else 0

def scaled(factor, x):
    return factor * x

lab = kl.Lab("lab", inputs=lambda rng, n: rng.random(n), reference=functools.partial(scaled, 2),
             tolerance=1e-5, checks=[dict(n=1)], workloads=[dict(n=100)])

@lab.variant(configs={"block": [32, 64]}, where=lambda block: block > 0)
def main(out, x, *, block):
    setting()
    kernel.launch(out, x, TABLE, len(NAMES), depth(9), grid=geometry.grid(x), block=Plan().threads)

@lab.variant
def second(out, x):
    other.launch(out, x, grid=7, block=7)

@lab.variant
def late(out, x):
    kl.Kernel(f"{x.dtype}.cu", "late").launch(out, x, grid=1, block=1)
""",
    "geometry.py": "def grid(x):\n    return x.size // 3\n",
    "main.cu": '#include "shared.cuh"\n// main',
    "shared.cuh": "// header",
    "other.cu": "// other",
    "float64.cu": "// late",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    # An edit within one second that keeps a file's size would meet its old bytecode.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (folder := tmp_path / "lab").mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    return folder


def digests(folder, rung="main"):
    lab = load(folder)[0].lab
    return {f.__name__: f(lab, lab.variants[rung]) for f in (code_digest, rules_digest)}


def changed_by(folder, name, old, new, rung="main"):
    before = digests(folder, rung)
    assert old in FILES[name]
    (folder / name).write_text(FILES[name].replace(old, new))
    return [key for key, digest in digests(folder, rung).items() if digest != before[key]]


@pytest.mark.parametrize(
    "edit",
    [
        ("main.cu", "// main", "// new"),
        ("shared.cuh", "header", "new"),
        ("geometry.py", "3", "4"),
        ("lab.py", "depth(9)", "depth(8)"),
        ("lab.py", "+ 1 if", "+ 2 if"),
        ("lab.py", "arange(4)", "arange(5)"),
        ("lab.py", '"d"}', '"e"}'),
        ("lab.py", "FAST = 11", "FAST = 12"),
        ("lab.py", "int = 4", "int = 8"),
        ("lab.py", "32 * self", "16 * self"),
        ("lab.py", "scaled, 2", "scaled, 3"),
        ("lab.py", "factor * x", "factor + x"),
        ("lab.py", "rng.random", "rng.normal"),
        ("lab.py", "1e-5", "1e-6"),
        ("float64.cu", "late", "new", "late"),
    ],
)
def test_an_edit_that_could_change_a_trial_is_seen(folder, edit):
    assert changed_by(folder, *edit) == ["code_digest"]


@pytest.mark.parametrize(
    ("edit", "changed"),
    [
        (("other.cu", "other", "new"), []),
        (("lab.py", "grid=7", "grid=8"), []),
        (("lab.py", "import geometry", "import geometry  # Moves every line.\n\n"), []),
        (("lab.py", "dict(n=100)", "dict(n=100), dict(n=200)"), []),
        (("lab.py", "[32, 64]", "[32, 64, 96]"), ["rules_digest"]),
        (("lab.py", "block > 0", "block > 32"), ["rules_digest"]),
        (("lab.py", "dict(n=1)", "dict(n=2)"), ["rules_digest"]),
    ],
)
def test_other_edits_keep_the_trials(folder, edit, changed):
    assert changed_by(folder, *edit) == changed


def test_another_process_agrees_about_a_copy_elsewhere(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "moved")
    script = f"""
from kernellab.harness.lab.loading import load
from kernellab.harness.commands.tune.fingerprint import code_digest
for each in load([{str(copy)!r}, *{BUILT_IN}]):
    print(*(code_digest(each.lab, rung) for rung in each.lab.variants.values()))
"""
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    labs = [each.lab for each in load([folder, *BUILT_IN])]
    expected = [code_digest(lab, rung) for lab in labs for rung in lab.variants.values()]
    assert printed.split() == expected


LIBRARY = """
import functools
@functools.cache
def cached():
    return 11
def plain():
    return 22
"""
INDIRECT = """
import enum, numpy as np, kernellab as kl
from users_library import cached
class Tile(enum.Enum):
    WIDE = 33
lab = kl.Lab("lab", inputs=print, reference=print)
@lab.variant(configs={"tile": [(Tile.WIDE, 1)], "kind": [np.float32], "shape": [(4, 4)]})
def main(out, **config):
    import not_installed
    from users_library import plain
    return cached(), plain()
"""


@pytest.mark.parametrize(
    ("old", "new", "is_stale"),
    [
        ("11", "12", True),
        ("22", "23", True),
        ("33", "34", True),
        ("np.float32", "np.float32, np.float16", False),
        ("(4, 4)", "(4, 4), (8, 2)", False),
    ],
)
def test_caches_late_imports_and_objects_in_configs(folder, monkeypatch, old, new, is_stale):
    monkeypatch.syspath_prepend(folder.parent)

    def digest_with(text):
        (folder.parent / "users_library.py").write_text(LIBRARY.replace(old, text))
        (folder / "lab.py").write_text(INDIRECT.replace(old, text))
        try:
            return digests(folder)["code_digest"]
        finally:
            del sys.modules["users_library"]

    assert (digest_with(old) != digest_with(new)) == is_stale
