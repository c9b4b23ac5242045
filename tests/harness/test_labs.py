"""Declaring, finding and narrowing labs, and what their mistakes look like."""

import pickle
import sys

import pytest

import kernellab as kl
from kernellab.backends.occupancy import occupancy
from kernellab.harness.lab.loading import built_in_files, load
from kernellab.harness.lab.mistakes import PACKAGE_DIR, LabError, is_users
from kernellab.harness.lab.selection import Selection, workload_points
from kernellab.harness.measure.cases import Case
from kernellab.harness.process.shipping import pack

HEAD = "import kernellab as kl\n"
LAB = "lab = kl.Lab('{}', inputs=lambda rng: rng.random(3), reference=lambda x: x{})\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def f(:\n", "2: SyntaxError"),
        ("\nmissing()\n", "3: NameError"),
        ("kl.Kernel('absent.cu', 'f')\n", "2: there is no kernel source at"),
        (LAB.format("a", ", checks=dict(n=3)"), "2: TypeError: checks must be a list of dicts"),
        (LAB.format("a", ", tolerance=-1"), "2: ValueError: tolerance must be zero or more"),
        (LAB.format("a", ", peers={'jax': 3}"), "2: TypeError: jax must be a function"),
        (LAB.format("a", "") + "lab.variant(configs={'B': 64})", "3: TypeError: configs lists"),
        (
            LAB.format("a", "") + "lab.variant(configs={'B': [1]})(lambda out, x: 0)",
            "3: TypeError: <lambda> cannot be called with its configs",
        ),
        (
            LAB.format("a", "") + "lab.variant(configs=dict.fromkeys('abc', range(999)))(print)",
            "3: ValueError: print has 997,002,999 configs",
        ),
        (LAB.format("a", "[:, 0]"), "2: IndexError"),
        (LAB.format("a", ".sort()"), "2: the reference must return an array"),
    ],
)
def test_a_mistake_is_told_at_the_users_line(tmp_path, text, message):
    file = tmp_path / "my lab.py"
    file.write_text(HEAD + text)
    with pytest.raises(LabError) as raised:
        Case(load(file)[0].lab, {}, 0).results  # noqa: B018
    assert str(raised.value).startswith(f"{file}:{message}")


def test_a_file_saved_on_windows_loads(tmp_path):
    text = (HEAD + LAB.format("a", "")).replace("\n", "\r\n")
    (tmp_path / "lab.py").write_bytes(text.encode("utf-8-sig"))
    assert load(tmp_path)[0].lab.name == "a"


def test_two_labs_keep_their_own_neighbours_of_one_name(tmp_path):
    for factor in (2, 3):
        (folder := tmp_path / f"times{factor}").mkdir()
        (folder / "common.py").write_text(f"def factor():\n    return {factor}\n")
        text = f"{HEAD}import common\n{LAB.format(folder.name, ' * common.factor()')}"
        (folder / "lab.py").write_text(text)
    shipped = [pickle.loads(pack(each.lab).data) for each in load(sorted(tmp_path.iterdir()))]
    assert [lab.reference(1) for lab in shipped] == [2, 3]
    assert "common" not in sys.modules


def test_a_folders_name_selects_its_labs_and_a_labs_name_one():
    assert "nearest" in built_in_files()
    assert [each.lab.name for each in load("Nearest")] == ["nearest", "nearest-backward"]
    (backward,) = load("nearest_backward")
    assert backward.arguments() == ["nearest", "--lab", "nearest-backward"]
    with pytest.raises(LabError, match="not a file, nor one of the built-in labs"):
        load("neerest")


def test_selection_narrows_and_a_redefined_rung_replaces_the_old():
    checks = [{"n": 1, "dtype": "float16"}, {"n": 20, "dtype": "float32"}]
    lab = kl.Lab("a", inputs=lambda rng, n, dtype: 0, reference=print, checks=checks)
    lab.variant(name="rung")(print)
    space = {"BLOCK": [1, 2, 4], "rows": [1, 2]}
    lab.variant(name="rung", configs=space, where=lambda BLOCK, rows: rows < BLOCK)(lambda **_: 0)
    (rung,) = lab.variants.values()

    def numbers(**narrowing):
        return [point.number for point in Selection(**narrowing).choose_points(lab, checks)]

    assert len(rung.configs()) == 3
    assert Selection(config={"block": 2}).choose_configs(rung) == [{"BLOCK": 2, "rows": 1}]
    assert Selection(config={"BLOCK": 8}).choose_configs(rung) == [{"BLOCK": 8, "rows": 1}]
    assert (numbers(dtypes=["HALF"]), numbers(points=["2"]), numbers(points=["N=20"])) == (
        [1],
        [2],
        [2],
    )
    (own,) = Selection(dtypes=["fp32"], parameters={"n": 7}).choose_points(lab, checks)
    assert own.parameters == {"n": 7, "dtype": "float32"}


@pytest.mark.parametrize(
    ("launch", "blocks", "limiter"),
    [
        (("sm_90", 256, 32, 0), 8, "warps"),
        (("sm_90", 256, 33, 0), 6, "registers"),
        (("sm_90", 32, 16, 0), 32, "blocks"),
        (("sm_80", 128, 32, 41 * 1024), 3, "shared memory"),
        (("sm_75", 128, 32, 16 * 1024), 4, "shared memory"),
        (("sm_86", 1024, 32, 0), 1, "warps"),
        (("sm_120", 1024, 65, 0), 0, "registers"),
    ],
)
def test_occupancy(launch, blocks, limiter):
    assert (occupancy(*launch).blocks, occupancy(*launch).limiter) == (blocks, limiter)


def test_a_space_too_large_to_run_in_full_is_refused_unless_narrowed():
    lab = kl.Lab("a", inputs=print, reference=print)
    lab.variant(name="rung", configs={"a": range(200), "b": range(200)})(lambda **_: 0)
    with pytest.raises(LabError, match="has 40,000 configs"):
        Selection().sweep(lab.variants["rung"])
    assert len(Selection(config={"a": 1}).sweep(lab.variants["rung"])) == 200


@pytest.mark.parametrize(
    ("typed", "numbers"),
    [
        ("1000", [1]),
        ("n=1,000", [1]),
        ("1e6", [2]),
        ("1_000_000", [2]),
        ("65504", [3]),
        ("256x256", [4, 5]),
        ("256,256", [4, 5]),
        ("256X256 -> 64", [5]),
        ("float", [1, 4]),
        ("2", [2]),
        ("64", []),
    ],
)
def test_a_label_is_found_as_people_type_it(typed, numbers):
    labels = ["n=1000 float16", "n=1000000", "65,504", "[256, 256] float32", "3×256×256 → 64"]
    lab = kl.Lab("a", inputs=print, reference=print, label=lambda text: text)
    points = Selection(points=[typed]).choose_points(lab, [{"text": each} for each in labels])
    assert [point.number for point in points] == numbers


def test_a_label_but_not_a_number_reaches_another_back_ends_workload():
    workloads = {"cuda": [{"n": 4096}, {"n": 65504}], "cpu": [{"n": 4096}]}
    lab = kl.Lab("a", inputs=print, reference=print, workloads=workloads)

    def labels(typed):
        return [point.label for point in workload_points(lab, "cpu", Selection(points=[typed]))]

    assert (labels("65504"), labels("4096"), labels("2")) == (["n=65504"], ["n=4096"], [])


def test_labs_inside_an_installed_package_count_as_the_users_code():
    assert is_users(str(PACKAGE_DIR / "labs" / "resizing.py"))
    assert not is_users(str(PACKAGE_DIR / "harness" / "loaded.py"))
