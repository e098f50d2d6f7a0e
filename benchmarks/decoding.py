"""Decoding speed beside other readers, the cost of live packets, and memory on a 1 GB dump.

DATA/captures and DATA/imu_logs hold public samples; the CSI is mostly from github.com/Gi-z/CSIKit and
github.com/citysu/csiread. The frames in DATA/wild are simulated. A missing sample is left out, as is a peer that is not
installed or cannot read a file. A large file is a sample repeated.

Each reader keeps all the values of a file, and is timed by CPU time after its imports. For a large file the readers
take turns, each time in a new process, whose first call is given beside the best of all. csiread is told the format and
the antennas, and gives complex128 and more of each header. `read` finds them out, and gives complex64, which holds
these values exactly. csiread runs under our numpy, since numpy 1 gives it no huge pages and so halves its speed. CSIKit
needs numpy 1, so `make bench` gives it an interpreter of its own.
"""

import asyncio
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import count, islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:  # This file also runs in CSIKit's interpreter.
    from benchmarks.room import Room

Row = dict[str, Any]
PEERS = Path(__file__).parents[1] / ".tools/peers/bin/python"

LARGE = 30 * 2**20
HUGE = 2**30
LIVE_PACKETS = 400
PROCESSES = 2


class Sample(NamedTuple):
    path: str
    header_bytes: int = 0  # These are not repeated.
    csiread: tuple[str, tuple[Any, ...]] | None = None  # Its class and arguments: the smallest arrays that will do.
    csikit: str | None = None
    loadtxt: bool = False
    record_bytes: int = 20  # Of a binary format that is not CSI.


SAMPLES = (
    Sample("captures/intel5300/changing_nrx_time_jump.dat", 0, ("Intel", (3, 1)), "IWL"),
    Sample("captures/intel5300/ap_3x2.dat", 0, ("Intel", (3, 2)), "IWL"),
    Sample("captures/intel5300/monitor_0xc1.dat", 0, ("Intel", (3, 1)), "IWL"),
    Sample("captures/intel5300/changing_ntx.dat", 0, ("Intel", (3, 3)), "IWL"),
    Sample("captures/atheros/le_3x2.dat", 0, ("Atheros", (3, 2)), "ATH"),
    Sample("captures/nexmon/43455c0_20mhz_old.pcap", 24, ("Nexmon", ("43455c0", 20)), "NEX"),
    Sample("captures/nexmon/43455c0_80mhz_rssi.pcap", 24, ("Nexmon", ("43455c0", 80)), "NEX"),
    Sample("captures/nexmon/4366c0_80mhz.pcap", 24, ("Nexmon", ("4366c0", 80)), "NEX"),
    Sample("captures/nexmon/4358_80mhz_2x2.pcap", 24, ("Nexmon", ("4358", 80)), "NEX"),
    Sample("captures/esp32/tool_no_header.csv", 0, ("ESP32", ())),
    Sample("captures/esp32/tool_len384_prints128.csv", 229, None, "CSV"),
    Sample("captures/feitcsi/VHT80.csi", 0, None, "FeitCSI"),
    Sample("captures/picoscenes/qca9300.csi", 0, ("Picoscenes", ({"CSI": (56, 3, 1)},)), "PicoScenes"),
    Sample("captures/picoscenes/ax200_a.csi", 0, ("Picoscenes", ({"CSI": (56, 2, 1)},)), "PicoScenes"),
    Sample("imu_logs/sensor_logger_ios/Gyroscope.csv", 27, loadtxt=True),
    Sample("imu_logs/wt901_ble.bin"),
    Sample("wild/witmotion_wifi_frames.bin", record_bytes=54),
    Sample("wild/ruview_udp_frames.bin"),
    Sample("wild/espectre_udp_frames.bin"),
)


def _ours(_: Sample, path: str) -> int:
    """The public call, as far as complex CSI where there is any."""
    from harstream_adapters import read

    recording = read(path)
    return len(recording.raw.csi if recording.raw else recording.values)


def _signal(_: Sample, path: str) -> int:
    """All the way to the samples that a model sees, which are handed on as they come."""
    from harstream_adapters import read_samples

    return sum(len(samples.values) for samples in read_samples(Path(path)))


def _csiread(sample: Sample, path: str) -> int:
    assert sample.csiread
    reader = getattr(import_module("csiread"), sample.csiread[0])(path, *sample.csiread[1], if_report=False)
    reader.read()
    return int(reader.count)


def _csikit(sample: Sample, path: str) -> int:
    return len(getattr(import_module("CSIKit.reader"), f"{sample.csikit}BeamformReader")().read_file(path).frames)


def _loadtxt(_: Sample, path: str) -> int:
    return len(import_module("numpy").loadtxt(path, delimiter=",", skiprows=1))


READERS = {"ours": _ours, "signal": _signal, "csiread": _csiread, "csikit": _csikit, "loadtxt": _loadtxt}
LIBRARIES = {"csiread": "csiread", "csikit": "CSIKit.reader", "loadtxt": "numpy"}


def _times_s(work: Callable[[], int], repeats: int) -> tuple[list[float], int]:
    times = []
    for _ in range(repeats):
        start, packets = time.process_time(), work()
        times.append(time.process_time() - start)
    return times, packets


def _child(reader: str, repeats: str, jobs: str) -> None:
    import_module(LIBRARIES.get(reader, "harstream_adapters"))
    for index, path in json.loads(jobs):
        with suppress(*() if reader in ("ours", "signal") else (Exception,)):
            times, packets = _times_s(partial(READERS[reader], SAMPLES[index], path), int(repeats))
            # ru_maxrss would include the parent's.
            peak_mb = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
            result = {"s": min(times), "first_s": times[0], "packets": packets, "peak_mb": peak_mb}
            print("\n=" + json.dumps([path, result]), flush=True)


def _time(reader: str, jobs: list[tuple[int, Path]], python: str = sys.executable, repeats: int = 3) -> dict[Path, Row]:
    command = [python, __file__, reader, str(repeats), json.dumps(jobs, default=str)]
    single = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, capture_output=True, env=single, check=reader in ("ours", "signal"))
    results = (json.loads(line[1:]) for line in done.stdout.splitlines() if line.startswith(b"=["))
    return {Path(path): result for path, result in results}


def _repeat(data: Path, sample: Sample, size: int, folder: str) -> Path:
    content, path = (data / sample.path).read_bytes(), Path(folder, Path(sample.path).name)
    with path.open("wb") as file:
        file.write(content[: sample.header_bytes])
        file.writelines([content[sample.header_bytes :]] * (size // len(content)))
    return path


def _live_us(path: Path, record_bytes: int) -> float:
    """From the bytes of one packet to its sample."""
    from harstream_adapters import Reader, SourceSettings

    content, groups = path.read_bytes()[: 2**20], list[Any]()
    (reader := Reader(SourceSettings(), on_packets=groups.extend)).feed(content)
    if reader.format in ("esp32", "text"):
        chunks = content.splitlines(keepends=True)
    else:
        starts = sorted(at + 24 * (reader.format == "nexmon") for group in groups for at in group.order.tolist())
        ends = starts[1:] or range(record_bytes, len(content), record_bytes)
        chunks = [content[start:end] for start, end in pairwise([0, *ends])]
    reader = Reader(SourceSettings())

    def feed(part: list[bytes]) -> int:
        return len([reader.feed(chunk, arrival=time.time()) for chunk in part])

    feed(chunks[:20])
    return 1e6 * _times_s(partial(feed, timed := chunks[20 : 20 + LIVE_PACKETS]), 1)[0][0] / len(timed)


def _ratio(peer: Row | None, ours: Row, key: str = "s") -> float | None:
    return peer[key] / ours[key] if peer and peer["packets"] >= 0.9 * ours["packets"] else None


def _in_turn(readers: list[str], job: tuple[int, Path]) -> dict[str, Row]:
    """Each reader's best over its processes."""
    best: dict[str, Row] = {}
    for reader in readers * PROCESSES:
        for result in _time(reader, [job]).values():
            best[reader] = {key: min(value, best.get(reader, result)[key]) for key, value in result.items()}
    return best


def speed_rows(data: Path, csikit_python: str = sys.executable) -> Iterator[Row]:
    """Times are microseconds a packet. A ratio is the peer's time over ours, for the same file."""
    small = [(index, data / sample.path) for index, sample in enumerate(SAMPLES) if (data / sample.path).exists()]
    ours = _time("ours", small, repeats=10)
    peers = _time("csiread", [job for job in small if SAMPLES[job[0]].csiread], repeats=10)
    peers |= _time("loadtxt", [job for job in small if SAMPLES[job[0]].loadtxt], repeats=10)
    # CSIKit takes as long for each packet of a large file, and so would take minutes.
    csikit = _time("csikit", [job for job in small if SAMPLES[job[0]].csikit], csikit_python, repeats=2)
    for index, little in small:
        sample = SAMPLES[index]
        peer = "csiread" if sample.csiread else "loadtxt" if sample.loadtxt else ""
        with tempfile.TemporaryDirectory() as folder:
            big = _repeat(data, sample, LARGE, folder)
            large = _in_turn(["ours", peer] if peer else ["ours"], (index, big))
            own, other = large["ours"], large.get(peer)
            yield {
                "sample": sample.path.partition("/")[2],
                "large_us": 1e6 * own["s"] / own["packets"],
                "large_mb_s": big.stat().st_size / 1e6 / own["s"],
                "live_us": _live_us(big, sample.record_bytes),
                "peer": peer,
                "peer_small_x": _ratio(peers.get(little), ours[little]),
                "peer_large_x": _ratio(other, own),
                "peer_first_x": _ratio(other, own, "first_s"),
                "csikit_x": _ratio(csikit.get(little), ours[little]),
            }


async def _udp_us(line: Callable[[int], bytes], backlog: int, **settings: Any) -> float:
    from harstream_adapters import Source, SourceSettings

    loop, numbers, spent_s, rounds = asyncio.get_running_loop(), count(), [], 2000 // backlog
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        host, port = probe.getsockname()
    heard = loop.create_future()
    source = Source(
        SourceSettings(source=f"udp:{host}:{port}", **settings), lambda _: None if heard.done() else heard.set_result(0)
    )
    serving = asyncio.create_task(source.run())
    await asyncio.sleep(0)
    with socket.socket(type=socket.SOCK_DGRAM) as sensor:
        sensor.connect((host, port))
        for size in [20, *[backlog] * rounds]:  # The first 20 show the format and the sender.
            heard = loop.create_future()
            for number in islice(numbers, size):
                sensor.send(line(number))
            start = time.process_time()
            await heard
            spent_s.append(time.process_time() - start)
    serving.cancel()
    return 1e6 * statistics.median(spent_s) / backlog


def udp_rows(data: Path) -> list[Row]:
    """Microseconds of CPU from a waiting datagram to its sample, when one waits and when 25 do."""
    import uvloop

    fields = (data / "captures/esp32/tool_no_header.csv").read_bytes().splitlines()[0].split(b",")
    columns = ("time (ms)", *(f"{sensor}{axis}" for sensor in "ag" for axis in "xyz"))
    streams: dict[str, tuple[Callable[[int], bytes], Row]] = {
        "esp32": (lambda n: b",".join([*fields[:18], b"%d" % (10_000 * n), *fields[19:]]), {}),
        "imu text": (lambda n: b"%d,0.0213,-0.9871,0.1042,1.52,-0.37,12.08" % (10 * n), {"columns": columns}),
    }
    return [
        {"udp": name} | {f"backlog_{n}_us": uvloop.run(_udp_us(line, n, **settings)) for n in (1, 25)}
        for name, (line, settings) in streams.items()
    ]


def memory_rows(data: Path) -> list[Row]:
    """The peak resident memory of a process that turns an Intel 5300 dump into samples, as the dump grows."""
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for size in (HUGE // 100, HUGE):
            [result] = _time("signal", [(1, _repeat(data, SAMPLES[1], size, folder))], repeats=1).values()
            found.append({"dump_mb": size / 2**20, "seconds": result["s"], "peak_mb": result["peak_mb"]})
    return found


def rows(room: "Room") -> Iterator[tuple[str, ...]]:
    for one in speed_rows(room.data, str(PEERS) if PEERS.exists() else sys.executable):
        ours = f"{one['large_us']:.2f} µs a packet, {one['large_mb_s']:.0f} MB/s; live {one['live_us']:.0f} µs"
        ratios = (one[f"{key}_x"] for key in ("peer_large", "peer_first", "peer_small", "csikit"))
        large, first, small, csikit = (f"{ratio:.{2 * (ratio < 10)}f}x" if ratio else "" for ratio in ratios)
        small_file = [f"{name} {ratio}" for name, ratio in ((one["peer"], small), ("CSIKit", csikit)) if ratio]
        against = f"{one['peer']}; first call {first}. " * bool(large)
        against += f"Small file: {', '.join(small_file)}" * bool(small_file)
        yield f"Decoding `{one['sample']}`", ours, against, large, "2x" * (one["peer"] == "csiread")
    for one in udp_rows(room.data):
        ours = f"{one['backlog_1_us']:.0f} µs alone, {one['backlog_25_us']:.1f} µs among 25"
        yield f"A datagram of {one['udp']} to its sample", ours, "", "", ""
    for one in memory_rows(room.data):
        yield f"A dump of {one['dump_mb']:.0f} MB", f"{one['seconds']:.1f} s, {one['peak_mb']:.0f} MB", "", "", "flat"


if __name__ == "__main__":
    _child(*sys.argv[1:])
