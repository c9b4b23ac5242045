"""Writes frozen/. It was run once, with the release 0.1.0 on PYTHONPATH."""

import dataclasses
import json
import pickle
import sys
from pathlib import Path

import interface
from kernellab.harness.loading import load
from kernellab.harness.tuning.fingerprint import code_digest, rules_digest

import kernellab as kl
from kernellab.harness import storage
from kernellab.harness.records import Status

assert kl.__version__ == "0.1.0"
HERE = Path(__file__).parent
FROZEN = HERE / "frozen"
quiet = dict(check=False, show=False)


def write(name, document):
    """A line for each entry."""
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in document.items())
    (FROZEN / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


labs = load(HERE / "scale")
lab, store = labs[0].lab, FROZEN / "tuning.sqlite"
store.unlink(missing_ok=True)
results = {
    "verify": kl.verify(lab, **quiet),
    "bench": kl.bench(lab, backend="cpu", workload=1, peers=True, threads=1, **quiet),
    "explain": kl.explain(lab, **quiet),
    "tune": kl.tune(lab, backend="cpu", threads=1, store=store, **quiet),
}
results["explain"] = dataclasses.replace(results["explain"], traces=())
for name, result in results.items():
    storage.save(result, FROZEN / f"{name}.json")
(FROZEN / "results.pickle").write_bytes(pickle.dumps(results))
on_gpu = storage.recorded("randperm")["h100"]
on_gpu = dataclasses.replace(on_gpu, measurements=on_gpu.measurements[:1])
storage.save(on_gpu, FROZEN / "bench_gpu.json")

for module in interface.MODULES:
    write(f"{module}.json", interface.names(module))
write("attributes.json", interface.attributes([*results.values(), on_gpu, *lab.variants.values()]))
write("flags.json", interface.flags())
write("statuses.json", {status.name: status.value for status in Status})
write(
    "digests-{}.{}.json".format(*sys.version_info),
    {
        name: [code_digest(loaded.lab, variant), rules_digest(loaded.lab, variant)]
        for loaded in labs
        for name, variant in loaded.lab.variants.items()
    },
)
kl.set_num_threads(1)
write(
    "winners.json",
    {
        str(n): kl.tuned_config(lab, backend="cpu", store=store, parameters={"n": n})
        for n in (4096, 65536)
    },
)
