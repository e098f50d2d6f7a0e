"""Commands that check a sensor, and record it."""

import math
import os
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from harstream.cli.display import enter_pressed, progress_bar, say, say_json, say_table
from harstream.cli.options import (
    LIVE_SENSOR,
    STREAMING,
    Json,
    LiveSensor,
    Source,
    Streaming,
    StreamsFile,
    chosen_source,
    positive,
)
from harstream.errors import HarstreamError

if TYPE_CHECKING:
    from harstream.cli.listener import Listener
    from harstream.recorder import Recorder
    from harstream_adapters.diagnostics.survey import Survey

SILENCE_S = 15  # A recording ends when its sensor has sent nothing for this long.
COUNTDOWN_S = 3


def inspect(
    *source: Source,
    seconds: float = 5,
    plot: Path | None = None,
    config: StreamsFile = None,
    where: Streaming = STREAMING,
    sensor: LiveSensor = LIVE_SENSOR,
    json: Json = False,
) -> None:
    """Is the sensor working, and is it good enough? Reads a file, a live source or a running stream.

    Args:
        seconds: How long to listen to a live source.
        plot: Draw the signal into this PNG, SVG or PDF file.
    """
    from harstream.cli import pictures
    from harstream.cli.listener import survey

    pictures.check(plot)
    found = survey(chosen_source(source, config, where, sensor), where, positive(seconds))
    if json:
        say_json(msgspec.structs.replace(found, excerpt=None))
    elif found.packets:
        say_survey(found)
        if found.config:
            for line in ("", *found.config.splitlines()):
                say(line)
    if not found.packets:
        raise HarstreamError("failed", found.verdict)
    if plot:
        pictures.signal(found, plot)


def say_survey(found: "Survey") -> None:
    from harstream.pipeline.channels import listed

    senders = [
        f"{name} ({count}, followed)" if name == found.following else f"{name} ({count})"
        for name, count in found.senders.items()
    ]
    facts = {
        "format": found.format,
        "packets": f"{found.packets}, giving {found.samples} samples"
        + (f" in {found.seconds:.1f} s" if found.seconds else ""),
        "rate": f"{found.rate_hz:.2f} Hz" if found.rate_hz else "not known",
        "jitter": None if found.jitter_ms is None else f"{found.jitter_ms:.2f} ms",
        "channels": listed(found.channels),
        "senders": ", ".join(senders if len(senders) <= 5 else [*senders[:5], "..."]),
        "gaps": f"{found.gaps}, the longest {found.longest_gap_s:.2f} s" if found.gaps else "none",
        "restarts": found.restarts,
        "dropped": ", ".join(f"{count} {reason}" for reason, count in found.dropped.items()) or "none",
    }
    say_table(("source", found.source), [(name, fact) for name, fact in facts.items() if fact])
    if found.sources:
        say()
        rows = [(name, *_about(source)) for name, source in found.sources.items()]
        say_table(("", "format", "packets", "rate", "clock drift", "absent"), rows)
    for note in found.notes:
        say(f"note: {note}")
    say()
    say(found.verdict)


def _about(source: "Survey") -> tuple[object, ...]:
    assert source.alignment
    drift_ppm, absent_s = source.alignment.drift_ppm, source.alignment.absent_s
    rate, drift = source.rate_hz and f"{source.rate_hz:.2f} Hz", f"{drift_ppm:+.0f} ppm" if drift_ppm else None
    return source.format, source.packets, rate, drift, f"{absent_s:.1f} s"


def record(
    *source: Source,
    out: Path,
    seconds: float = 30,
    delay: float | None = None,
    config: StreamsFile = None,
    where: Streaming = STREAMING,
    sensor: LiveSensor = LIVE_SENSOR,
    json: Json = False,
) -> None:
    """Save a recording of a source or a running stream. Enter or Ctrl-C ends it early, and keeps it.

    Args:
        out: The folder to save it in, such as DATA/LABEL.
        seconds: How long to record, in sensor time.
        delay: Seconds of countdown. Otherwise 3, when a person at a terminal records a live source.
    """
    from harstream.cli.listener import Listener
    from harstream.recorder import Recorder

    settings = chosen_source(source, config, where, sensor)
    listener, recorder = Listener(settings, where), Recorder(out, positive(seconds), settings)
    if delay is not None and not 0 <= delay < math.inf:
        raise HarstreamError("bad_request", "--delay must be a number, 0 or more")
    if delay is None:
        delay = COUNTDOWN_S if os.isatty(0) else 0
    try:
        with suppress(KeyboardInterrupt), closing(recorder):
            _capture(listener, recorder, delay if listener.live else 0)
    finally:  # Whatever went wrong, what came before it is kept.
        count, lasted = recorder.samples.total(), round(recorder.progress * seconds, 2)
        if count and json:
            say_json({"file": str(recorder.path), "samples": count, "seconds": lasted})
        elif count:
            say(f"saved {recorder.path}: {count} samples, {lasted:g} s")
    if not count:
        raise HarstreamError("failed", f"nothing was recorded: {listener.problem or 'no samples arrived'}")
    if settings and (silent := [name for name in settings.sources if not recorder.samples[name]]):
        raise HarstreamError("failed", f"the recording lacks {', '.join(silent)}: {listener.problem or 'no samples'}")


def _capture(listener: "Listener", recorder: "Recorder", delay: float) -> None:
    heard = starts = time.monotonic() + delay
    with closing(listener.batches()) as batches, progress_bar() as advance:
        for batch in batches:
            enter = listener.live and enter_pressed()  # An Enter during the countdown is read here and ignored.
            if (wait := starts - time.monotonic()) > 0:
                advance(f"get ready: {math.ceil(wait)}", 0)
                continue
            for name, samples in batch:
                recorder.write(name, samples)
                heard = time.monotonic()
            advance("recording (Enter ends it)" if recorder.samples else "waiting for data", recorder.progress)
            if recorder.progress == 1 or enter:
                return
            if listener.live and time.monotonic() - heard > SILENCE_S:
                raise HarstreamError(
                    "failed", f"no data for {SILENCE_S} s: {listener.problem or 'the sensor is silent'}"
                )
