from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from harstream_models import teaching
from harstream_models.classifier import Classifier
from harstream_models.drift import DriftMonitor
from harstream_models.training.dataset import Lesson, Take
from harstream_models.windows import cut
from models.movements import KNOWN, base, invented, quick, share, signal
from models.rooms import Room, swing

ROOM = Room()
CHANGED = replace(ROOM, echo_turns=0.145)
PATHS = {"slow": swing(0.03, 0.8), "steady": swing(0.03, 1.1), "quick": swing(0.03, 1.5)}
PATHS |= {"wider": swing(0.036, 1.1)}  # So like `steady` that a changed room mixes them up.


def alarms(model, signals, windows=240):
    """Whether the alarm stands after each of the signals, which are repeated to so many windows."""
    recipe, arrays, monitor, raised = model.metadata.recipe, model.arrays, DriftMonitor(), []
    classifier = Classifier(model.metadata, model.graph, arrays["head"], arrays.get("room"))
    for values in signals:
        verdicts = classifier.classify(batch := cut(values, recipe))
        changes = classifier.room.changes(batch) if classifier.room else [None] * len(batch)
        rows = list(zip(verdicts.probabilities.tolist(), verdicts.novelty, verdicts.moving, changes, strict=True))
        for number in range(windows):
            monitor.observe(recipe, *rows[number % len(rows)])
        raised.append(monitor.alarm)
    return raised


def signals(room, take):
    return [room.signal(path, 25, take + number) for number, path in enumerate(PATHS.values())]


def lesson(room, take, labels=PATHS):
    takes = [Take(name, values, at) for at, (name, values) in enumerate(zip(PATHS, signals(room, take), strict=True))]
    return Lesson(room.channels, [one for one in takes if one.label in labels])


@cache
def radio():
    return teaching.train(lesson(ROOM, 0), quick("csi"), method="closed-form").model


@pytest.mark.parametrize("values", [signal("waving"), signal("stirring"), invented(1), invented(2)], ids=range(4))
def test_an_untaught_activity_raises_no_alarm_however_long(values):
    assert alarms(base(), [values], 5000) == [False]


def test_a_moved_sensor_raises_the_alarm_and_putting_it_back_settles_it():
    usual = [signal(label, seed=4) for label in KNOWN]
    moved = [values[:, [2, 0, 1, 5, 3, 4]] * np.float32([1, 1, 1, 5, 5, 5]) for values in usual]
    assert alarms(base(), usual + moved + moved + usual)[2::3] == [False, True, True, False]


def test_a_changed_room_is_told_by_its_profile():
    assert not any(alarms(radio(), signals(ROOM, 10) * 2))
    assert alarms(radio(), signals(CHANGED, 10) * 2)[-1]


def test_a_change_that_distinct_labels_survive_raises_no_alarm():
    distinct, later = teaching.forget(radio(), "wider"), signals(CHANGED, 10)[:3]
    for label, values in zip(PATHS, later, strict=False):
        assert share(distinct, values, label, known=False) > 0.9
    assert not any(alarms(distinct, later * 2))


def test_an_untaught_activity_raises_no_alarm_in_a_room_either():
    assert alarms(radio(), [ROOM.signal(swing(0.3, 0.15), 25, take=1)], 5000) == [False]


def test_adapting_moves_the_room_and_learning_adds_to_it():
    adapted = teaching.adapt(radio(), lesson(CHANGED, 20)).model
    learned = teaching.learn(radio(), lesson(CHANGED, 20), method="closed-form").model
    assert [alarms(adapted, signals(room, 10) * 2)[-1] for room in (ROOM, CHANGED)] == [True, False]
    assert [alarms(learned, signals(room, 10) * 2)[-1] for room in (ROOM, CHANGED)] == [False, False]


def test_a_model_without_profiles_gains_them_once_most_labels_were_shown():
    def room(model):
        return Classifier(model.metadata, model.graph, model.arrays["head"], model.arrays.get("room")).room

    stored = replace(radio(), arrays={name: part for name, part in radio().arrays.items() if name != "room"})
    assert not any(alarms(stored, signals(ROOM, 10) * 2))
    assert room(teaching.adapt(stored, lesson(ROOM, 20, ["slow"])).model) is None
    assert room(teaching.adapt(stored, lesson(ROOM, 20, ["slow", "quick", "steady"])).model)


def test_a_forgotten_label_leaves_no_profile():
    profiles = radio().arrays["room"]["profile"]
    assert np.array_equal(teaching.forget(radio(), "slow").arrays["room"]["profile"], profiles[len(profiles) // 4 :])
