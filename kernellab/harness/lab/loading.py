"""Finds labs: built in, in a file, or made in this process."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from importlib.util import decode_source, module_from_spec
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from kernellab.harness.lab import Lab
from kernellab.harness.lab.mistakes import PACKAGE_DIR, LabError, blame, is_users

# The wheel carries the labs inside the package; a checkout keeps them beside it.
BUILT_IN_DIR = (PACKAGE_DIR if (PACKAGE_DIR / "labs").is_dir() else PACKAGE_DIR.parent) / "labs"

Target = Lab | str | os.PathLike[str]

lab_files: WeakKeyDictionary[Lab, Path] = WeakKeyDictionary()
"""The file from which each lab was loaded."""


@dataclass(frozen=True)
class Loaded:
    lab: Lab
    file: Path | None = None
    """None for a lab that was passed as an object."""
    shares_file: bool = False
    """Whether its file holds other labs."""

    @property
    def is_built_in(self) -> bool:
        return self.file is not None and self.file.parent.parent == BUILT_IN_DIR

    def arguments(self) -> list[str]:
        """What selects this lab alone on the command line."""
        assert self.file is not None
        target = self.file.parent.name if self.is_built_in else str(self.file)
        return [target, "--lab", self.lab.name] if self.shares_file else [target]


def built_in_files() -> dict[str, Path]:
    return {file.parent.name: file for file in sorted(BUILT_IN_DIR.glob("*/lab.py"))}


def load(targets: Target | Sequence[Target] = ()) -> list[Loaded]:
    """The labs meant by objects, built-in names, files and folders. None means every built-in."""
    if isinstance(targets, Lab | str | os.PathLike):
        targets = [targets]
    found: dict[str, Loaded] = {}
    for target in targets or built_in_files():
        for loaded in _find(target):
            known = found.setdefault(loaded.lab.name, loaded)
            if known.lab is not loaded.lab and (known.file != loaded.file or loaded.file is None):
                raise LabError(f"two labs are named {loaded.lab.name!r}; run them separately")
    return list(found.values())


def _find(target: Target) -> list[Loaded]:
    if isinstance(target, Lab):
        return [Loaded(target)]
    if not isinstance(target, str | os.PathLike):
        raise TypeError(f"expected a Lab, a lab's name or a path, not {target!r}")
    files = built_in_files()
    name = str(target).strip().lower().replace("_", "-")
    if name in files:
        return load_file(files[name])
    path = Path(target).expanduser()
    for file in (path, path / "lab.py", path / f"{path.name}.py", Path(f"{path}.py")):
        if file.is_file():
            return load_file(file.resolve())
    families = (load_file(file) for folder, file in files.items() if name.startswith(folder))
    if labs := [loaded for family in families for loaded in family if loaded.lab.name == name]:
        return labs
    raise LabError(f"{target} is not a file, nor one of the built-in labs ({', '.join(files)})")


def load_file(file: Path) -> list[Loaded]:
    if file.suffix.lower() != ".py":
        raise LabError(f"{file} is not a lab: pass the Python file that declares a kl.Lab")
    labs = {id(value): value for value in _execute(file).values() if isinstance(value, Lab)}
    if not labs:
        raise LabError(f"{file} declares no lab: it needs a line like `lab = kl.Lab(...)`")
    lab_files.update(dict.fromkeys(labs.values(), file))
    return [Loaded(lab, file, len(labs) > 1) for lab in labs.values()]


def _execute(file: Path) -> dict[str, Any]:
    """Run a file that may import its neighbours, and leave none of them in `sys.modules`.

    So two labs can each have a `workloads.py`, and cloudpickle ships them all by value.
    """
    name = f"kernellab_lab_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
    spec = ModuleSpec(name, None, origin=str(file), is_package=True)
    spec.submodule_search_locations = [str(file.parent)]
    module = module_from_spec(spec)
    module.__file__ = str(file)
    try:
        text = decode_source(file.read_bytes())
    except (OSError, SyntaxError, UnicodeDecodeError) as error:
        raise LabError(f"cannot read {file} as UTF-8 text: {error}") from None
    before = set(sys.modules)
    sys.modules[name] = module
    # Built-in labs also share the modules that lie beside their folders.
    root = BUILT_IN_DIR if file.parent.parent == BUILT_IN_DIR else file.parent
    sys.path[:0] = folders = [str(file.parent), str(root)]
    try:
        with blame():
            exec(compile(text, str(file), "exec", dont_inherit=True), vars(module))
    finally:
        for folder in folders:
            sys.path.remove(folder)
        for added in set(sys.modules) - before:
            origin = vars(sys.modules[added]).get("__file__") or ""
            if Path(origin).is_relative_to(root) and is_users(origin):
                del sys.modules[added]
    return vars(module)
