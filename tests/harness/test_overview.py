"""What `bench` prints when no lab is named, drawn here from the recorded runs."""

from dataclasses import replace

import pytest

from kernellab.harness.lab.loading import built_in_files
from kernellab.harness.lab.recorded import runs_of
from kernellab.harness.records import Outcome, Row, Status
from kernellab.report.overview import overview_report
from kernellab.report.terminal import as_text


@pytest.fixture(scope="module")
def recordings():
    return list(map(runs_of, built_in_files()))


def headlines(recordings, device):
    runs = [runs[device] for runs in recordings if device in runs]
    kept = (measured for run in runs for measured in run.measurements if measured.is_headline)
    return replace(runs[0], measurements=tuple(kept))


@pytest.mark.parametrize("device", ["cpu-2-threads", "h100"])
def test_every_lab_fits_in_120_lines(recordings, device):
    run = headlines(recordings, device)
    text = as_text(overview_report(run, [headlines(recordings, "h100")]))
    assert len(text.splitlines()) <= 120
    assert all(f"\n{measured.lab}: " in text for measured in run.measurements)
    assert ("a recorded run, and not this machine's" in text) == (device != "h100")
    assert text.count("Launch configs of") == 1
    assert "kernellab new" in text


def test_a_failure_is_shown_in_full(recordings):
    run = headlines(recordings, "h100")
    broken = Row("broken", Outcome(Status.WRONG, "the last row was wrong"))
    run = replace(run, measurements=(replace(run.measurements[0], rows=(broken,)),))
    text = as_text(overview_report(run, []))
    assert "the last row was wrong" in text
    assert text.endswith("FAILED: 1 row.")
