"""Mistakes in a lab, told at the user's own file and line."""

import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from kernellab.errors import KernelLabError, UnavailableError

PACKAGE_DIR = Path(__file__).resolve().parents[2]
_LIBRARY_DIRS = (PACKAGE_DIR, *(Path(sysconfig.get_path(key)) for key in ("stdlib", "purelib")))

while_in_lab: Callable[[object], AbstractContextManager[object]] = nullcontext
"""Surrounds each call of a function of the lab's. A worker puts its time limit here."""


class LabError(KernelLabError):
    """A lab cannot be found, loaded or run as it is written."""


def is_users(filename: str) -> bool:
    """Whether a file belongs to a lab, and not to Python, an installed library or kernellab."""
    path = Path(filename)
    if path.is_relative_to(PACKAGE_DIR / "labs"):
        return True
    is_compiled = path.suffix == ".pyx"  # Cython names its files without their library's folder.
    if filename.startswith(("<frozen", "<string>")) or "site-packages" in path.parts or is_compiled:
        return False
    return not any(path.is_relative_to(folder) for folder in _LIBRARY_DIRS)


def describe(error: BaseException, function: object = None) -> str:
    """The error after the innermost line of the user's that led to it, else after `function`'s."""
    kind = type(error).__name__
    if isinstance(error, SyntaxError) and error.filename:
        return _at(error.filename, error.lineno, error.text, f"{kind}: {error.msg}")
    what = str(error) if isinstance(error, KernelLabError) else f"{kind}: {error}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if is_users(frame.filename):
            return _at(frame.filename, frame.lineno, frame.line, what)
    return at_definition(function, what)


def at_definition(function: object, what: str) -> str:
    code = getattr(function, "__code__", None)
    return what if code is None else _at(code.co_filename, code.co_firstlineno, None, what)


@contextmanager
def blame(function: object = None) -> Iterator[None]:
    """Whatever the user's code raises inside becomes a LabError."""
    try:
        with while_in_lab(function):
            yield
    except UnavailableError:
        raise
    except (Exception, SystemExit) as error:
        raise LabError(describe(error, function)) from None


def _at(filename: str | None, number: int | None, line: str | None, what: str) -> str:
    return f"{filename}:{number}: {what}" + (f"\n    {line.strip()}" if line else "")
