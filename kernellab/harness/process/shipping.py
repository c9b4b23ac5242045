"""Packs a lab, with its functions and its kernels' text, for another process."""

import copyreg
import ctypes
import io
import marshal
import operator
import sys
from functools import partial
from types import CodeType, ModuleType

import cloudpickle

from kernellab.errors import KernelLabError
from kernellab.harness.lab import Lab
from kernellab.harness.lab.mistakes import LabError, is_users
from kernellab.harness.process.shipped_peers import ShippedPeer, reduce_compiled
from kernellab.harness.process.worker import Pickled


class _LabPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> object:
        # cloudpickle drops the name of a function's file, and messages need it.
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)
        # Nor can it make the types of ctypes again, which describe a kernel's structs.
        kind = value if isinstance(value, type) else object
        if issubclass(kind, ctypes.Array):
            return operator.mul, (kind._type_, kind._length_)
        if issubclass(kind, ctypes._Pointer):
            return ctypes.POINTER, (kind._type_,)
        if issubclass(kind, ctypes.Structure | ctypes.Union) and hasattr(kind, "_fields_"):
            members = {k: v for k, v in vars(kind).items() if not is_generated_member(v)}
            return _make_struct, (kind.__name__, kind.__bases__, members)
        if isinstance(value, Lab):
            dump = partial(_dump, has_peers=False)
            peers = {name: ShippedPeer(value, name, dump) for name in value.peers if self.has_peers}
            return copyreg.__newobj__, (type(value),), {**vars(value), "peers": peers}  # type: ignore[attr-defined]
        return reduce_compiled(value) or super().reducer_override(value)


def _dump(value: object, *, has_peers: bool = True) -> bytes:
    pickler = _LabPickler(stream := io.BytesIO())
    pickler.has_peers = has_peers  # A peer may mention its own lab.
    pickler.dump(value)
    return stream.getvalue()


def is_generated_member(member: object) -> bool:
    """Whether ctypes or Python made this member of a class, and would make it again."""
    return type(member).__name__ in ("CField", "getset_descriptor")


def _make_struct(name: str, bases: tuple[type, ...], members: dict[str, object]) -> object:
    return type(bases[0])(name, bases, members)


def pack(lab: Lab) -> Pickled:
    """The lab as a worker is sent it."""
    # A test module, say, has a name here that another process could not import.
    modules = _users_modules(lab)
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return Pickled(_dump(lab))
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
