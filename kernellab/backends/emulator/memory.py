"""The memory that a launch may touch. interpreter/addresses.h says what an address's bits mean."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kernellab.backends.emulator.records import Space
from kernellab.backends.layout import HostArray, host_address, host_layout

TAG_SHIFT = 48
HOST_BITS = (1 << TAG_SHIFT) - 1
SHARED_WINDOW = 1 << 60
LOCAL_WINDOW = 1 << 63
SHARED_RANK_BITS = 0xFF << 24
_TAGS = 255


class Region(NamedTuple):
    name: str
    start: int
    size: int
    space: Space
    writeable: bool
    itemsize: int = 0
    """Of an array's elements; 0 where the type is not known."""
    origin: int = 0
    """How far past `start` the kernel's pointer is, which negative strides make more than 0."""


def array_region(name: str, array: HostArray, writeable: bool) -> Region:
    low, high = (array.itemsize * offset for offset in host_layout(array).extent)
    start = host_address(array) + low
    return Region(name, start, high - low, Space.GLOBAL, writeable, array.itemsize, -low)


def merge(regions: Sequence[Region]) -> list[Region]:
    """In address order. Those that overlap become one, so that races between them show."""
    spans: list[Region] = []
    for region in sorted(regions, key=lambda region: (region.start, -region.size)):
        if spans and region.start < spans[-1].start + spans[-1].size:
            last = spans.pop()
            size = max(last.size, region.start + region.size - last.start)
            region = last._replace(size=size, writeable=last.writeable or region.writeable)
        spans.append(region)
    return spans


def tag_pointers(packed: bytes, arrays: Sequence[Region]) -> tuple[bytes, list[Region]]:
    """Marks each array's pointer among the parameters, in bits that no address uses.

    NumPy puts small arrays side by side, where an index one row too far would read the next
    argument. With its tag, it reads nothing. If any array is reached in some other way, such as
    by an offset from another, none is tagged.
    """
    words = np.frombuffer(packed, np.uint64, len(packed) // 8).tolist()
    if not {array.start + array.origin for array in arrays} <= set(words):
        return packed, list(arrays)
    spans, tags = merge(arrays), {}
    for array in arrays:
        start = max(span.start for span in spans if span.start <= array.start)
        # It depends on the array alone, so a pointer that one launch stores holds in the next.
        tags[array.start + array.origin] = (
            (start * 0x9E3779B97F4A7C15 >> 32) % _TAGS + 1
        ) << TAG_SHIFT
    marked = np.array([word + tags.get(word, 0) for word in words], np.uint64).tobytes()
    tagged = [a._replace(start=a.start + tags[a.start + a.origin]) for a in arrays]
    return marked + packed[len(marked) :], tagged
