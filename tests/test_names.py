"""Labels and stream names in any language work, and stay text."""

import os
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import Daemon, eventually, harstream, json_from, recording
from harstream import HarstreamError, names
from harstream.protocol.requests import Rename
from store.folders import change, contents

STREAM = "客厅 \"%s\" 'é' $(x) [red]"
LABELS = {"resting": "../../نوم\u200cن", "walking": '=1+1,"走"; [/b] %d {0} \\', "running": "👩\u200d🦽 दौड़ना"}
STEERING = ["a\nb", "a\rb", "a\x1b[2Jb", "a\x9b2Jb", "a\0b", "a\u202eb", "a\u2028b", "a\udcffb", "", "x" * 101]


@pytest.mark.parametrize("text", STEERING, ids=ascii)
def test_a_name_that_could_break_a_line_or_steer_a_terminal_is_refused(text):
    for check in (names.label, names.topic_name):
        with pytest.raises(HarstreamError) as refusal:
            check(text)
        assert refusal.value.message.isprintable()


def test_a_stream_name_cannot_reach_into_another_topic_or_folder():
    with pytest.raises(HarstreamError, match="holds a /"):
        names.topic_name("hall/../x")


def test_a_label_is_the_same_however_it_was_typed():
    assert names.label(unicodedata.normalize("NFD", " ÉTÉ "), ["été"]) == "été"
    assert names.label(unicodedata.normalize("NFD", "각" * 100)) == "각" * 100


@given(st.text(st.characters() | st.sampled_from("\n\x1b\x85\u2028\u202e\udc80")))
def test_any_text_can_be_made_one_harmless_line(text):
    shown = names.printable(text)
    assert len(shown.splitlines()) <= 1
    assert not {"Cc", "Cs"} & set(map(unicodedata.category, shown))
    assert names.printable(shown) == shown


def test_they_arrive_unchanged_in_topics_logs_and_terminals_and_never_become_paths(tmp_path, model, sensor):
    for old, new in LABELS.items():
        change(model, Rename(label=old, to=new))
    assert all(name.isascii() and ".." not in name for name in contents(model))
    with Daemon(tmp_path, {STREAM: sensor.stream(model)}) as daemon:
        last = daemon.windows(sensor, "walking", 8, STREAM)[-1]
        assert (last["stream"], last["label"]) == (STREAM, LABELS["walking"])
        assert set(last["probabilities"]) == set(LABELS.values())
        assert eventually(lambda: daemon.heard(f"event/{STREAM}/"))[0]["label"] == LABELS["walking"]
        eventually(lambda: f"stream {STREAM} is " in daemon.log.read_text())
        shown = daemon.cli("status").stdout
        assert all(text in shown for text in (STREAM, *LABELS.values()))
        job = daemon.client.wait(daemon.client.forget("no such label"))
        assert LABELS["walking"] in job.problem.message
    assert not any(label in daemon.log.read_text() for label in LABELS.values()), "the journal outlasts `forget`"
    latin = harstream("versions", "--model", model, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "\\u8d70" in latin.stdout


def test_they_survive_a_labels_file_as_a_spreadsheet_saves_it(tmp_path, model):
    label = LABELS["walking"]
    change(model, Rename(label="walking", to=label))
    (data := tmp_path / "data").mkdir()
    (data / "день.csv").write_bytes(recording("walking", 12))
    quoted = label.replace('"', '""')
    (data / "день.labels.csv").write_text(f'start,end,label\r\n0,12,"{quoted}"\r\n', encoding="utf-8-sig")
    job = json_from("adapt", "--model", model, "--from", data, "--force")[0]
    assert [one["label"] for one in job["report"]["estimates"] if one["taught"]] == [label]
