"""Every notebook runs outside the checkout, and its exercises agree with their answers."""

import re
import runpy
import shutil
from pathlib import Path

import nbformat
import pytest

HOME = Path(__file__).parents[2] / "notebooks"
FILES = sorted(HOME.glob("*.ipynb"))
REGENERATE = runpy.run_path(str(HOME / "regenerate.py"))
each_notebook = pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)


def tags(cell):
    return set(cell.metadata.get("tags", ()))


def shown(cell):
    return "\n".join(each.get("data", {}).get("text/plain", "") for each in cell.get("outputs", ()))


def put_in_answers(notebook):
    """Each folded answer becomes its exercise, solved."""
    for number, cell in enumerate(notebook.cells):
        if "exercise" in tags(cell):
            folded = notebook.cells[number + 1].source
            (answer,) = re.findall(r"```\w+\n(.*?)\n```", folded, re.DOTALL)
            is_kernel = answer.startswith("%%kernel")
            solved = answer if is_kernel else cell.source.replace("answer = ...", answer)
            notebook.cells[number + 1] = nbformat.v4.new_code_cell(
                solved, metadata={"tags": ["solved"]}
            )


@each_notebook
def test_it_runs(file, tmp_path):
    shutil.copytree(HOME / "results", tmp_path / "results")
    notebook = nbformat.read(file, 4)
    put_in_answers(notebook)
    REGENERATE["execute"](notebook, tmp_path)
    for cell in notebook.cells:
        is_unsolved = re.search("FAILED|Nothing ran|Not answered yet|Not yet", shown(cell))
        assert bool(is_unsolved) == bool(tags(cell) & {"exercise", "fails"}), cell
        if "solved" in tags(cell):
            assert re.search(r"Right\.|Every check that ran held", shown(cell)), cell
    published = REGENERATE["as_published"](notebook, tmp_path)
    assert len(published.encode()) < REGENERATE["MAX_BYTES"]


@each_notebook
def test_what_is_committed_reads_well_on_a_code_host(file):
    text = file.read_text(encoding="utf-8")
    assert len(text.encode()) < REGENERATE["MAX_BYTES"]
    assert not re.findall(r"(?<![\w/+.])/(?:home|root|tmp|usr|work)/\w+", text)
    assert REGENERATE["WIDGET"] not in text
    cells = nbformat.reads(text, 4).cells
    assert all(cell.execution_count for cell in cells if cell.cell_type == "code")
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    assert not re.findall(r"\d ?(?:µs|ms|GB/s)\b|\d× (?:faster|slower|as)", prose)
    assert all((HOME / name).is_file() for name in re.findall(r"\]\(([^):]+)\)", prose))
