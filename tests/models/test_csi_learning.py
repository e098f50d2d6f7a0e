from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from harstream_models import teaching
from harstream_models.features.csi_traits import EDGES
from harstream_models.training.dataset import Lesson, Take, choose
from harstream_models.windows import cut
from models.movements import classifier, quick, share
from models.rooms import ACTIVITIES, EMPTY, GESTURES, RATE_HZ, Room, once, swing

ROOM = Room(antennas=2)


def lesson(**signals):
    return Lesson(ROOM.channels, [Take(name, values, at) for at, (name, values) in enumerate(signals.items())])


@cache
def activities():
    return teaching.train(lesson(**{name: ROOM.signal(path, 40) for name, path in ACTIVITIES.items()}), quick("csi"))


@cache
def gestures():
    """Each is repeated in one recording, with pauses that are longer than a window."""
    starts = np.arange(4, 90, 14)
    signals = {name: ROOM.signal(once(*shape, *starts), 96) for name, shape in GESTURES.items()}
    return teaching.train(lesson(**signals), quick("csi-gesture"))


@pytest.mark.parametrize("name", ACTIVITIES)
def test_activities_and_an_empty_room_are_learned(name):
    assert activities().report.accepted
    assert share(activities().model, ROOM.signal(ACTIVITIES[name], 12, take=1), name) == 1


@pytest.mark.parametrize("packets_hz", [20, 1000])
@pytest.mark.parametrize("name", ["swaying", "waving"])
def test_an_activity_is_recognised_at_another_packet_rate(name, packets_hz):
    signal = replace(ROOM, packets_hz=packets_hz).signal(ACTIVITIES[name], 8, take=1)
    assert share(activities().model, signal, name, known=False) == 1


def test_an_untaught_activity_is_unknown_until_it_is_taught():
    pacing, version = swing(0.3, 0.15), activities().model
    assert share(version, ROOM.signal(pacing, 12, take=1), "unknown") == 1
    outcome = teaching.learn(version, lesson(pacing=ROOM.signal(pacing, 30)))
    assert outcome.report.accepted
    assert share(outcome.model, ROOM.signal(pacing, 12, take=1), "pacing") == 1
    assert share(outcome.model, ROOM.signal(EMPTY, 12, take=1), "empty") == 1


def test_leaving_the_room_is_left_out_of_a_lesson_of_empty():
    def first_start_s(path):
        return choose(lesson(empty=ROOM.signal(path, 40)), quick("csi")).start.min() / RATE_HZ

    assert first_start_s(EMPTY) < 0.5
    assert 3 < first_start_s(lambda time: 0.25 * np.maximum(4 - time, 0)) < 5


@pytest.mark.parametrize("start", [0.3, 2, 3.8])
@pytest.mark.parametrize("name", GESTURES)
def test_a_gesture_is_recognised_anywhere_in_the_window(name, start):
    signal = ROOM.signal(once(*GESTURES[name], start), 7, take=1)[: 6 * int(RATE_HZ)]
    assert gestures().report.accepted
    assert share(gestures().model, signal, name) == 1


def test_the_pauses_between_repetitions_are_not_learned():
    version = gestures().model
    assert share(version, ROOM.signal(EMPTY, 12, take=1), "unknown") == 1
    recording = cut(ROOM.signal(once(*GESTURES["shake"], 14), 30, take=1), version.metadata.recipe)
    assert classifier(version).judge([recording])[0][:2] == ("shake", True)


@pytest.mark.parametrize("noise", [0.015, 0.02, 0.03])
def test_an_empty_room_under_a_second_name_is_rejected_and_the_first_is_named(noise):
    again = lesson(nobody=replace(ROOM, noise=noise).signal(EMPTY, 30, take=2))
    assert teaching.learn(activities().model, again).report.reasons[0].startswith("'nobody' looks like 'empty'")


def test_adapting_every_label_in_an_empty_room_is_rejected():
    nobody = lesson(**{name: ROOM.signal(EMPTY, 10, take) for take, name in enumerate(ACTIVITIES, 3)})
    reasons = teaching.adapt(activities().model, nobody).report.reasons
    assert [reason.partition(",")[0] for reason in reasons] == [
        "nothing moved during 'swaying'",
        "nothing moved during 'waving'",
    ]


def test_frozen_csi_is_called_stuck_although_its_rssi_changes():
    frozen = ROOM.signal(ACTIVITIES["waving"], 30)
    frozen[:, :-1] = frozen[0, :-1]
    assert np.ptp(frozen[:, -1]) > 0
    report = teaching.learn(activities().model, lesson(frozen=frozen)).report
    assert not report.accepted and "do not change" in report.reasons[0]


def test_another_take_of_an_activity_is_refused_a_new_name_until_both_are_shown_in_one_lesson():
    near = ROOM.signal(swing(0.03, 1.525), 30, take=3)
    report = teaching.learn(activities().model, lesson(again=near), method="closed-form").report
    assert report.reasons[0].startswith("'again' looks like 'waving'; if they differ, show both in one lesson")
    both = lesson(again=near, waving=ROOM.signal(ACTIVITIES["waving"], 30, take=4))
    assert teaching.learn(activities().model, both, method="closed-form").report.accepted


def test_a_second_recording_narrows_what_is_known_but_a_gap_in_one_does_not():
    def novelty(*recordings):
        takes = [
            Take(name, ROOM.signal(path, 12, take), recording)
            for name, path in ACTIVITIES.items()
            for take, recording in enumerate(recordings)
        ]
        model = teaching.train(Lesson(ROOM.channels, takes), quick("csi"), method="closed-form").model
        return classifier(model).classify(cut(ROOM.signal(swing(0.3, 0.15), 6), quick("csi"))).novelty

    one, many = EDGES[False]
    assert novelty(0, 1) == pytest.approx(novelty(0, 0) * (one / many) ** 0.5, rel=0.01)
