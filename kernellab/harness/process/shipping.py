"""Packs a lab, with its functions and its kernels' text, for another process."""

import io
import marshal
import sys
from types import CodeType, ModuleType

import cloudpickle

from kernellab.errors import KernelLabError
from kernellab.harness.lab import Lab
from kernellab.harness.lab.mistakes import LabError, is_users
from kernellab.harness.process.worker import Pickled


class _LabPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> object:
        # cloudpickle drops the name of a function's file, and messages need it.
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


def pack(lab: Lab) -> Pickled:
    """In a worker, the parcel arrives as the lab."""
    # A test module, say, has a name here that another process could not import.
    modules = _users_modules(lab)
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        stream = io.BytesIO()
        _LabPickler(stream).dump(lab)
        return Pickled(stream.getvalue())
    except KernelLabError:
        raise
    except Exception as error:
        raise LabError(
            f"the lab {lab.name} cannot be sent to a worker process: {error}. Make open files, "
            "locks, GPU arrays and caches inside its functions, not beside them"
        ) from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _users_modules(lab: Lab) -> set[ModuleType]:
    parts = [*vars(lab).values(), *lab.peers.values()]
    parts += [part for variant in lab.variants.values() for part in vars(variant).values()]
    modules = {sys.modules.get(getattr(part, "__module__", "")) for part in parts if callable(part)}
    registered = cloudpickle.list_registry_pickle_by_value()
    return {
        module
        for module in modules
        if module and module.__name__ not in registered
        if (file := getattr(module, "__file__", None)) and is_users(file)
    }
