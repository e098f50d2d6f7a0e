"""Decoding speed beside csiread and CSIKit, the cost of live chunks, and memory on a 1 GB dump.

    python benchmarks/decoding.py DATA [--peer-python PYTHON] [--quick]

DATA/captures holds public sample captures, most of them from github.com/Gi-z/CSIKit and github.com/citysu/csiread.
A large file is one of them repeated. Every reader gets the same file in a fresh process, keeps all its complex values,
and is timed by CPU time after its imports, best of three.
A peer that is not installed or cannot read a file is left out. CSIKit needs numpy 1 for some formats.
"""

import argparse
import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

CHUNK = 2**18
LARGE = 50 * 2**20
CSIKIT_LARGE = 2 * 2**20  # It takes seconds for this much, and its cost per packet does not fall with more.
HUGE = 2**30


@dataclass(frozen=True)
class Capture:
    path: str
    csiread: tuple[str, tuple[Any, ...]] | None  # Its class and arguments: the smallest arrays that hold the file.
    csikit: str
    header: int = 0  # Bytes that are not repeated.
    live_packets: int = 1

    @property
    def format(self) -> str:
        return self.path.partition("/")[0]


CAPTURES = (
    Capture("intel5300/changing_nrx_time_jump.dat", ("Intel", (3, 1)), "IWL", live_packets=15),
    Capture("intel5300/ap_3x2.dat", ("Intel", (3, 2)), "IWL"),
    Capture("intel5300/monitor_0xc1.dat", ("Intel", (3, 1)), "IWL"),
    Capture("atheros/le_3x2.dat", ("Atheros", (3, 2)), "ATH"),
    Capture("nexmon/43455c0_20mhz_old.pcap", ("Nexmon", ("43455c0", 20)), "NEX", header=24),
    Capture("nexmon/43455c0_80mhz_rssi.pcap", ("Nexmon", ("43455c0", 80)), "NEX", header=24),
    Capture("nexmon/4366c0_80mhz.pcap", ("Nexmon", ("4366c0", 80)), "NEX", header=24),
    Capture("esp32/tool_no_header.csv", ("ESP32", ()), "CSV"),
    Capture("esp32/tool_len384_prints128.csv", None, "CSV", header=229),
    Capture("feitcsi/VHT80.csi", None, "FeitCSI"),
    Capture("picoscenes/qca9300.csi", ("Picoscenes", ({"CSI": (56, 3, 1)},)), "PicoScenes"),
    Capture("picoscenes/ax200_a.csi", ("Picoscenes", ({"CSI": (56, 2, 1)},)), "PicoScenes"),
)


def _decoder(capture: Capture) -> Callable[[], Any]:
    from harstream_adapters.settings import SourceSettings

    module = importlib.import_module(f"harstream_adapters.csi.{capture.format}")
    return lambda: module.Decoder(SourceSettings())


def _chunks(path: str) -> Iterator[bytes]:
    with Path(path).open("rb") as file:
        yield from iter(lambda: file.read(CHUNK), b"")


def _reader(name: str, capture: Capture) -> Callable[[str], int]:
    """A function that reads a file and returns its number of packets."""
    if name == "csiread":
        assert capture.csiread
        kind, arguments = getattr(importlib.import_module("csiread"), capture.csiread[0]), capture.csiread[1]

        def read(path: str) -> int:
            reader = kind(path, *arguments, if_report=False)
            reader.read()
            return int(reader.count)

        return read
    if name == "CSIKit":
        kind = getattr(importlib.import_module("CSIKit.reader"), f"{capture.csikit}BeamformReader")
        return lambda path: len(kind().read_file(path).frames)
    new = _decoder(capture)

    def decode(path: str) -> int:
        decoder = new()
        if name == "harstream":
            return sum(map(len, [group for chunk in _chunks(path) for group in decoder.packets(chunk)]))
        for chunk in _chunks(path):  # The steady signal, handed on as it comes.
            decoder.feed(chunk)
        decoder.finish()
        return int(decoder.tally.packets)

    return decode


def _child(name: str, index: str, path: str, repeats: str) -> None:
    read, best, packets = _reader(name, CAPTURES[int(index)]), float("inf"), 0
    for _ in range(int(repeats)):
        start = time.process_time()
        packets = read(path)
        best = min(best, time.process_time() - start)
    # ru_maxrss would include the parent's.
    peak_mb = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
    print("\n" + json.dumps({"us": 1e6 * best / packets, "packets": packets, "peak_mb": peak_mb}))


def _run(name: str, capture: Capture, path: Path, python: str = sys.executable, repeats: int = 3) -> dict[str, float]:
    """Empty if a peer fails. It runs apart because csiread can crash the process."""
    command = [python, __file__, "--child", name, str(CAPTURES.index(capture)), str(path), str(repeats)]
    single = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    ours = name not in ("csiread", "CSIKit")
    done = subprocess.run(command, capture_output=True, env=single, timeout=600, check=ours)
    return {} if done.returncode else dict(json.loads(done.stdout.splitlines()[-1]))


def _repeat(source: Path, header: int, size: int, path: Path) -> Path:
    content = source.read_bytes()
    with path.open("wb") as file:
        file.write(content[:header])
        for _ in range(max(1, size // len(content))):
            file.write(content[header:])
    return path


def _live_us(capture: Capture, path: Path) -> float:
    """The cost of turning one live-sized chunk into the steady signal."""
    content, new = path.read_bytes(), _decoder(capture)
    if capture.format == "esp32":
        chunks = content.splitlines(keepends=True)[:2000]
    else:
        order = sorted(at for group in new().packets(content) for at in group.order.tolist())
        edges = [0, *(at + capture.header for at in order[capture.live_packets :: capture.live_packets])]
        chunks = [content[start:stop] for start, stop in pairwise(edges[:2000])]
    times = []
    for _ in range(3):
        decoder, start = new(), time.process_time()
        for chunk in chunks:
            decoder.feed(chunk, boundary=True)
        times.append((time.process_time() - start) / len(chunks))
    return 1e6 * min(times)


def _ratio(peer: dict[str, float], ours: dict[str, float]) -> float | None:
    return peer["us"] / ours["us"] if peer and peer["packets"] >= 0.9 * ours["packets"] else None


def speed_rows(data: Path, peer_python: str = sys.executable, large: int = LARGE) -> list[dict[str, Any]]:
    """A row for each capture. Times are microseconds a packet, or a chunk for `live`; ratios are the peer's to ours."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for capture in CAPTURES:
            small = data / "captures" / capture.path
            big = _repeat(small, capture.header, large, Path(folder, "large" + small.suffix))
            medium = _repeat(small, capture.header, CSIKIT_LARGE, Path(folder, "medium" + small.suffix))
            ours = {path: _run("harstream", capture, path) for path in (small, medium, big)}
            row: dict[str, Any] = {"capture": capture.path, "small_us": ours[small]["us"], "large_us": ours[big]["us"]}
            row["large_mb_s"] = big.stat().st_size / ours[big]["packets"] / ours[big]["us"]
            row["steady_us"] = _run("steady", capture, big)["us"]
            row |= {"live_packets": capture.live_packets, "live_us": _live_us(capture, medium)}
            for size, path in (("small", small), ("large", big)):
                peer = _run("csiread", capture, path, peer_python) if capture.csiread else {}
                row[f"csiread_{size}_x"] = _ratio(peer, ours[path])
            for size, path in (("small", small), ("large", medium)):
                row[f"csikit_{size}_x"] = _ratio(_run("CSIKit", capture, path, peer_python), ours[path])
            rows.append(row)
    return rows


def memory_rows(data: Path, largest: int = HUGE) -> list[dict[str, Any]]:
    """The peak resident memory of a process that turns a dump into the steady signal, as the dump grows."""
    capture, rows = CAPTURES[0], []
    with tempfile.TemporaryDirectory() as folder:
        for size in (largest // 100, largest // 10, largest):
            path = _repeat(data / "captures" / capture.path, capture.header, size, Path(folder, "dump"))
            result = _run("steady", capture, path, repeats=1)
            rows.append({"dump_mb": size / 2**20, "packets": result["packets"], "peak_mb": result["peak_mb"]})
    return rows


def show(rows: list[dict[str, Any]]) -> None:
    def cell(value: Any) -> str:
        return (
            "-" if value is None else f"{value:.{2 if value < 10 else 0}f}" if isinstance(value, float) else str(value)
        )

    table = [list(rows[0]), *([cell(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        print("  ".join(text.rjust(width) for text, width in zip(line, widths, strict=True)))
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer-python", default=sys.executable, help="an interpreter that has csiread and CSIKit")
    parser.add_argument("--quick", action="store_true", help="smaller files")
    options = parser.parse_args()
    show(speed_rows(options.data, options.peer_python, LARGE // 2 if options.quick else LARGE))
    show(memory_rows(options.data, HUGE // 10 if options.quick else HUGE))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        _child(*sys.argv[2:])
    else:
        main()
