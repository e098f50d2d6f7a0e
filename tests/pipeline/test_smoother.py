"""A letter is a window: (w)alking, (r)unning, (s)itting, s(t)anding, ~ nearly walking, ? a bit odd, ! strange."""

import msgspec
import pytest

from harstream.pipeline.events import Smoother
from harstream_models.recipe import load_recipe
from harstream_models.settings import Smoothing

RECIPE = msgspec.structs.replace(load_recipe("imu", hop_s=0.5), smoothing=Smoothing(sureness=0.7, hold_s=1, linger_s=3))


def smoothed(windows, share=0.99):
    smoother, labels = Smoother(RECIPE), ""
    for shown in windows:
        top = shown if shown in "wrst" else "w"
        probabilities = {label: share if label == top else (1 - share) / 3 for label in "wrst"}
        labels += smoother.update(
            probabilities, top, {"~": 1.5, "?": 2, "!": 50}.get(shown, 0.2), shown not in "st"
        ).replace("unknown", "?")
    return labels


@pytest.mark.parametrize(
    ("behaviour", "windows", "labels"),
    [
        ("a label needs its evidence", "wwwwrrrr", "??wwwwrr"),
        ("a blip changes nothing", "wwwrrw??ww", "??wwwwwwww"),
        ("a movement ends promptly", "www????", "??www??"),
        ("a few odd steps do not end a walk", "www~~~~~w", "??wwwwwww"),
        ("but a similar movement does", "www~~~~~~~~", "??wwwwwww??"),
        ("a posture outlasts a fidget", "sss??????s", "??ssssssss"),
        ("but not a long one", "sss???????", "??sssssss?"),
        ("nor a real movement", "sss!!!!", "??sss??"),
        ("a known movement ends it promptly", "ssswww", "??sssw"),
        ("postures do not flicker", "sssttttttss", "??sssssssss"),
        ("though they do change in the end", "sssttttttt", "??ssssssst"),
        ("and promptly after a movement", "sss?ttt", "??sssst"),
    ],
)
def test_smoothing(behaviour, windows, labels):
    assert smoothed(windows) == labels, behaviour


def test_an_unsure_model_starts_nothing():
    assert smoothed("w" * 50, share=0.65) == "?" * 50
