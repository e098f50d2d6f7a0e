"""The recorder and its file, in this process."""

import csv
import io
import resource
import shutil
import signal
import sqlite3
import time
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

import pytest

from harstream.client import whole_history
from harstream.errors import HarstreamError
from harstream.history import rows, times
from harstream.history.database import FORMAT, Database
from harstream.history.writer import DAY_S, LOCK
from harstream.protocol.messages import Event
from harstream.protocol.requests import History
from history.rig import BERLIN, command, from_file

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_a_silent_sensor_a_quiet_room_and_a_stopped_daemon_differ(box):
    box.health("up")
    box.occupied(False)
    box.clock.passes(100)
    box.occupied(None)
    box.health("down")
    box.clock.passes(20)
    box.stop()
    box.clock.passes(7)
    while_stopped = from_file(box.path).entries[-1]
    assert (while_stopped.state, while_stopped.reason, while_stopped.ongoing) == ("off", "it was stopped", True)
    box.start()
    assert box.told(stream="wrist") == [("up", 100), ("empty", 100), ("down", 20), ("off", 7)]


def test_an_event_keeps_its_confidence_and_an_episode_ends_with_its_signal(box):
    box.tell(Event("wrist", "start", "Walking", time.time()))
    box.tell(Event("wrist", "once", "fall", time.time(), confidence=0.9, count=3))
    box.clock.passes(16)
    box.tell(Event("wrist", "end", "Walking", time.time(), 10))
    assert box.told(label=" walking") == [("Walking", 10)]
    assert [(one.kind, one.confidence, one.count) for one in box.ask(label="fall").entries] == [("event", 0.9, 3)]
    assert [one.count for one in box.ask(label="fall", summary=True).totals] == [1]


def test_days_are_local_and_follow_daylight_saving(box):
    box.episode("resting", 48 * 3600)
    days = box.ask(summary=True, zone="Europe/Berlin").totals
    assert [(one.day, one.seconds / 3600, one.count) for one in days] == [
        ("2025-03-29", 12, 1),
        ("2025-03-30", 23, 0),
        ("2025-03-31", 13, 0),
    ]
    hours = box.ask(summary=True, zone="Europe/Berlin", minutes=60, since="yesterday", until="today").totals
    assert [one.seconds for one in hours] == [3600] * 23
    autumn = times.periods(*(times.moment(day, 0, BERLIN) for day in ("2027-10-31", "2027-11-01")), BERLIN)
    assert [(one.end - one.start) / 3600 for one in autumn] == [25]


@pytest.mark.parametrize(("text", "hours_ago"), [("12h", 12), (" 90 min", 1.5), ("1D", 24), ("22:00", 14), ("9:00", 3)])
def test_times_as_people_type_them(text, hours_ago):
    noon = datetime(2027, 1, 5, 12, tzinfo=BERLIN).timestamp()
    assert times.moment(text, noon, BERLIN) == noon - 3600 * hours_ago


@pytest.mark.parametrize(
    "fields",
    [
        {"since": "12"},
        {"since": "25:00"},
        {"until": 1e300},
        {"since": "1h", "until": "2h"},
        {"zone": "../x"},
        {"stream": "x"},
    ],
)
def test_a_bad_question_is_refused(box, fields):
    with pytest.raises(HarstreamError) as refusal:
        box.ask(**fields)
    assert refusal.value.code in ("bad_request", "not_found")


def test_last_night_is_the_same_night_in_the_evening(box):
    box.clock.passes(11 * 3600)
    page = box.ask(since="22:00", until="7:00", zone="Europe/Berlin")
    assert (page.until - page.since, time.time() - page.until) == (9 * 3600, 16 * 3600)


def test_pages_miss_and_repeat_nothing(box, monkeypatch):
    box.health("up")
    for number in range(30):
        box.episode("walking", number % 3)
    whole = box.ask(since=time.time() - 20.5)
    assert [one.label or one.state for one in whole.entries[:2]] == ["up", "walking"]
    assert whole.entries[1].start < whole.since < whole.entries[1].end
    for limit in (1, 4):
        monkeypatch.setattr("harstream.limits.HISTORY_ENTRIES", limit)
        paged = whole_history(lambda ask: box.run(box.recorder.answer(ask, [])), History(since=whole.since))
        assert paged.entries == whole.entries


def test_a_step_of_the_clock_adds_no_time(box):
    box.health("up")
    box.clock.passes(10)
    box.ask()
    box.clock.wall += 36_000
    box.health("up")
    box.clock.passes(5)
    assert box.told() == [("up", 10), ("off", 36_000), ("up", 5)]


def live(box, days, label):
    box.health("up")
    for _ in range(days):
        box.episode(label, DAY_S)
        box.run(box.recorder.catch_up())


def days_of(box, label):
    return sum(seconds for _, seconds in box.told(label=label, until=4e9)) / DAY_S


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("years", [-55, 9])
def test_a_clock_that_is_years_wrong_neither_wipes_the_history_nor_keeps_it_for_ever(box, years, restart):
    def set_clock(seconds):
        if restart:
            box.stop()
        box.clock.wall += seconds
        if restart:
            box.start()

    live(box, 3, "before")
    set_clock(years * 365 * DAY_S)
    live(box, 1, "during")
    set_clock(-years * 365 * DAY_S)
    live(box, 1, "after")
    assert [days_of(box, label) for label in ("before", "during", "after")] == [3, 1, 1]
    assert {one.label for one in box.ask(summary=True).totals} >= {"before", "after"}
    assert [(one.state, one.end - one.start) for one in box.ask(since="5d").entries if one.kind == "daemon"] == [
        ("off", DAY_S)
    ]
    live(box, 8, "later")
    assert [days_of(box, label) for label in ("before", "during", "after", "later")] == [0, 0, 0, 7]


def test_a_clock_that_is_set_right_again_spoils_no_later_total(box):
    box.health("up")
    box.clock.wall += 3600
    box.ask()
    box.occupied(False)
    box.clock.passes(10)
    box.ask()
    box.clock.wall -= 3600
    for _ in range(3):
        box.ask()
        box.clock.passes(3600)
    assert {one.state for one in box.ask(since="2.5h", summary=True).totals} == {"up", "empty"}
    assert [(one.state, one.seconds) for one in box.ask(since="30m", summary=True).totals] == [
        ("up", 1800),
        ("empty", 1800),
    ]


def test_age_and_size_are_bounded(make_box):
    box = make_box(keep_days=1, max_mb=1)
    box.health("up")
    box.episode("old", 10)
    box.clock.passes(2 * 86_400)
    assert box.told() == [("up", 86_400)]
    for _ in range(4):
        for _ in range(4000):
            box.episode("walking", 1)
        box.run(box.recorder.catch_up())
    assert 2**19 < box.path.stat().st_size <= 2**20
    assert box.ask().entries[-1].end == time.time()


def test_it_can_be_cleared_and_turned_off(make_box):
    box = make_box()
    box.health("up")
    box.episode("private", 10)
    box.ask()
    box.run(box.recorder.clear())
    box.clock.passes(3)
    assert (box.told(), box.traces("private")) == ([("up", 3)], [])
    box.stop()
    off = make_box(keep_days=0)
    off.episode("private", 10)
    with pytest.raises(HarstreamError, match="turned off"):
        off.ask()
    off.stop()
    assert not box.path.exists()


@contextmanager
def full_disk(size):
    before, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)


def test_what_a_full_disk_refuses_waits_within_a_bound(box, monkeypatch):
    monkeypatch.setattr(rows, "MOST_WAITING", 4)
    box.episode("before", 1)
    box.ask()
    for _ in range(5):
        box.episode("during", 1)
    with full_disk(1):
        page = box.ask()
    assert ([one.label for one in page.entries], "not being written" in page.warning) == (["before"], True)
    assert box.told() == [("before", 1), ("during", 1), ("during", 1)]
    assert "gap" in box.recorder.warning


def test_a_read_only_disk_is_read_and_then_written_again(box, monkeypatch):
    box.health("up")
    box.episode("before", 1)
    box.ask()
    box.start()  # The last run has left its health open.
    box.path.with_name(LOCK).unlink()
    box.episode("during", 1)
    with monkeypatch.context() as patch:
        connect = sqlite3.connect
        patch.setattr(sqlite3, "connect", lambda at, **more: connect(at.replace("mode=rw", "mode=ro"), **more))
        page = box.ask()
    assert ([one.ongoing for one in page.entries], "readonly" in page.warning) == ([False, False], True)
    assert (box.told(label="during"), box.recorder.warning) == ([("during", 1)], None)


@pytest.mark.parametrize("offset", [0, 100, 8192])
def test_a_damaged_file_is_set_aside(box, offset):
    box.episode("old", 1)
    box.stop()
    with box.path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 30_000)
    with pytest.raises(HarstreamError, match="damaged"):
        from_file(box.path)
    box.start()
    box.episode("new", 1)
    box.run(box.recorder.catch_up())
    assert "damaged" in box.recorder.warning
    assert box.told() == [("new", 1)]
    assert box.path.with_name("history.sqlite.damaged").exists()


def test_a_newer_format_is_refused_untouched(box):
    box.stop()
    with closing(sqlite3.connect(box.path)) as later:
        later.execute(f"PRAGMA user_version = {FORMAT + 1}")
    before = box.path.read_bytes()
    box.start()
    with pytest.raises(HarstreamError, match="upgrade"):
        box.ask()
    box.stop()
    assert box.path.read_bytes() == before


def test_the_journal_has_the_files_mode(box):
    box.stop()
    with closing(Database(box.path)) as history, history.transaction():
        history.ask_for_rewrite()
        assert [path.stat().st_mode & 0o777 for path in box.path.parent.glob("history*")] == [0o640, 0o640]


def test_labels_stay_text_in_a_spreadsheet(box, capsys):
    risky = ["=1+1", "+cmd", "-2", "@x", "007", "1e5", "TRUE", "March 1", "'quoted", "＝1"]
    plain = ["walking", "招手", 'say "hi", twice', "room 2"]
    for label in (*risky, *plain, "a;=1+1"):
        box.episode(label, 1)
    box.stop()
    for more in ([], ["--summary"]):
        command("history", "--csv", "--config", box.path.with_name("harstream.toml"), *more)
        table = csv.DictReader(io.StringIO(capsys.readouterr().out.removeprefix("\ufeff")))
        assert {row["label"] for row in table} - {""} == {*(f"'{label}" for label in risky), *plain, "a;'=1+1"}


@pytest.mark.parametrize(
    "fixture", sorted({*FIXTURES.glob("history*"), FIXTURES / f"history{FORMAT}"}), ids=lambda p: p.name
)
def test_a_stored_history_opens_whole_and_lives_on(fixture, tmp_path, make_box):
    shutil.copy(fixture / "history.sqlite", tmp_path)
    box = make_box(keep_days=3660)
    box.episode("new", 1)
    found = {(one.kind, one.label or one.state, one.end - one.start) for one in box.ask(until=1.7e9 + 100).entries}
    assert found >= {("episode", "散步", 10), ("event", "fall", 0), ("health", "up", 60), ("occupancy", "empty", 60)}
    assert box.told(label="new") == [("new", 1)]
