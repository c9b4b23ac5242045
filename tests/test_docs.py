"""The manual's examples run, its links lead somewhere, and its figures are the recorded ones."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import kernellab as kl

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def name(page):
    return str(page.relative_to(ROOT))


def examples(page, fence):
    return re.findall(rf"^```{fence}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(fence, **keywords):
    pages = [page for page in PAGES if examples(page, fence)]
    return [pytest.param(page, fence, id=name(page), **keywords) for page in pages]


@pytest.mark.parametrize(
    ("page", "fence"),
    [*pages_with("python"), *pages_with('python title="needs a GPU"', marks=pytest.mark.gpu)],
)
def test_examples_run(page, fence, tmp_path):
    """A page's examples run in order as one script, as a reader would type them."""
    script = "\n".join(examples(page, f"(?:python|{fence})"))
    for module in re.findall(r"^import (torch|cupy|matplotlib)\b", script, re.MULTILINE):
        pytest.importorskip(module)
    (tmp_path / "example.py").write_text(script)
    done = subprocess.run(
        [sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def write_files(page, folder):
    listings = re.findall(r'^```\w+ title="(.+?)"\n(.*?)^```', page.read_text(), re.DOTALL | re.M)
    for path, text in listings:
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(text)


def test_the_walk_through_finds_its_two_bugs(tmp_path):
    page = ROOT / "docs/your-project.md"
    write_files(page, tmp_path)
    lab, source = tmp_path / "labs/row_sums.py", tmp_path / "csrc/row_sums.cu"
    options = dict(backend="emulator", strict=True, show=False)
    for finding, bug, fix in [
        ("csrc/row_sums.cu:12: race", "if (half >= 32) ", ""),
        ("csrc/row_sums.cu:8: 32-bit overflow", "[blockIdx.x * x", "[(size_t)blockIdx.x * x"),
    ]:
        assert finding in page.read_text()
        assert finding in kl.verify(lab, check=False, **options).failures[0].outcome.message
        source.write_text(source.read_text().replace(bug, fix))
    assert kl.verify(lab, **options)


def test_the_readme_shows_the_walk_throughs_first_finding(tmp_path):
    write_files(ROOT / "docs/your-project.md", tmp_path)
    result = kl.verify(tmp_path / "labs/row_sums.py", backend="emulator", check=False, show=False)
    (finding,) = examples(ROOT / "README.md", "text")
    assert finding.strip() in result.failures[0].outcome.message


def test_the_transposes_have_the_bottlenecks_that_their_page_tells_of(tmp_path):
    write_files(ROOT / "docs/explain.md", tmp_path)
    lab, source = tmp_path / "transpose.py", tmp_path / "transpose.cu"
    assert kl.verify(lab, backend="emulator", strict=True, show=False)
    before = kl.explain(lab, show=False)
    source.write_text(source.read_text().replace("tile[32][32]", "tile[32][33]"))
    after = kl.explain(lab, show=False)
    found = [row.bottleneck for row in (before["direct"], before["tiled"], after["tiled"])]
    assert found == ["uncoalesced access", "bank conflicts", "memory bandwidth"]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_files_and_headings(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_published_figures_are_those_of_the_recorded_runs():
    command = [sys.executable, ROOT / "benchmarks/publish.py", "--check"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
