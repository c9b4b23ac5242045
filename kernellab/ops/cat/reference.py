"""`cat` in NumPy."""

import numpy as np

from kernellab.backends.layout import HostArray
from kernellab.ops.cat.rules import cast_route


def reference(dim: int, out: HostArray, *inputs: HostArray) -> None:
    with np.errstate(over="ignore", invalid="ignore"):
        parts = [
            array.astype(cast_route(array.dtype, out.dtype)).astype(out.dtype)
            for array in inputs
            if array.size
        ]
    np.concatenate(parts, dim, out=out)
