"""The errors that are kernellab's own."""

from importlib import import_module
from typing import Any


class KernelLabError(Exception):
    """Base of every error that is not a plain ValueError, TypeError, IndexError or MemoryError."""


class UnavailableError(KernelLabError):
    """This machine cannot do what was asked. The message names the fix."""


class CompileError(KernelLabError):
    """A kernel did not compile. The message holds the compiler's diagnostics."""


class UnsupportedError(KernelLabError):
    """A kernel may be right, but uses something that this back end cannot run."""


class DeviceLimitError(ValueError):
    """A launch asks for more than the device has, such as threads, registers or an int's bits."""


class KernelFaultError(KernelLabError):
    """A kernel did something illegal while it ran."""

    kind = ""
    """For a finding of the emulator, the words that head its report, such as "data race"."""


class KernelTimeoutError(KernelLabError):
    """A kernel did not end in time."""


def require_extra(module: str, extra: str, purpose: str) -> Any:
    """An optional library, or an error that names the extra which installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise UnavailableError(
            f'{purpose} ({error}). In the kernellab folder, run `pip install ".[{extra}]"`'
        ) from None
