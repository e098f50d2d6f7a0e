"""Tells whoever is demonstrating an event what to do, from across the room: a bell, and a band of colour."""

import os
import shutil
import sys

from harstream.cli.display import complain
from harstream.names import printable
from harstream.protocol.messages import Cue

# The words of each phase, and the ANSI colours of its band.
SIGNS = {
    "ready": ("get into position for {label}, and keep still", "1;30;43"),
    "now": ("NOW: {label}, once", "1;30;42"),
    "hold": ("finish it, and stay as you are", ""),
}
BAND_LINES = 3  # Above the words, and below.


def words(label: str, cue: Cue) -> str:
    return f"{cue.number} of {cue.times}: {SIGNS[cue.phase][0].format(label=label)}"


def announce(label: str, cue: Cue) -> None:
    if not os.isatty(2):
        complain(words(label, cue))
    elif colours := SIGNS[cue.phase][1]:
        from rich.cells import set_cell_size

        width, margin = shutil.get_terminal_size().columns, [""] * BAND_LINES
        for line in (*margin, printable(words(label, cue)).center(width), *margin):
            print(f"\x1b[{colours}m{set_cell_size(line, width)}\x1b[0m", file=sys.stderr)
        if cue.phase == "now":
            os.write(2, b"\a")  # The progress bar would strip it from `sys.stderr`.
