"""All that 0.1.0 offered is still offered, in the same way. Additions are free."""

import json
import runpy
from pathlib import Path

import pytest
from typer.testing import CliRunner

import kernellab as kl
from kernellab.cli import app
from kernellab.harness.lab.loading import load
from kernellab.harness.records import Status, storage
from kernellab.report import results

HERE = Path(__file__).parent
interface = runpy.run_path(str(HERE / "interface.py"))
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def frozen(name):
    return json.loads((HERE / "frozen" / f"{name}.json").read_text())


def accepts_every_call(old, new):
    """Whether a function with the parameters `new` can be called as one with `old` could."""
    by_name = {name: (place, kind, default) for place, (name, kind, default) in enumerate(new)}
    for place, (name, kind, default) in enumerate(old):
        if kind.startswith("VAR_"):
            is_kept = any(kind == new_kind for _, new_kind, _ in new)
        elif is_kept := name in by_name:
            new_place, new_kind, new_default = by_name.pop(name)
            is_kept = default in (None, new_default) and new_kind in (kind, POSITIONAL[1])
            is_kept &= kind not in POSITIONAL or place == new_place
        if not is_kept:
            return False
    return all(default or kind.startswith("VAR_") for _, kind, default in by_name.values())


def broken(old, new):
    return [
        name
        for name, parameters in old.items()
        if name not in new or (parameters and not accepts_every_call(parameters, new[name] or []))
    ]


@pytest.mark.parametrize(
    ("function", "is_compatible"),
    [
        (lambda x, y=1, *, z=2, added=3: None, True),
        (lambda x, y=1, z=2: None, True),
        (lambda x, y=1, *, z=2, added: None, False),
        (lambda x, added=0, y=1, *, z=2: None, False),
        (lambda x, y=5, *, z=2: None, False),
        (lambda x, y=1, *, renamed=2: None, False),
    ],
)
def test_the_rule_allows_additions_alone(function, is_compatible):
    old, new = map(interface["parameters"], (lambda x, y=1, *, z=2: None, function))
    assert accepts_every_call(old, new) == is_compatible


@pytest.mark.parametrize("module", interface["MODULES"])
def test_names_and_arguments(module):
    needs = {"plot": "matplotlib", "notebook": "ipywidgets", "torch": "torch"}
    pytest.importorskip(needs.get(module.partition(".")[2], "numpy"))
    assert broken(frozen(module), interface["names"](module)) == []


def test_attributes_of_results():
    runs = [storage.read(HERE / "frozen/bench_gpu.json")]
    for name in ("verify", "bench", "explain", "tune"):
        run = storage.read(HERE / "frozen" / f"{name}.json")
        runs.append(getattr(results, f"{name.title()}Result")(**vars(run)))
    variants = list(load(HERE / "scale")[0].lab.variants.values())
    assert broken(frozen("attributes"), interface["attributes"]([*runs, *variants])) == []


def test_statuses_and_errors():
    assert frozen("statuses").items() <= {status.name: status.value for status in Status}.items()
    assert issubclass(kl.CheckError, AssertionError)
    assert issubclass(kl.CheckError, kl.KernelLabError)


def test_flags():
    now = interface["flags"]()
    assert [flag for flag, kind in frozen("flags").items() if now.get(flag) != kind] == []


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("verify LAB --variant with_numpy --config factor=2", 0),
        ("verify LAB --variant with_numpy --config factor=3", 1),
        ("verify LAB --variant no_such_variant", 2),
        ("verify LAB --no-such-flag", 2),
        ("bench LAB --backend cpu --workload 1 --variant with_numpy", 1),
        ("tune LAB --backend cpu --workload 1 --variant with_numpy --store STORE", 1),
        ("explain LAB --backend cpu", 2),
        ("compare RUN RUN", 0),
        ("compare RUN STORE", 2),
    ],
)
def test_exit_codes(words, status, tmp_path):
    places = {
        "LAB": [str(HERE / "scale"), "--lab", "scale"],
        "RUN": [str(HERE / "frozen/bench.json")],
        "STORE": [str(tmp_path / "store")],
    }
    arguments = [part for word in words.split() for part in places.get(word, [word])]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
