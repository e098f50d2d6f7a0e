"""Events that are taught at cues under CSI, in a simulated room."""

import numpy as np

from harstream import Recognizer
from harstream.datasets.recordings import Decoded, Recording
from harstream.jobs.cues import Pacer
from harstream.protocol.messages import Event
from harstream.protocol.requests import Attachment, Span
from harstream_adapters import Samples
from harstream_models.recipe import load_recipe
from models.rooms import EMPTY, Room, once


def test_cues_under_csi_teach_an_event():
    room, recipe, starts = Room(antennas=3), load_recipe("csi"), (8, 20, 32)
    values = room.signal(once(0.12, 2, 1, *starts), 40)
    samples, pacer = Samples(room.channels, values, np.arange(len(values)) / recipe.rate_hz), Pacer(recipe, (), 3)
    pacer.push(samples)
    assert (pacer.done, pacer.gave_up) == (True, None)
    assert all(start - 2 <= one.start < start < one.end - 2 for start, one in zip(starts, pacer.shown, strict=True))
    spans = tuple(Span(one.start, one.end, "push", event=True) for one in pacer.shown)
    recognizer = Recognizer("csi", room.channels, recipe.rate_hz)
    assert recognizer.teach("learn", [Recording(Attachment(spans=spans), Decoded([samples]))], method="closed-form")
    heard = recognizer.stream([room.signal(once(0.12, 2, 1, 5, 15), 23, take=1)])
    assert [one.label for one in heard if isinstance(one, Event)] == ["push", "push"]


def test_an_empty_room_is_no_demonstration():
    room, recipe = Room(antennas=3), load_recipe("csi")
    values, pacer = room.signal(EMPTY, 28), Pacer(recipe, (), 3)
    pacer.push(Samples(room.channels, values, np.arange(len(values)) / recipe.rate_hz))
    assert "no movement stood out" in pacer.gave_up
    assert not pacer.shown
