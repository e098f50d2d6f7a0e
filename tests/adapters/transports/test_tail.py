import os

import numpy as np
import pytest

from adapters.simulated_streams import STREAMS
from adapters.transports.rows import COLUMNS, HEADER, rows
from harstream_adapters import SensorError, read_samples


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


@pytest.mark.parametrize("old", [3, 20_000])
def test_old_rows_are_skipped_but_their_header_and_an_unfinished_row_are_kept(listen, log, old):
    log.write_bytes(HEADER + rows(0, old) + rows(old)[:7])
    listener = listen(f"tail:{log}")
    append(log, rows(old)[7:] + rows(old + 1))
    listener.until_number(old + 1)
    assert listener.numbers == [old, old + 1]
    assert (listener.source.stats.packets, listener.source.stats.damaged) == (2, 0)


@pytest.mark.parametrize("name", ["intel5300", "atheros-big", "nexmon-pcap", "nexmon-pcapng", "feitcsi"])
def test_a_dump_that_grows_in_blocks_gives_the_samples_of_the_whole_file(listen, log, name):
    content, listener = STREAMS[name].content, listen(f"tail:{log}")
    listener.until_problem("waiting for")
    for start in range(0, len(content), 16_384):
        append(log, content[start : start + 16_384])
        listener.idle(0.025)
    expected = np.concatenate([run.values for run in read_samples(content)])
    listener.until(lambda: len(listener.numbers) == len(expected))
    assert np.array_equal(np.concatenate([run.values for run in listener.runs]), expected)


@pytest.mark.parametrize("name", ["intel5300", "atheros-big", "nexmon-pcap", "nexmon-pcapng", "esp32-c6"])
def test_a_long_dump_is_joined_at_its_end(listen, log, name):
    stream = STREAMS[name]
    log.write_bytes(stream.header + b"".join(stream.records[:30]) * 40)
    listener = listen(f"tail:{log}")
    append(log, b"".join(stream.records[30:]))
    listener.until(lambda: len(listener.numbers) >= 30)
    assert np.concatenate([run.time for run in listener.runs]) == pytest.approx(np.arange(30, 60) / 100)


@pytest.mark.parametrize("count", [2, 40])
def test_a_truncated_file_is_read_from_its_start_even_if_it_has_outgrown_the_old_one(listen, log, count):
    log.touch()
    listener = listen(f"tail:{log}")
    append(log, HEADER + rows(100, 105))
    listener.until_number(104)
    log.write_bytes(HEADER + rows(0, count))
    listener.until_number(count - 1)
    assert (listener.numbers, listener.restarts) == ([*range(100, 105), *range(count)], [0])


def test_a_rotated_file_is_read_to_its_end_and_then_the_new_one(listen, log):
    log.write_bytes(HEADER)
    listener = listen(f"tail:{log}")
    append(log.rename(log.with_suffix(".1")), rows(0, 3))
    log.write_bytes(HEADER + rows(3, 6))
    listener.until_number(5)
    assert listener.numbers == list(range(6))


def test_the_header_still_holds_when_a_writer_carries_on_after_rotation(listen, log):
    log.write_bytes(HEADER)
    listener = listen(f"tail:{log}")
    append(log, rows(0, 3))
    listener.until_number(2)
    log.write_bytes(rows(3, 30))
    listener.until_number(29)
    assert listener.numbers == list(range(30))
    assert {run.channels for run in listener.runs} == {COLUMNS[1:]}


def test_a_pipe_is_refused_with_the_source_to_use(listen, log):
    os.mkfifo(log)
    with pytest.raises(SensorError, match='use the source "-"'):
        listen(f"tail:{log}").to_the_end()
