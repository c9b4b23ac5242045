"""Run the notebooks in a folder of their own, and save them with their outputs."""

import argparse
import re
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from kernellab.harness.lab.loading import BUILT_IN_DIR
from kernellab.harness.process.worker import usable_cores
from kernellab.notebook.measuring import has_gpu

HOME = Path(__file__).resolve().parent
MAX_BYTES = 1_000_000
WIDGET = "application/vnd.jupyter.widget-view+json"


def execute(notebook: nbformat.NotebookNode, folder: Path) -> None:
    client = NotebookClient(
        notebook,
        timeout=600,
        kernel_name="python3",
        resources={"metadata": {"path": folder}},
        record_timing=False,
        store_widget_state=False,
    )
    client.execute()


def as_published(notebook: nbformat.NotebookNode, folder: Path) -> str:
    """Without progress lines, widgets that need a live kernel, or this machine's paths."""
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
            for output in cell.outputs:
                output.get("data", {}).pop(WIDGET, None)
    roots = (folder, BUILT_IN_DIR.parent, sys.prefix)
    paths = "|".join([*(re.escape(f"{root}/") for root in roots), r"/[\w/.-]*/ipykernel_\d+/"])
    return re.sub(paths, "", nbformat.writes(notebook)) + "\n"


def regenerate(file: Path, folder: Path, output: Path) -> bool:
    started, notebook = time.monotonic(), nbformat.read(file, 4)
    try:
        execute(notebook, folder)
    except CellExecutionError as error:
        print(f"{file.name} failed, and was not saved:\n{error}", file=sys.stderr)
        return False
    content = as_published(notebook, folder).encode()
    (output / file.name).write_bytes(content)
    is_small = len(content) < MAX_BYTES
    size = f"{len(content) / 1e3:.0f} kB" + ("" if is_small else ", which is too large")
    print(f"{file.name}: {time.monotonic() - started:.0f} s, {size}", flush=True)
    return is_small


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="Parts of file names. Default: every notebook.")
    parser.add_argument("--output", type=Path, default=HOME, help="Default: in place.")
    parser.add_argument("--jobs", type=int, default=max(usable_cores() // 2, 1))
    options = parser.parse_args()
    files = sorted(HOME.glob("*.ipynb"))
    files = [file for file in files if any(name in file.name for name in options.names or [""])]
    if not files:
        parser.error(f"no notebook is named like {' or '.join(options.names)}")
    options.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(options.jobs) as pool:
        folder = Path(name)
        # With a GPU, the notebooks that make their own labs record them afresh.
        if not has_gpu():
            shutil.copytree(HOME / "results", folder / "results")
        tasks = [pool.submit(regenerate, file, folder, options.output) for file in files]
        # After each one, so that a run which is cut short keeps what it has measured.
        for _ in as_completed(tasks):
            if (folder / "results").is_dir():
                shutil.copytree(folder / "results", options.output / "results", dirs_exist_ok=True)
    return 0 if all(task.result() for task in tasks) else 1


if __name__ == "__main__":
    sys.exit(main())
