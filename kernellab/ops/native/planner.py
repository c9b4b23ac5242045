"""The Python face of planner.hpp: a planner in C++, whose launches Python then prepares."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from kernellab.backends.base import Backend
from kernellab.backends.kernel import Kernel
from kernellab.backends.launch import Launch
from kernellab.backends.layout import Layout
from kernellab.ops.dispatch import Config, settings
from kernellab.ops.launcher import Launcher
from kernellab.ops.native import function


class NativePlanner:
    """The `plan` of a C++ file, which names kernels in the folder above its own."""

    def __init__(self, path: Path, choices: Mapping[str, Sequence[int]]) -> None:
        self._path, self._choices = path, choices
        self._launchers: dict[str, Launcher] = {}

    @cached_property
    def _plan(self) -> Callable[..., list[Any]]:
        return function(self._path, "plan")

    def launches(
        self,
        backend: Backend,
        out: Layout,
        inputs: Sequence[Layout],
        options: Hashable,
        config: Config,
    ) -> list[tuple[Launch, Any]]:
        """Each launch, with what the planner says of the arrays that it needs."""
        chosen = settings(config, self._choices) if config else {}
        limits = backend.multiprocessors, backend.max_shared_bytes
        prepared = []
        for step in self._plan(out, tuple(inputs), options, chosen, *limits):
            file, macros, grid, block, shared, fields, needs = step
            launcher = self._launchers.get(file)
            if launcher is None:
                source = self._path.parent.parent / file
                launcher = self._launchers[file] = Launcher(Kernel(source, source.stem), *macros)
            if backend.language == "cpp":
                grid, block = None, chosen.get("threads")
            launch = launcher.prepare(backend, (*macros.values(),), grid, block, shared, fields)
            prepared.append((launch, needs))
        return prepared
