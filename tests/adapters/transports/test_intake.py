"""A stated rate is checked against simulated arrivals."""

import time

import numpy as np
import pytest

from harstream_adapters import Reader, SourceSettings
from harstream_adapters.transports.intake import Intake

AXES = ("acc_x (g)", "acc_y (g)", "acc_z (g)")
STEADY = np.arange(1500) / 50
ARRIVALS = {
    "steady": STEADY,
    "jittery": np.sort(STEADY + np.random.default_rng(0).exponential(0.03, len(STEADY))),
    "in batches": np.ceil(STEADY / 2) * 2 + STEADY / 1000,
    "stalling and catching up": np.where(STEADY % 6 > 4, np.ceil(STEADY / 6) * 6, STEADY),
    "stalling and losing": STEADY[STEADY % 6 < 4],
}


@pytest.fixture
def problems(monkeypatch):
    def after_each(arrivals, rate, clocked=False):
        settings = SourceSettings(columns=("time (s)", *AXES) if clocked else AXES, rate=rate)
        intake, now, found = Intake(settings, lambda _: None, Reader), 0, []
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: now)
            for number, now in enumerate((1e9 + arrivals).tolist()):
                intake.receive(b"%.2f,0,0,1" % (number / 100) if clocked else b"0,0,1", now, True)
                found.append(intake.problems())
            now += 60
            assert intake.problems() is None
        return found

    return after_each


@pytest.mark.parametrize("name", ARRIVALS)
@pytest.mark.parametrize("rate", [45, 50, 52])
def test_a_right_rate_is_never_doubted(problems, name, rate):
    assert not any(problems(ARRIVALS[name], rate))


@pytest.mark.parametrize("name", ARRIVALS)
@pytest.mark.parametrize("rate", [25, 100])
def test_a_wrong_rate_is_one_steady_complaint_with_the_true_rate(problems, name, rate):
    [complaint] = set(problems(ARRIVALS[name], rate)[-500:])
    assert f"stated as {rate} Hz" in complaint
    assert float(complaint.split("`rate = ")[1].split("`")[0]) == pytest.approx(50, rel=0.05)


def test_three_seconds_are_enough_and_the_complaint_ends_with_its_cause(problems):
    found = problems(np.r_[STEADY[:500], 10 + STEADY / 2], 100)
    assert found[140]
    assert found[-1] is None


def test_data_with_its_own_clock_may_come_at_any_pace(problems):
    assert not any(problems(STEADY / 10, 100, clocked=True))
