"""What every format promises, checked on simulated streams."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapters.simulated_streams import COUNT, STREAMS, cut, decode
from harstream_adapters import formats
from harstream_adapters.reader import Reader
from harstream_adapters.settings import SourceSettings

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pcapng")
every_stream = pytest.mark.parametrize("stream", STREAMS.values(), ids=STREAMS)
chunk_sizes = st.lists(st.integers(1, 3000), min_size=1, max_size=6).filter(lambda sizes: sum(sizes) > 20 * len(sizes))
MIDDLE = COUNT // 2


def new_decoder(stream):
    return formats.new_decoder(stream.format, SourceSettings())


def with_middle(stream, middle):
    """The stream, with other bytes in place of its middle record."""
    return stream.header + b"".join([*stream.records[:MIDDLE], middle, *stream.records[MIDDLE + 1 :]])


def noise(size, seed=0):
    return np.random.default_rng(seed).bytes(size)


def test_every_format_in_the_table_has_a_stream():
    assert {stream.format for stream in STREAMS.values()} == set(formats.FORMATS)


@every_stream
def test_a_clean_stream_is_detected_and_gives_every_sample_on_one_set_of_channels(stream):
    reader = Reader(stream.settings)
    rows = decode(reader, [stream.content])
    assert reader.format == stream.format
    assert len(rows) == reader.stats.packets == COUNT
    assert len({channels for channels, *_ in rows}) == 1
    assert not any(restart for *_, restart in rows)
    assert not +reader.stats.dropped


@every_stream
def test_one_byte_at_a_time_gives_the_same_samples(stream):
    content = stream.header + b"".join(stream.records[:6])
    whole, bytewise = (decode(Reader(stream.settings), chunks) for chunks in ([content], cut(content, [1])))
    assert len(whole) == 6
    assert bytewise == whole


@every_stream
def test_a_record_in_each_datagram_gives_the_same_values(stream):
    decoder = new_decoder(stream)
    datagrams = [stream.header + stream.records[0], *stream.records[1:]]
    runs = [run for datagram in datagrams for run in decoder.feed(datagram, boundary=True)] + decoder.finish()
    expected = [values for _, values, *_ in decode(new_decoder(stream), [stream.content])]
    assert np.concatenate([run.values for run in runs]).tolist() == expected


@every_stream
@settings(max_examples=15)
@given(sizes=chunk_sizes)
def test_any_chunking_gives_the_same_samples(stream, sizes):
    assert decode(Reader(stream.settings), cut(stream.content, sizes)) == decode(
        Reader(stream.settings), [stream.content]
    )


@every_stream
@settings(max_examples=20)
@given(sizes=chunk_sizes, at=st.floats(0, 1), lost=st.integers(0, 2000), junk=st.binary(max_size=40))
def test_chunking_changes_nothing_in_a_damaged_stream_either(stream, sizes, at, lost, junk):
    start = int(at * len(stream.content))
    content = stream.content[:start] + junk + stream.content[start + lost :]
    whole, chunked = new_decoder(stream), new_decoder(stream)
    assert decode(chunked, cut(content, sizes)) == decode(whole, [content])
    assert (chunked.stats.packets, +chunked.stats.dropped) == (whole.stats.packets, +whole.stats.dropped)


@every_stream
@pytest.mark.parametrize("size", [7, 300, 70_000])
def test_decoding_resumes_after_garbage_and_counts_it(stream, size):
    garbage = b"\xfe" + noise(size, seed=size) + (b"\n" if formats.is_textual(stream.format) else b"")
    decoder = new_decoder(stream)
    rows = decode(decoder, cut(with_middle(stream, garbage + stream.records[MIDDLE]), [4096]))
    assert rows == decode(new_decoder(stream), [stream.content])
    assert decoder.stats.dropped["damaged"] >= 1


@every_stream
def test_a_cut_record_is_counted_and_costs_at_most_the_next_one_too(stream):
    record = stream.records[MIDDLE]
    decoder = new_decoder(stream)
    rows = decode(decoder, [with_middle(stream, record[: len(record) * 2 // 3])])
    assert COUNT - 2 <= len(rows) < COUNT
    assert rows[-5:] == decode(new_decoder(stream), [stream.content])[-5:]
    assert decoder.stats.dropped.total() >= 1


@every_stream
def test_a_cut_end_loses_only_the_last_record(stream):
    rows = decode(new_decoder(stream), [stream.content[: -len(stream.records[-1]) * 2 // 3]])
    assert rows == decode(new_decoder(stream), [stream.content])[:-1]


@pytest.mark.parametrize(
    "stream", {stream.format: stream for stream in STREAMS.values()}.values(), ids=lambda s: s.format
)
@pytest.mark.parametrize("kind", ["noise", "no line end", "openings"])
def test_memory_stays_bounded_on_endless_garbage(stream, kind):
    size, opening = 2**12, stream.records[1][: len(stream.records[1]) // 3]
    garbage = {"noise": noise(size), "no line end": b"1" * size, "openings": (opening + b"7" * 300) * 100}[kind][:size]
    decoder, held = new_decoder(stream), []
    decoder.feed(stream.content)
    tracemalloc.start()
    try:
        decoder.feed(b"1" * 5 * 2**20)  # Past every format's limit on a line.
        for _ in range(2):
            for _ in range(16):
                decoder.feed(garbage)
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[1] - held[0] < 4 * size  # A quarter of what was fed in between.
