import asyncio

import pytest

from history.rig import Box, Clock


@pytest.fixture
def make_box(tmp_path, monkeypatch):
    with asyncio.Runner() as runner:
        clock = Clock(monkeypatch)
        yield lambda folder=tmp_path, **more: Box(folder, clock, runner.run, **more)


@pytest.fixture
def box(make_box):
    return make_box()
