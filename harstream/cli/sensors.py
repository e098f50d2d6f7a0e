"""Commands that listen to a sensor."""

import math
import os
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
from cyclopts import Parameter

from harstream.cli.changing import enter_pressed
from harstream.cli.display import progress_bar, say, say_json, say_table
from harstream.cli.options import SENSOR, STREAMING, Json, Sensor, Streaming
from harstream.errors import HarstreamError

if TYPE_CHECKING:
    from harstream_adapters import SourceSettings
    from harstream_adapters.survey import Survey

Origin = Annotated[
    str | None,
    Parameter(
        help='A path, serial:/dev/ttyUSB0, udp:HOST:PORT, tcp:HOST:PORT, http:HOST:PORT, tail:PATH or "-".',
        allow_leading_hyphen=True,
    ),
]
Baud = Annotated[int | None, Parameter(help="Of a serial port. Searched for when left out.")]
Token = Annotated[str | None, Parameter(help="The secret that an HTTP push must carry.", env_var="HARSTREAM_TOKEN")]
SILENCE_S = 15  # A recording ends when its sensor has sent nothing for this long.


def inspect(
    source: Origin = None,
    /,
    *,
    seconds: float = 5,
    plot: Path | None = None,
    baud: Baud = None,
    token: Token = None,
    where: Streaming = STREAMING,
    sensor: Sensor = SENSOR,
    json: Json = False,
) -> None:
    """Is the sensor working, and is it good enough? Reads a file, a live source or a running stream.

    Args:
        seconds: How long to listen to a live source.
        plot: Draw the signal into this PNG, SVG or PDF file.
    """
    from harstream.cli import pictures
    from harstream.cli.listening import survey

    pictures.check(plot)
    found = survey(_settings(source, where, sensor, baud, token), where, seconds)
    say_json(msgspec.structs.replace(found, excerpt=None)) if json else _say_survey(found)
    if not found.packets:
        raise HarstreamError("failed", found.verdict)
    if plot:
        pictures.signal(found, plot)


def record(
    source: Origin = None,
    /,
    *,
    out: Path,
    seconds: float = 30,
    delay: float | None = None,
    baud: Baud = None,
    token: Token = None,
    where: Streaming = STREAMING,
    sensor: Sensor = SENSOR,
    json: Json = False,
) -> None:
    """Save a recording of a source or a running stream. Enter or Ctrl-C ends it early, and keeps it.

    Args:
        out: The folder to save it in, such as DATA/LABEL.
        seconds: How long to record, in sensor time.
        delay: Seconds of countdown. Otherwise 3, when a person at a terminal records a live source.
    """
    from harstream.cli.listening import Listener
    from harstream.store import disk
    from harstream.windows.stopwatch import Stopwatch
    from harstream_adapters.recording import SUFFIX, Encoder

    if not seconds > 0:
        raise HarstreamError("bad_request", "--seconds must be above 0")
    listener = Listener(_settings(source, where, sensor, baud, token), where)
    starts = time.monotonic() + (3 * (listener.live and os.isatty(0)) if delay is None else delay)
    stopwatch, encoder, count, heard = Stopwatch(seconds), Encoder(), 0, starts
    disk.make_folder(out)
    path = out / f"{datetime.now():%Y%m%d-%H%M%S-%f}{SUFFIX}"
    with disk.create(path) as file, progress_bar() as advance, suppress(KeyboardInterrupt):
        try:
            for samples in listener:
                if (wait := starts - time.monotonic()) > 0:
                    advance(f"get ready: {math.ceil(wait)}", 0)
                    continue
                if samples:
                    samples, heard = stopwatch.trim(samples), time.monotonic()
                    file.write(encoder.encode(samples))
                    file.flush()  # So that a crash cuts off nothing that has arrived.
                    count += len(samples.values)
                advance("recording (Enter ends it)", stopwatch.progress)
                if (
                    stopwatch.progress == 1
                    or time.monotonic() - heard > SILENCE_S
                    or (listener.live and enter_pressed())
                ):
                    break
        finally:
            if not count:
                path.unlink()
    if not count:
        raise HarstreamError("failed", f"nothing was recorded: {listener.problem or 'the sensor is silent'}")
    lasted = round(stopwatch.progress * seconds, 2)
    summary = {"file": str(path), "samples": count, "seconds": lasted}
    say_json(summary) if json else say(f"saved {path}: {count} samples, {lasted:g} s")


def _settings(
    source: str | None, where: Streaming, sensor: Sensor, baud: int | None, token: str | None
) -> "SourceSettings | None":
    from harstream_adapters import check_source

    if (source is None) == (where.stream is None):
        raise HarstreamError("bad_request", "give a SOURCE, or --stream to tap a running daemon")
    if source is None:
        return None
    token = token if source.startswith("http:") else None
    return check_source(sensor.settings(source=source, baud=baud, token=token), Path.cwd())


def _say_survey(found: "Survey") -> None:
    from harstream.windows.channels import listed

    senders = [f"{name} ({count}{', followed' * (name == found.following)})" for name, count in found.senders.items()]
    facts = {
        "format": found.format,
        "packets": f"{found.packets}, giving {found.samples} samples"
        + (f" in {found.seconds:.1f} s" if found.seconds else ""),
        "rate": f"{found.rate_hz:.2f} Hz" if found.rate_hz else "not known",
        "jitter": None if found.jitter_ms is None else f"{found.jitter_ms:.2f} ms",
        "channels": listed(found.channels),
        "senders": ", ".join(senders[:5]) + ", ..." * (len(senders) > 5),
        "gaps": f"{found.gaps}, the longest {found.longest_gap_s:.2f} s" if found.gaps else "none",
        "restarts": found.restarts,
        "dropped": ", ".join(f"{count} {reason}" for reason, count in found.dropped.items()) or "none",
    }
    say_table(("source", found.source), [(name, fact) for name, fact in facts.items() if fact])
    for note in found.notes:
        say(f"note: {note}")
    for line in ("", found.verdict, "", *found.config.splitlines()):
        say(line)
