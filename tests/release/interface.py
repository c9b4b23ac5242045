"""Describes the public interface of whichever kernellab is imported, as JSON can hold it."""

import dataclasses
import inspect
from importlib import import_module

import typer

from kernellab.cli import app

MODULES = ("kernellab", "kernellab.plot", "kernellab.notebook", "kernellab.torch")


def parameters(function):
    """Each one's name, kind and default."""
    return [
        [name, found.kind.name, None if found.default is found.empty else repr(found.default)]
        for name, found in inspect.signature(function).parameters.items()
    ]


def members(kind):
    """A class's public attributes, with the parameters of those that are methods."""
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    found = dict.fromkeys(field.name for field in fields)
    for name in dir(kind):
        if not name.startswith("_") or name in ("__getitem__", "__bool__", "__dlpack__"):
            member = getattr(kind, name)
            is_method = inspect.isfunction(member) or inspect.ismethod(member)
            found[name] = parameters(member) if is_method else None
    return found


def names(module_name):
    module, found = import_module(module_name), {}
    for name in module.__all__:
        value = getattr(module, name)
        if name not in ("DeviceArray", "KernelLabError"):  # Users never construct these.
            found[name] = parameters(value)
        if inspect.isclass(value) and not issubclass(value, Exception):
            found |= {f"{name}.{key}": member for key, member in members(value).items()}
    return found


def attributes(value):
    """The members of every class of ours that can be reached from a result."""
    found = {}
    if isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            found |= attributes(item)
    elif dataclasses.is_dataclass(value):
        kind = type(value)
        found = {f"{kind.__name__}.{key}": member for key, member in members(kind).items()}
        found |= attributes([getattr(value, field.name) for field in dataclasses.fields(value)])
    return found


def flags():
    """Whether each option takes a value or several, and its default."""
    return {
        f"{name} {flag}": [bool(option.is_flag), option.multiple, option.default]
        for name, command in typer.main.get_command(app).commands.items()
        for option in command.params
        for flag in option.opts
        if flag.startswith("-")
    } | {name: [] for name in typer.main.get_command(app).commands}
