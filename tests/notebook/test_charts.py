"""Charts say what the records and traces say, and the page stands alone."""

import re

import numpy as np
import pytest
from typer.testing import CliRunner

import kernellab as kl
from kernellab import plot
from kernellab.cli import app
from kernellab.report.page import bench_page


def texts(chart):
    return [each.get_text() for axes in chart.axes for each in axes.texts]


def titles(chart):
    return [axes.get_title("left") for axes in chart.axes]


def test_a_ladder_has_a_bar_for_each_rung_and_peer(run):
    chart = plot.ladder(run)
    assert [bar.get_width() for bar in chart.axes[0].patches] == [40, 20, 30]
    assert "20.0 µs, 2.00× the limit" in texts(chart)
    assert chart.get_supxlabel() == "Measured on A card, 2020-01-02"
    assert len(plot.ladder(run, "slow").axes[0].patches) == 1


def test_a_heat_map_shows_ratios_and_failures(run):
    assert texts(plot.configs(run, "fast")) == ["20.0 µs\nbest", "40.0 µs\n2.00×", "crashed"]


def test_curves_pass_through_the_measurements(run):
    def points(chart):
        return chart.axes[0].lines[0].get_xydata().tolist()

    assert points(plot.bandwidth(run, ["slow"])) == [[10, 250], [20, 250]]
    assert points(plot.scaling(run, "n", ["torch"])) == [[1, 30], [2, 60]]
    roofline = plot.roofline(run, ["slow"])
    assert points(roofline) == [[1, 250], [1, 250]]
    assert roofline.axes[0].lines[-1].get_xydata()[0].tolist() == [10, 10_000]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda run: plot.ladder(run, "fats"), "choose from slow, fast, torch"),
        (lambda run: plot.ladder(run, whole=True), "host_timed"),
        (lambda run: plot.configs(run, "slow"), "no launch configs"),
        (lambda run: plot.scaling(run, "rows"), "no number named 'rows'"),
        (lambda run: run.only("n=3"), "choose from _lab: n=1"),
        (lambda _: plot.numbers({"x": np.zeros(401)}), "1 to 400"),
        (lambda _: plot.layouts({"x": np.zeros((2, 49))}), "1 to 96"),
        (lambda _: plot.images({"x": np.zeros((1, 5, 4, 4))}), "shape"),
        (lambda _: plot.shuffles({"x": [[0, 0]]}), "permutation"),
    ],
)
def test_what_cannot_be_drawn_is_named(run, draw, message):
    with pytest.raises(ValueError, match=message):
        draw(run)


def test_layouts_follow_addresses():
    chart = plot.layouts({"x": np.arange(6).reshape(2, 3).T[::-1]})
    by_place = sorted(chart.axes[0].texts, key=lambda each: each.get_position())
    assert [each.get_text() for each in by_place] == list("012345")


def test_a_fair_shuffle_scores_about_one_and_a_biased_one_more():
    fair = np.random.default_rng(0).random((4000, 16)).argsort()
    biased = np.concatenate([fair, np.tile(np.arange(16), (200, 1))])
    first, second, _ = titles(plot.shuffles({"fair": fair, "biased": biased}))
    assert 0.7 < float(first.split()[3]) < 1.3 < 5 < float(second.split()[3])


@pytest.fixture(scope="module")
def model():
    text = """__global__ void strided(float* out, const float* x, int stride) {
      __shared__ float tile[2048];
      tile[threadIdx.x * stride] = x[threadIdx.x * stride];
      __syncthreads();
      out[threadIdx.x] = tile[threadIdx.x * stride];
    }"""
    kernel = kl.Kernel.from_source(text, "strided")
    lab = kl.Lab(
        "strided", inputs=lambda rng: np.ones(2048, np.float32), reference=np.copy, checks=[{}]
    )

    @lab.variant(configs={"stride": [1, 2, 32, 33]})
    def strided(out, x, *, stride):
        kernel.launch(out, x, stride, grid=1, block=48)

    return kl.explain(lab, all_configs=True, show=False)


@pytest.mark.parametrize(
    ("stride", "sectors", "turns"), [(1, 4, 1), (2, 8, 2), (32, 32, 32), (33, 32, 1)]
)
def test_the_access_picture_counts_sectors_and_turns(model, stride, sectors, turns):
    chart = plot.accesses(model, "strided", ["x", "Write tile"], config={"stride": stride})
    assert f"128 bytes in {sectors} sectors" in titles(chart)[0]
    assert f": {turns} turn" in titles(chart)[1]


def test_block_pictures_show_warps_and_barriers(model):
    owners = plot.owners(model, "strided", "write out", width=16)
    assert owners.axes[0].images[0].get_array()[:, 0].tolist() == [0, 0, 1]
    assert titles(plot.phases(model, "strided")) == ["strided: 1 barrier"]
    with pytest.raises(ValueError, match="choose from read tile, read x, write out, write tile"):
        plot.accesses(model, "strided", "write x")


def test_names_stay_text_in_tables_and_on_the_page(run):
    page = bench_page(run)
    for html in (page, run._repr_html_()):
        assert r"n=1 &lt;b&gt;$\oops$" in html
        assert "<boom>" not in html
    # A roofline, and a ladder and a heat map for each workload.
    assert re.findall(r'(?:src|href)="(\w+)', page) == ["data"] * 5


def test_bench_writes_a_page(tmp_path):
    file = tmp_path / "new folder" / "run.html"
    choice = "randperm --backend cpu --variant cpu_fisher_yates --workload 1 --quick"
    result = CliRunner().invoke(app, ["bench", *choice.split(), "--html", str(file)])
    assert result.exit_code == 0, result.output
    assert 'alt="Times of randperm on n=1000 int64"' in file.read_text()


def test_fragments_banks_and_stages_are_drawn_from_the_trace():
    steps = ["ldmatrix_mma", "swizzle", "cp_async"]
    model = kl.explain("matmul", variant=steps, parameters=dict(m=128, n=128, k=256), show=False)
    fragment = plot.lanes(model, "swizzle", "write c", width=128, itemsize=2, shape=(2, 4))
    assert texts(fragment) == list("00114455")
    before, after = titles(plot.accesses(model, steps[:2], "read tiles", lanes=8))
    assert before.endswith("4 banks: 8 turns, where 1 could do")
    assert after.endswith("32 banks: 1 turn, no conflict")
    ring = plot.stages(model, "cp_async", "tiles", stage_bytes=32768)
    assert [label.get_position()[1] for label in ring.axes[0].texts[::2]] == [0, 1, 2, 0]
