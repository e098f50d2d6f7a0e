"""Data folders as people keep them, and lessons larger than memory."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import KNOWN, recording, write_recordings
from harstream.datasets import lessons
from harstream.datasets.folders import labelled, recordings_in
from harstream.datasets.recordings import Recording
from harstream.datasets.reservoir import Reservoir
from harstream.errors import HarstreamError
from harstream.protocol.requests import Attachment, Span
from harstream_adapters import SourceSettings
from harstream_models.recipe import load_recipe

SPANS = (Span(0, 4.5, "Tür öffnen"), Span(61, 70, "gehen"))
COUNTING = ("level\n" + "".join(f"{row}\n" for row in range(600))).encode()


def read(recordings, recipe="imu", **overrides):
    return lessons.read_lesson(recordings, load_recipe(recipe, **overrides), SourceSettings(), lambda _: None)


def put(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def test_stray_files_change_nothing(tmp_path):
    clean = labelled(write_recordings(tmp_path, KNOWN, seconds=2))
    strays = [".DS_Store", "README.md", "walking/Thumbs.db", "walking/._take0.csv", "walking/~$take0.csv"]
    strays += ["__MACOSX/walking/take0.csv", "walking/.ipynb_checkpoints/a.csv", "running/photo.JPG"]
    put(tmp_path, dict.fromkeys(strays, b"\0\1") | {"my.toml": b'extends = "imu"', "people.xlsx": b"\xd0\xcf\x11\xe0"})
    (tmp_path / "walking/old").mkdir()
    assert labelled(tmp_path) == clean


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("day.labels.csv", "0,4.5,Tür öffnen\n61,70,gehen", "utf-8"),
        ("day.csv.labels.csv", 'start,end,label,\r\n0,4.5,"Tür öffnen",\r\n61,70,gehen,\r\n,,,\r\n', "utf-8-sig"),
        ("Day.Labels.CSV", "sep=;\r\nAnfang;Ende;Tätigkeit\r\n0;4,5;Tür öffnen\r\n61;70;gehen\r\n", "cp1252"),
        ("day.labels.txt", "Label\tStart (s)\tEnd (s)\r\ngehen\t1:01\t0:01:10\r\nTür öffnen\t0\t4.5\r\n", "utf-16"),
        ("day.labels.csv.csv", "0, 4.5, Tür öffnen\r61, 70, gehen\r", "utf-8"),
    ],
)
def test_a_labels_file_reads_the_same_however_it_was_saved(tmp_path, name, text, encoding):
    put(tmp_path, {"day.csv": b"", name: text.encode(encoding), "day.labels.xlsx": b""})
    assert [one.about.spans for one in labelled(tmp_path)] == [SPANS]
    assert labelled(tmp_path / "day.csv") == labelled(tmp_path)


def test_a_labels_file_may_be_gbk(tmp_path):
    put(tmp_path, {"day.csv": b"", "day.labels.csv": "开始,结束,标签\r\n0,10,走路\r\n10,20,跑步\r\n".encode("gbk")})
    assert labelled(tmp_path)[0].about.spans == (Span(0, 10, "走路"), Span(10, 20, "跑步"))


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ({"day.csv": recording("walking", 2)}, "has no label"),
        ({"monday/day.csv": b"", "monday/dya.labels.csv": b"0,1,a"}, "beside no recording"),
        ({"monday/day.csv": b"", "monday/day.labels.xlsx": b""}, "save it as CSV"),
        ({"day.csv": b"", "day.labels.csv": b"0,1,a\n5,2,b"}, "line 2"),
        ({"anna/walking/a.csv": b"", "anna/walking/b.csv": b""}, "use --domains"),
        ({"README.md": b""}, "holds no recordings"),
    ],
)
def test_what_cannot_be_labelled_is_refused_with_its_cause(tmp_path, contents, cause):
    with pytest.raises(HarstreamError, match=cause):
        labelled(put(tmp_path, contents))


def test_a_domain_is_a_folder_or_one_continuous_recording(tmp_path):
    put(tmp_path, {"anna/walking/a.csv": b"", "ben/day.csv": b"", "ben/day.labels.csv": b"0,1,a"})
    put(tmp_path, {"cleo.csv": b"", "cleo.labels.csv": b"0,1,a"})
    assert [one.domain for one in labelled(tmp_path, domains=True)] == ["anna", "ben", "cleo"]


def test_the_unlabelled_folder_is_no_label_even_among_the_others(tmp_path):
    put(tmp_path, {"walking/a.csv": b"", "spare/b.csv": b""})
    assert [one.about.label for one in labelled(tmp_path, besides=tmp_path / "spare")] == ["walking"]


def test_a_link_back_up_lists_nothing_twice(tmp_path):
    (put(tmp_path, {"a/one.csv": b""}) / "a/up").symlink_to(tmp_path)
    assert [one.content for one in recordings_in([tmp_path])] == [tmp_path / "a/one.csv"]


@given(st.lists(st.tuples(st.integers(0, 700), st.integers(1, 300)), min_size=1, max_size=6))
def test_each_span_gives_exactly_its_rows(places):
    spans = tuple(Span(start, start + length, f"l{n}") for n, (start, length) in enumerate(places))
    lesson, notes = read([Recording(Attachment(spans=spans), COUNTING)], "table", window_s=8, hop_s=5)
    expected = {span.label: list(range(600))[span.start : span.end] for span in spans}
    found = {take.label: take.signal[:, 0].round().tolist() for take in lesson.takes}
    assert found == {label: rows for label, rows in expected.items() if len(rows) >= 4}
    assert any("after their recording ends" in note for note in notes) == any(span.start >= 600 for span in spans)


def test_a_span_across_a_gap_gives_a_take_on_each_side():
    lines = recording("walking", 20).splitlines(keepends=True)
    content = b"".join(lines[:401] + lines[601:])  # Nothing from 8 s to 12 s.
    lesson, _ = read([Recording(Attachment(spans=(Span(5, 16, "walking"),)), content)])
    assert [len(take.signal) for take in lesson.takes] == pytest.approx([150, 200], abs=1)


def test_a_full_shelf_keeps_small_groups_whole_and_samples_all_of_a_large_one():
    shelf, rows = Reservoir(room_bytes=4 * 3000, piece_rows=50, seed=0), np.arange(50_000, dtype=np.float32)[:, None]
    for name, count in (("rare", 420), ("common", 50_000)):
        shelf.extend(number := shelf.begin(name, name), rows[:count])
        shelf.end(number)
    (_, rare), *common = shelf.drain()
    kept = np.concatenate([signal for _, signal in common])
    assert np.array_equal(rare, rows[:420]) and 2500 <= len(kept) <= 2580
    assert all((np.diff(signal[:, 0]) == 1).all() for _, signal in common)
    assert np.histogram(kept, 4, (0, 50_000))[0].min() > 250


def test_ten_times_the_data_needs_no_more_memory(monkeypatch):
    monkeypatch.setattr(lessons, "ROOM_BYTES", 100_000)
    one = Recording(Attachment(label="walking"), recording("walking", 100))

    def peak(count):
        tracemalloc.start()
        _, notes = read([one] * count)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert "of the labelled data" in notes[0]
        return most

    read([one])
    assert peak(20) < 1.2 * peak(2)
