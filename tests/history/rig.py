"""A recorder on a clock that the test moves, and ways to reach its file with no daemon."""

import time
from contextlib import closing
from datetime import datetime
from zoneinfo import ZoneInfo

from harstream.cli.program import app
from harstream.config.tables import HistorySettings
from harstream.history import query
from harstream.history.database import Database, explaining
from harstream.history.recorder import HistoryRecorder
from harstream.protocol.messages import Event, Health, Occupancy
from harstream.protocol.requests import History
from harstream.store.folder import ModelFolder

BERLIN = ZoneInfo("Europe/Berlin")


class Clock:
    def __init__(self, monkeypatch):
        self.wall = self.steady = datetime(2025, 3, 29, 12, tzinfo=BERLIN).timestamp()
        monkeypatch.setattr(time, "time", lambda: self.wall)
        monkeypatch.setattr(time, "monotonic", lambda: self.steady)

    def passes(self, seconds):
        self.wall, self.steady = self.wall + seconds, self.steady + seconds


class Box:
    """A recorder as the daemon drives it, on a clock that the test moves."""

    def __init__(self, folder, clock, run, model=None, **settings):
        self.path, self.clock, self.run, self._settings = folder / "history.sqlite", clock, run, settings
        self._versions = lambda: {model: ModelFolder(model).index().current} if model else {}
        (folder / "harstream.toml").write_text('state_dir = "."\nendpoints.control = "ipc://none"\n[streams.wrist]')
        self.start()

    def start(self):
        async def started():
            recorder = HistoryRecorder(self.path, HistorySettings(**self._settings), self._versions)
            recorder.start()
            return recorder

        self.recorder = self.run(started())

    def stop(self):
        self.run(self.recorder.close())

    def tell(self, message):
        self.recorder.record(message, "wrist")

    def health(self, state):
        self.tell(Health(stream="wrist", state=state, rate_hz=0, reason=None, drift=0, drifted=False))

    def occupied(self, occupied):
        self.tell(Occupancy(stream="wrist", occupied=occupied, sensitivity=50, occupancy_hold_s=120))

    def episode(self, label, seconds):
        self.tell(Event("wrist", "start", label, time.time()))
        self.clock.passes(seconds)
        self.tell(Event("wrist", "end", label, time.time(), seconds))

    def ask(self, **fields):
        return self.run(self.recorder.answer(History(**fields), ["wrist"]))

    def told(self, **fields):
        return [(one.label or one.state, one.end - one.start) for one in self.ask(**fields).entries]

    def traces(self, text):
        return [path.name for path in self.path.parent.glob("*history*") if text.encode() in path.read_bytes()]


def command(*arguments):
    return app([*map(str, arguments)], exit_on_error=False)


def from_file(path, **fields):
    with explaining(path), closing(Database(path)) as history:
        return query.answer(history, History(**fields))
