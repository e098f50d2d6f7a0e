"""Each command at its usual size and at ten times that, on simulated IMU data: seconds, and peak memory."""

import http.client
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import data, rig
from benchmarks.rig import Row, milliseconds
from benchmarks.room import Room


class Size(NamedTuple):
    labels: int = 5
    files: int = 2  # For each label.
    seconds: int = 60
    places: int = 1  # Of six channels each.


GROWN = {"length": Size(seconds=600), "files": Size(files=20), "labels": Size(labels=50), "channels": Size(places=10)}


def rows(room: Room) -> Iterator[Row]:
    usual = dict(_commands(room.work / "usual", Size()))
    grown = {name: dict(_commands(room.work / name, size)) for name, size in GROWN.items()}
    for command, cost in usual.items():
        yield Row(f"`{command}`", cost, "; ".join(f"{name}: {costs[command]}" for name, costs in grown.items()))
    few, many = (_polls(room.work, streams) for streams in (25, 250))
    for what, usual_s, grown_s in zip(("`Client.status`", "A metrics scrape"), few, many, strict=True):
        yield Row(f"{what}, 25 streams", milliseconds(usual_s), f"streams: {milliseconds(grown_s)}")


def _commands(work: Path, size: Size) -> Iterator[tuple[str, str]]:
    def folder(name: str, labels: range, first_take: int = 0) -> Path:
        keys = [(label, first_take + take) for label in labels for take in range(size.files)]
        takes = {(f"a{n}", take): data.simulated_imu(n, size.seconds, take, size.places) for n, take in keys}
        return data.lay_out(work / name, takes)

    known, again = folder("known", range(size.labels)), folder("again", range(size.labels), 100)
    model, file = ("--model", work / "model"), known / "a0" / "take0"
    for arguments in (
        ("train", known, "--recipe=imu", *model),
        ("learn", "--from", folder("new", range(100, 101)), "--force", *model),
        ("adapt", "--from", again, "--force", *model),
        ("predict", again, *model),
        ("evaluate", again, *model),
        ("inspect", file),
        ("record", file, "--out", work / "recorded", "--seconds", size.seconds, "--delay=0"),
        ("export", work / "model.zip", *model),
        ("import", work / "model.zip", "--model", work / "imported"),
    ):
        yield arguments[0], _cost(arguments)


def _cost(arguments: tuple[object, ...]) -> str:
    began, peak_kb = time.perf_counter(), 0
    with subprocess.Popen([rig.HARSTREAM, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:  # ru_maxrss would start from the size of this process.
            mark = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2]
            peak_kb = int(mark.split()[0]) if mark else peak_kb
            time.sleep(0.01)
    assert process.returncode == 0, arguments
    return f"{time.perf_counter() - began:.1f} s, {peak_kb / 1000:.0f} MB"


def _polls(work: Path, count: int) -> list[float]:
    stream = {"source": work / "usual/known/a0/take0", "model": work / "usual/model", "loop": True, "speed": 1}
    with rig.daemon(work, {f"s{number}": stream for number in range(count)}) as daemon:
        time.sleep(5)
        scraper = http.client.HTTPConnection(daemon.metrics)
        token = {"Authorization": f"Bearer {(work / 'state/metrics-token').read_text().strip()}"}
        scrape = lambda: scraper.request("GET", "/metrics", headers=token) or scraper.getresponse().read()  # noqa: E731
        return rig.medians(daemon.client.status, scrape, rounds=5, repeats=5)
