"""A week of a busy simulated stream, asked of a running daemon. `python -m benchmarks.history` runs it with no data."""

import random
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import rig
from benchmarks.rig import Row
from benchmarks.room import Room
from harstream.history import rows as stored
from harstream.history.database import Database
from harstream.protocol.requests import History

WEEK_S, EPISODE_S, LABELS, OCCUPANCY_S = 604_800, 5, 12, 300
ROUNDS = 20
QUESTIONS = {
    "totals by day": History(summary=True),
    "totals by hour": History(summary=True, minutes=60),
    "the latest 1000 entries": History(),
    "a common label's latest": History(label="activity 1"),
    "a rare label's entries": History(label="fall"),
}


def rows(room: Room) -> Iterator[Row]:
    return _measured(room.work / "history")


def _measured(work: Path) -> Iterator[Row]:
    week, now = list(_week()), stored.milliseconds(time.time())
    with closing(Database(work / "state/history.sqlite", create=True)) as history, history.transaction():
        history.write(week, now)
    with rig.daemon(work, {"hall": {"source": f"udp:127.0.0.1:{rig.free_ports(1)[0]}", "recipe": "imu"}}) as daemon:
        daemon.client.history(label="fall")
        for question, request in QUESTIONS.items():
            before = daemon.server.cpu_s()
            [taken] = rig.medians(partial(daemon.client.ask_history, request), rounds=ROUNDS, repeats=1)
            busy = f"the daemon's CPU time: {rig.milliseconds((daemon.server.cpu_s() - before) / ROUNDS)}"
            yield Row(f"A week's history, {question}", rig.milliseconds(taken), busy, target="0.1 s")
    yield Row(f"Its {len(week):,} entries on disk", f"{history.path.stat().st_size / 2**20:.1f} MB")


def _week() -> Iterator[stored.Row]:
    start, chance = stored.milliseconds(time.time() - WEEK_S), random.Random(0)

    def row(kind: str, what: str, at: int, seconds: int) -> stored.Row:
        begins = start + 1000 * at
        return stored.Row(
            1000 * begins + len(kind), stored.Series(kind, "hall", "hall", what), begins, begins + 1000 * seconds, {}
        )

    for at in range(0, WEEK_S, EPISODE_S):
        yield row("episode", f"activity {chance.randrange(LABELS)}", at, EPISODE_S)
        if at % OCCUPANCY_S == 0:
            yield row("occupancy", chance.choice(("occupied", "empty")), at, OCCUPANCY_S)
        if at % 86_400 == 0:
            yield row("event", "fall", at, 0)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        for line in _measured(Path(scratch)):
            print("|", " | ".join(line), "|")
