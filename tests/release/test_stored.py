"""What 0.1.0 stored opens whole, and an unchanged lab keeps its digests and its winners."""

import contextlib
import dataclasses
import json
import pickle
import shutil
import sqlite3
import sys
from pathlib import Path

import pytest

import kernellab as kl
from kernellab.harness import records
from kernellab.harness.commands.tune.fingerprint import code_digest, rules_digest
from kernellab.harness.engine.machines import probe
from kernellab.harness.lab.loading import load
from kernellab.harness.records import (
    Measurement,
    Outcome,
    Retiming,
    Status,
    Trial,
    explain,
    storage,
    stored_format,
    tune,
)
from kernellab.harness.records.tune import Contest

HERE = Path(__file__).parent
FROZEN = HERE / "frozen"
DIGESTS = FROZEN / "digests-{}.{}.json".format(*sys.version_info)

pytestmark = pytest.mark.filterwarnings("error:.*does not know")
needs_same_python = pytest.mark.skipif(not DIGESTS.exists(), reason="a digest holds bytecode")


@pytest.fixture
def store(tmp_path):
    return shutil.copy(FROZEN / "tuning.sqlite", tmp_path)


@pytest.mark.parametrize("name", ["verify", "bench", "bench_gpu", "explain", "tune"])
def test_a_file_is_written_back_as_it_was_read(name, tmp_path):
    original, copy = FROZEN / f"{name}.json", tmp_path / "copy.json"
    storage.save(storage.read(original), copy)
    assert json.loads(copy.read_text()) == json.loads(original.read_text())


def test_values_reach_their_attributes():
    (measurement,) = storage.read(FROZEN / "bench.json").measurements
    stored = json.loads((FROZEN / "bench.json").read_text())["measurements"][0]
    assert measurement.copy.samples_us == tuple(stored["copy"]["samples_us"])
    assert [row.outcome.status for row in measurement.configs("with_numpy")] == ["ok", "wrong"]
    assert measurement.best_peer().name == "numpy"
    assert storage.read(FROZEN / "explain.json").explanations[0].total("sectors") == 1024


def test_pickled_results_open():
    for name, result in pickle.loads((FROZEN / "results.pickle").read_bytes()).items():
        stored = storage.read(FROZEN / f"{name}.json")
        assert stored_format.encode(result) == stored_format.encode(stored)
        assert "scale" in repr(result)


@pytest.mark.parametrize(
    ("table", "kind"), [("trials", Trial), ("finals", Retiming), ("contests", Contest)]
)
def test_every_record_of_a_store_opens_whole(store, table, kind):
    with contextlib.closing(sqlite3.connect(store)) as database:
        stored = [json.loads(text) for (text,) in database.execute(f"SELECT record FROM {table}")]
    assert stored
    opened = [stored_format.decode(kind, record, store) for record in stored]
    assert stored_format.encode(opened) == stored


@needs_same_python
def test_digests_of_a_users_lab():
    digests = {
        name: [code_digest(loaded.lab, variant), rules_digest(loaded.lab, variant)]
        for loaded in load(HERE / "scale")
        for name, variant in loaded.lab.variants.items()
    }
    assert digests == json.loads(DIGESTS.read_text())


@needs_same_python
def test_an_unchanged_lab_keeps_its_winners(store):
    # Only the device is made this machine's.
    device = dataclasses.replace(probe("cpu"), compiler="").summary()
    with contextlib.closing(sqlite3.connect(store)) as database, database:
        database.execute("UPDATE contests SET device = ?", [device])
    for n, winner in json.loads((FROZEN / "winners.json").read_text()).items():
        found = kl.tuned_config(
            HERE / "scale", backend="cpu", store=store, parameters={"n": int(n)}
        )
        assert found == winner


@pytest.mark.parametrize("name", stored_format.KEYS)
def test_every_field_of_a_record_has_a_declared_key(name):
    kind = (vars(records) | vars(explain) | vars(tune))[name]
    assert set(stored_format.fields_by_key(kind).values()) == set(dataclasses.fields(kind))


def test_an_unknown_key_is_reported(tmp_path):
    file = tmp_path / "later.json"
    file.write_text((FROZEN / "bench.json").read_text().replace('"timing"', '"stopwatch"'))
    with pytest.warns(UserWarning, match="later.json gives a Row the key 'stopwatch'"):
        storage.read(file)


@pytest.mark.parametrize(
    "record", [Measurement("lab", "all", {}, 0, (), ""), Outcome(Status.WRONG, error=float("inf"))]
)
def test_empty_and_infinite_values_survive(record):
    text = json.dumps(stored_format.encode(record), allow_nan=False)
    assert stored_format.decode(type(record), json.loads(text), "text") == record
