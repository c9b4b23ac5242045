"""What an H100 gave for each form, in h100/. To record families again, on an H100:

    python tests/oracle/recordings.py [FAMILY...]

Most forms keep only a checksum of their results. Approximations keep the results themselves.
"""

import sys
import zlib
from importlib import import_module
from pathlib import Path

import numpy as np
from copies import Copy
from forms import run
from operands import BLOCK

import kernellab as kl

FOLDER = Path(__file__).parent / "h100"
FAMILIES = sorted(path.stem for path in (FOLDER.parent / "families").glob("*.py"))
APPROXIMATIONS = FOLDER / "approximations.npz"


def results(name, backend):
    def launch(ptx, *arguments, **geometry):
        kernel = kl.Kernel.from_source(ptx, "forms", filename=f"{name}.ptx")
        kernel.launch(*arguments, block=BLOCK, backend=backend, **geometry)

    family = import_module(f"families.{name}")
    if isinstance(family.FORMS[0], Copy):
        return {form.name: form.run(launch) for form in family.FORMS}
    return run(family.FORMS, launch, getattr(family, "THREADS", 1024))


def checksums(results):
    return {form: f"{zlib.crc32(bits.tobytes()):08x}" for form, bits in results.items()}


def recorded_checksums(name):
    lines = (FOLDER / f"{name}.txt").read_text().splitlines()
    return {form: checksum for checksum, form in (line.split(" ", 1) for line in lines)}


def record(name):
    found = results(name, "cuda")
    if name == APPROXIMATIONS.stem:
        np.savez_compressed(APPROXIMATIONS, **found)
    else:
        lines = (f"{checksum} {form}\n" for form, checksum in checksums(found).items())
        (FOLDER / f"{name}.txt").write_text("".join(lines))


if __name__ == "__main__":
    for name in sys.argv[1:] or FAMILIES:
        record(name)
