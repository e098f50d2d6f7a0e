"""The command that tells whether a sensor works."""

from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from harstream.cli.display import say, say_json, say_table
from harstream.cli.link import LINK, ConfigFile, Link, Source, chosen, positive
from harstream.cli.options import STREAMING, Json, Streaming
from harstream.errors import HarstreamError

if TYPE_CHECKING:
    from harstream_adapters.diagnostics.survey import Survey


def inspect(
    *source: Source,
    seconds: float = 5,
    plot: Path | None = None,
    config: ConfigFile = None,
    where: Streaming = STREAMING,
    link: Link = LINK,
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
    found = survey(chosen(source, config, where, link), where, positive(seconds))
    if json:
        say_json(msgspec.structs.replace(found, excerpt=None))
    elif found.packets:
        say_survey(found)
        for line in ("", *found.config.splitlines()) if found.config else ():
            say(line)
    if not found.packets:
        raise HarstreamError("failed", found.verdict)
    if plot:
        pictures.signal(found, plot)


def say_survey(found: "Survey") -> None:
    from harstream.pipeline.channels import listed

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
