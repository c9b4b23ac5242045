"""`kernellab notebooks`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer


def notebooks(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Made if it is missing.")],
) -> None:
    """Copy the notebooks to a folder. A file that is already there is never overwritten."""
    from kernellab.backends.cache import write_atomically
    from kernellab.errors import KernelLabError
    from kernellab.harness.lab.loading import BUILT_IN_DIR

    home, folder = BUILT_IN_DIR.with_name("notebooks"), folder.expanduser()
    for file in [*sorted(home.glob("*.ipynb")), *sorted(home.glob("results/*.json"))]:
        target, content = folder / file.relative_to(home), file.read_bytes()
        try:
            if not (target.exists() or target.is_symlink()):
                target.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(target, content)
                typer.echo(f"Copied {target}")
            elif target.is_file() and target.read_bytes() == content:
                typer.echo(f"Up to date: {target}")
            else:
                typer.echo(f"Kept your {target}, which differs; rename it to get a fresh copy")
        except OSError as error:
            raise KernelLabError(f"cannot write {target}: {error.strerror}") from None
    typer.echo(f"Open them with: jupyter lab {shlex.quote(str(folder))}")
