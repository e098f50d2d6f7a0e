"""The command that saves a sensor's signal."""

import math
import os
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from harstream.cli.changing import enter_pressed
from harstream.cli.display import progress_bar, say, say_json
from harstream.cli.link import LINK, ConfigFile, Link, Source, chosen, positive
from harstream.cli.options import STREAMING, Json, Streaming
from harstream.errors import HarstreamError

if TYPE_CHECKING:
    from harstream.cli.listening import Listener
    from harstream.recorder import Recorder

SILENCE_S = 15  # A recording ends when its sensor has sent nothing for this long.
COUNTDOWN_S = 3


def record(
    *source: Source,
    out: Path,
    seconds: float = 30,
    delay: float | None = None,
    config: ConfigFile = None,
    where: Streaming = STREAMING,
    link: Link = LINK,
    json: Json = False,
) -> None:
    """Save a recording of a source or a running stream. Enter or Ctrl-C ends it early, and keeps it.

    Args:
        out: The folder to save it in, such as DATA/LABEL.
        seconds: How long to record, in sensor time.
        delay: Seconds of countdown. Otherwise 3, when a person at a terminal records a live source.
    """
    from harstream.cli.listening import Listener
    from harstream.recorder import Recorder

    settings = chosen(source, config, where, link)
    listener, recorder = Listener(settings, where), Recorder(out, positive(seconds), settings)
    if delay is not None and not 0 <= delay < math.inf:
        raise HarstreamError("bad_request", "--delay must be a number, 0 or more")
    delay = COUNTDOWN_S * os.isatty(0) if delay is None else delay
    try:
        with suppress(KeyboardInterrupt), closing(recorder):
            _capture(listener, recorder, delay if listener.live else 0)
    finally:  # Whatever went wrong, what came before it is kept.
        count, lasted = recorder.samples.total(), round(recorder.progress * seconds, 2)
        if count:
            summary = {"file": str(recorder.path), "samples": count, "seconds": lasted}
            say_json(summary) if json else say(f"saved {recorder.path}: {count} samples, {lasted:g} s")
    if not count:
        raise HarstreamError("failed", f"nothing was recorded: {listener.problem or 'no samples arrived'}")
    if settings and (silent := [name for name in settings.sources if not recorder.samples[name]]):
        raise HarstreamError("failed", f"the recording lacks {', '.join(silent)}: {listener.problem or 'no samples'}")


def _capture(listener: "Listener", recorder: "Recorder", delay: float) -> None:
    heard = starts = time.monotonic() + delay
    with closing(listener.batches()) as batches, progress_bar() as advance:
        for batch in batches:
            enter = listener.live and enter_pressed()  # One pressed in the countdown is dropped.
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
