import os
import time
from pathlib import Path

import numpy as np
import pytest

from adapters.transports.rows import HEADER, rows
from harstream_adapters import SensorError, SourceSettings, check_source
from harstream_adapters.transports import stdin


@pytest.fixture
def recording(tmp_path):
    (path := tmp_path / "take.csv").write_bytes(HEADER + rows(0, 200).strip())
    return path


def test_a_pipe_is_read_to_its_last_unfinished_line(listen, monkeypatch):
    reading, writing = os.pipe()
    monkeypatch.setattr(stdin, "_STDIN", reading)
    listener = listen("-")
    os.write(writing, HEADER + rows(0, 5).strip())
    listener.until_number(3)
    os.close(writing)
    listener.to_the_end()
    assert os.get_blocking(reading)  # The shell shares this flag.
    os.close(reading)
    assert (listener.numbers, listener.source.problem) == ([0, 1, 2, 3, 4], "standard input has ended")


def test_a_redirected_file_is_read(listen, monkeypatch, recording):
    with recording.open("rb") as file:
        monkeypatch.setattr(stdin, "_STDIN", file.fileno())
        (listener := listen("-")).to_the_end()
    assert listener.numbers == list(range(200))
    assert not listener.source.live


def test_a_replay_gives_no_sample_before_its_time(listen, recording):
    began = time.time()
    (listener := listen(recording, speed=10)).to_the_end()
    assert listener.numbers == list(range(200))
    assert all(run.arrival - began >= run.time[-1] / 10 - 1e-3 for run in listener.runs)
    assert listener.source.problem == "the recording has ended"


def test_a_loop_marks_each_new_start_and_its_counts_keep_rising(listen, recording):
    listener = listen(recording, speed=1e5, loop=True)
    listener.until(lambda: len(listener.numbers) >= 600)
    assert listener.numbers[:600] == list(range(200)) * 3
    assert listener.restarts[:2] == [0, 0]
    assert listener.source.stats.packets >= 600


def test_a_recording_with_no_clock_needs_a_rate(listen, recording):
    recording.write_text("ax,ay,az\n" + "1,2,3\n" * 10)
    with pytest.raises(SensorError, match="set `rate`"):
        listen(recording).to_the_end()
    (listener := listen(recording, rate=50, speed=100)).to_the_end()
    assert np.concatenate([run.time for run in listener.runs]) == pytest.approx(np.arange(10) / 50)


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"source": "udp:5005"}, "udp:HOST:PORT"),
        ({"source": "tcp:localhost:99999"}, "port from 1 to 65535"),
        ({"source": "upd:0.0.0.0:5005"}, "does not exist; it should be serial:"),
        ({"source": "/dev/null"}, "use serial:/dev/null"),
        ({"source": "tail:"}, "names no path"),
        ({"source": "-", "baud": 9600}, "`baud` has no effect"),
        ({"source": "udp:127.0.0.1:5005", "allow": ("my phone",)}, "`allow` takes addresses"),
        ({"source": "udp:127.0.0.1:5005", "sender": "board"}, "`sender` is 'board'"),
    ],
)
def test_a_source_that_cannot_work_is_refused_with_the_fix(settings, advice):
    with pytest.raises(SensorError, match=advice):
        check_source(SourceSettings(**settings), Path())
