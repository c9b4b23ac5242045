"""Launching on the GPU with NumPy arrays among the arguments."""

from collections.abc import Sequence
from typing import Any

from kernellab.backends.base import Stream
from kernellab.backends.cuda.array import DeviceArray, join_streams, release_streams
from kernellab.backends.cuda.backend import CudaBackend
from kernellab.backends.launch import Launch
from kernellab.backends.layout import HostArray, host_bounds


def launch_with_transfers(
    backend: CudaBackend, launch: Launch, arrays: Sequence[Any], stream: Stream | None
) -> None:
    """Copy host arrays to the device, launch, and copy back those that the kernel may write."""
    hosts = [
        array
        for position, array in enumerate(arrays)
        if type(array) is not DeviceArray and position not in launch.by_value
    ]
    if not hosts:
        on_device = [a for a in arrays if type(a) is DeviceArray] if launch.by_value else arrays
        stream, others = join_streams(on_device, stream)
        launch(stream, *arrays)
        release_streams(backend, stream, others)
        return
    copies: dict[int, DeviceArray] = {}
    for group in overlapping_groups(hosts):
        copies.update(zip(map(id, group), backend.upload_together(group), strict=True))
    replaced = [copies.get(id(array), array) for array in arrays]
    launch_with_transfers(backend, launch, replaced, stream)
    for array, writes in launch.uses(arrays):
        if writes and id(array) in copies and array.flags.writeable:
            array[...] = copies[id(array)].get()


def overlapping_groups(arrays: Sequence[HostArray]) -> list[list[HostArray]]:
    """Arrays whose spans of memory overlap, directly or through another, share a group."""
    groups: list[list[HostArray]] = []
    end = 0
    for array in sorted(arrays, key=host_bounds):
        low, high = host_bounds(array)
        if not groups or low >= end:
            groups.append([])
        groups[-1].append(array)
        end = max(end, high)
    return groups
