"""The emulator gives what an H100 gave: the same bits, or a stated bound for `.approx`."""

from functools import cache

import numpy as np
import pytest
from families.approximations import FORMS
from operands import split
from recordings import APPROXIMATIONS, FAMILIES, checksums, recorded_checksums, results

from kernellab.backends.dtypes import as_dtype


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != APPROXIMATIONS.stem])
def test_a_family_gives_the_bits_that_an_h100_gave(family):
    assert checksums(results(family, "emulator")) == recorded_checksums(family)


def bound(form):
    """In units in the last place, and as an absolute error. docs/emulator.md states the same."""
    function, *_, kind = form.name.split(".")
    if kind == "f64":
        return 2**32 if ".ftz" in form.name else 2, 0
    if kind != "f32":
        return 1, 0
    absolute = dict(sin=2**-21, cos=2**-21, lg2=2**-22).get(function, 0)
    return 128 if function == "tanh" else 2, absolute


@cache
def approximations():
    return results(APPROXIMATIONS.stem, "emulator")


@pytest.mark.parametrize("form", FORMS, ids=lambda form: form.name)
def test_an_approximation_is_near_what_an_h100_gave(form):
    element = split(form.outputs[0])[0]
    dtype, (ulps, absolute) = as_dtype(element), bound(form)
    with np.load(APPROXIMATIONS) as recorded:
        both = np.stack([approximations()[form.name], recorded[form.name]])
    bits = both.view(f"u{dtype.itemsize}")
    with np.errstate(invalid="ignore"):
        ours, theirs = both.view(dtype).astype(np.float64)
        is_near = (bits.max(0) - bits.min(0) <= ulps) | (abs(ours - theirs) < absolute)
    assert np.array_equal(np.isfinite(ours), np.isfinite(theirs))
    assert is_near.all()
