"""python -m benchmarks DATA [PART...]. Prints a Markdown table. Run it on a quiet machine with two cores or more."""

import argparse
import resource
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import data
from benchmarks.room import Room

PARTS = (
    "window",
    "latency",
    "lesson",
    "streams",
    "footprint",
    "history",
    "decoding",
    "whole_files",
    "offline",
    "breadth",
)
ON_DEMAND = ("soak", "smoother")

parser = argparse.ArgumentParser(usage=__doc__, epilog=data.__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("data", type=Path)
parser.add_argument("parts", nargs="*", help=f"{', '.join(PARTS)}; or, only when named, {', '.join(ON_DEMAND)}")
options = parser.parse_args()
if not (options.data / "wiar").is_dir() or set(options.parts) - {*PARTS, *ON_DEMAND}:
    parser.exit(2, parser.format_help())
resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)

print("| what | harstream | against | ratio | target |\n|---|---|---|---|---|")
with TemporaryDirectory() as work:
    room = Room(options.data, Path(work))
    for part in options.parts or PARTS:
        for row in import_module(f"benchmarks.{part}").rows(room):
            print("|", " | ".join(row), "|", flush=True)
