"""Every window is answered by exactly one version, however swaps and windows interleave."""

import asyncio
import sys
import threading
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from harstream.config.tables import StreamConfig
from harstream.pipeline.inference import Batcher
from harstream.protocol.messages import Activity
from harstream.streams.slot import Slot
from harstream.streams.stream import Stream
from harstream_adapters import Samples
from harstream_models.classifier import Verdicts
from harstream_models.model import ModelMetadata
from harstream_models.recipe import load_recipe

RECIPE = load_recipe("table", window_s=8, hop_s=2)


class Bench:
    """Two streams on one slot. Version n has labels of its own, and signs each answer with n and the window's end."""

    def __init__(self):
        self._folder = TemporaryDirectory()
        self.slot = Slot(Path(self._folder.name), None, RECIPE)
        self.slot.close()
        self.heard, self.rows, self._numbers = [], [0, 0], count(1)
        self.swap()
        self.batcher = Batcher()
        config = StreamConfig(source="udp:127.0.0.1:1")
        self.streams = [Stream(name, config, self.slot, self.batcher, self.heard.append) for name in "ab"]

    def swap(self):
        number = next(self._numbers)

        def classify(windows):
            yes = np.ones(len(windows), bool)
            return Verdicts(np.column_stack([number * yes, windows[:, -1, 0]]), yes, 2.0 * yes, 0.0 * yes)

        metadata = ModelMetadata(
            recipe=RECIPE, channels=("row",), labels=(f"by {number}", f"end {number}"), method="supervised"
        )
        self.slot.swap(number, metadata, SimpleNamespace(bearings=None, room=None, classify=classify))

    def feed(self, stream, rows):
        time = self.rows[stream] + np.arange(rows, dtype=float)
        self.rows[stream] += rows
        self.streams[stream].push(Samples(("row",), time[:, None].astype(np.float32), time))

    def check(self):
        self.batcher.flush()
        for name, rows in zip("ab", self.rows, strict=True):
            messages = [one for one in self.heard if isinstance(one, Activity) and one.stream == name]
            versions = [message.model_version for message in messages]
            assert versions == sorted(versions)
            for message, version, end in zip(messages, versions, range(7, rows, 2), strict=True):
                assert message.probabilities == {f"by {version}": version, f"end {version}": end}
                assert message.label in (*message.probabilities, "unknown")
        return versions


@given(st.lists(st.sampled_from(["swap", "flush"]) | st.tuples(st.integers(0, 1), st.integers(1, 20)), max_size=60))
def test_in_any_order(steps):
    async def play():
        bench = Bench()
        for step in steps:
            bench.swap() if step == "swap" else bench.batcher.flush() if step == "flush" else bench.feed(*step)
        bench.check()

    asyncio.run(play())


def test_with_swaps_from_another_thread():
    async def play():
        bench, done = Bench(), threading.Event()
        swapper = threading.Thread(target=lambda: [bench.swap() for _ in iter(done.is_set, True)])
        swapper.start()
        while bench.rows[1] < 3000 or bench.slot.current.number < 50:
            bench.feed(0, 3)
            bench.feed(1, 5)
        done.set()
        swapper.join()
        assert len(set(bench.check())) > 1

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        asyncio.run(play())
    finally:
        sys.setswitchinterval(interval)
