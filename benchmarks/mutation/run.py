"""Plants one small bug at a time in correct kernels, and counts how many `verify --strict` finds.

    python benchmarks/mutation/run.py [--seed N] [--each N] [KERNEL ...]

It needs no GPU. equivalent.json says why each edit that it lists changes no result, at any size,
with the lab's launch. Those are left out, as are the edits that do not compile.
"""

import argparse
import json
import random
import re
import sys
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from subjects import SUBJECTS

import kernellab as kl

SWAPS = {
    "operator": {
        " + ": [" - "],
        " - ": [" + "],
        " * ": [" + "],
        " / ": [" * "],
        " % ": [" / "],
        " += ": [" = ", " -= "],
        " -= ": [" += "],
        " && ": [" || "],
        " || ": [" && "],
        " == ": [" != "],
        "fmaxf": ["fminf"],
    },
    "bound": {" < ": [" <= ", " + 1 < "], " > ": [" >= ", " - 1 > "], " >= ": [" > "]},
    "index": {
        "threadIdx.x": ["threadIdx.y", "blockIdx.x"],
        "threadIdx.y": ["threadIdx.x"],
        "blockIdx.x": ["blockIdx.y"],
        "blockIdx.y": ["blockIdx.x"],
        "blockDim.x": ["gridDim.x"],
        "gridDim.x": ["blockDim.x"],
        "]": [" + 1]", " - 1]"],
    },
    "barrier": {
        "__syncthreads();": [";", "__syncwarp();", "if (threadIdx.x % 64 < 8) __syncthreads();"],
        "__threadfence();": [";", "__threadfence_block();"],
    },
}
NUMBER = re.compile(r"(?<![\w.])(?:(\d+)(?![\w.])|(\d[\d.]*(?:e-?\d+)?)f)")
EQUIVALENT = json.loads(Path(__file__).with_name("equivalent.json").read_text())


class Mutant(NamedTuple):
    kind: str
    edit: str
    """The line's number, and what it has become."""
    source: str


def edits(code: str) -> Iterator[tuple[str, tuple[int, int], str]]:
    for kind, swaps in SWAPS.items():
        for old, news in swaps.items():
            for found in re.finditer(re.escape(old), code):
                yield from ((kind, found.span(), new) for new in news)
    for found in NUMBER.finditer(code):
        whole, real = found.groups()
        news = [int(whole) + 1, int(whole) - 1] if whole else [f"{2 * float(real) or 1.0}f"]
        yield from (("constant", found.span(), str(new)) for new in news)


def mutants(source: str) -> Iterator[Mutant]:
    lines = source.splitlines()
    for number, line in enumerate(lines):
        code = line.partition("//")[0]
        for kind, (start, end), new in edits(code):
            changed = code[:start] + new + code[end:]
            text = "\n".join([*lines[:number], changed, *lines[number + 1 :]])
            yield Mutant(kind, f"{number + 1}: {changed.strip()}", text)


def fates(name: str, seed: int, count: int) -> Iterator[tuple[Mutant, str]]:
    subject = SUBJECTS[name]
    every = list(mutants(subject.source))
    chosen = random.Random(seed).sample(every, min(count, len(every)))
    lab = kl.Lab(name, **subject.lab)
    for label, source in [("original", subject.source), *enumerate(m.source for m in chosen)]:
        kernel = kl.Kernel.from_source(source, subject.symbol)
        lab.variant(name=str(label))(partial(subject.launch, kernel))
    options = dict(backend="emulator", strict=True, seed=seed, timeout=3, check=False, show=False)
    found: dict[str, str] = {}
    for check in kl.verify(lab, **options).failures:
        if check.outcome.status.failed and found.get(check.variant) in (None, "hard input"):
            found[check.variant] = check.outcome.title
        elif check.outcome.status.passed:
            found.setdefault(check.variant, "hard input")
    if "original" in found:
        sys.exit(f"{name} fails as it is: {found['original']}")
    for number, mutant in enumerate(chosen):
        if any(mutant.edit in listed for listed in EQUIVALENT.get(name, {}).values()):
            yield mutant, "false alarm" if str(number) in found else "equivalent"
        else:
            yield mutant, found.get(str(number), "survived")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=list(SUBJECTS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--each", type=int, default=1000, help="the most mutants of one kernel")
    arguments = parser.parse_args()
    totals, kinds = Counter[str](), Counter[str]()
    for name in arguments.kernels:
        for mutant, fate in fates(name, arguments.seed, arguments.each):
            totals[fate] += 1
            kinds[mutant.kind] += 1
            if fate in ("survived", "false alarm", "timed out"):
                print(f"{fate}: {name}:{mutant.edit}", flush=True)
    bugs = totals.total() - totals["equivalent"] - totals["false alarm"] - totals["compile error"]
    caught = bugs - totals["survived"]
    print(f"Edits: {dict(kinds)}\nFates: {dict(totals.most_common())}")
    print(f"Caught {caught} of {bugs}: {caught / bugs:.1%}")
    sys.exit(caught < 0.95 * bugs)
