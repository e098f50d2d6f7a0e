"""Reads labelled recordings into a lesson."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from harstream import limits, names
from harstream.errors import HarstreamError
from harstream.learning.dataset import Recording
from harstream.requests import Attachment
from harstream.windows.timeline import Stretch, stretches
from harstream_adapters import SensorError, SourceSettings, read_samples
from harstream_models.lesson import Lesson, Take
from harstream_models.recipe import Recipe
from harstream_models.report import Progress
from harstream_models.version import Card, Floats


def read_lesson(
    recordings: Sequence[Recording],
    model: Card | Recipe,
    settings: SourceSettings,
    progress: Progress,
    unlabelled: Sequence[Path] = (),
) -> tuple[Lesson, list[str]]:
    """The lesson, and notes on what was left out. A new model takes the channels of the first recording."""
    recipe, channels, labels = (
        (model.recipe, model.channels, [*model.labels]) if isinstance(model, Card) else (model, (), [])
    )
    everything = [*recordings, *(Recording(Attachment(name=names.printable(str(path))), path) for path in unlabelled)]
    takes, spare, skipped, shown = list[Take](), list[Floats](), list[str](), set[str]()
    for number, (about, content, domain) in enumerate(everything):
        with naming(about.name):
            samples = read_samples(content, settings)
            first = next(samples, None)
            channels = channels or (first.channels if first else ())
            found = stretches(chain([first], samples), recipe, channels) if first else []
        usable = False
        for label, signal in _parts(found, about, recipe):
            if label is not None and (label := names.label(label, labels)) not in shown:
                shown.add(label)
                labels.append(label)
            if 2 * len(signal) >= recipe.window_samples:
                usable = True
                spare.append(signal) if label is None else takes.append(Take(label, signal, number, domain))
        if not usable:
            skipped.append(about.name)
        if len(set(labels)) > limits.LABELS:
            raise HarstreamError("limit", f"a model holds at most {limits.LABELS} labels")
        progress((number + 1) / len(everything))
    lesson, notes = Lesson(channels, takes, spare), []
    if skipped:
        examples = ", ".join(skipped[:3]) + ", ..." * (len(skipped) > 3)
        notes.append(f"skipped {len(skipped)} of {len(everything)} recordings, shorter than half a window: {examples}")
    notes += [f"{label} was not taught: none of its recordings is long enough" for label in shown - set(lesson.labels)]
    return lesson, notes


@contextmanager
def naming(recording: str) -> Iterator[None]:
    """Errors inside say which recording they are about."""
    try:
        yield
    except (HarstreamError, SensorError) as error:
        message = str(error) if recording in str(error) else f"{recording}: {error}"
        raise HarstreamError("bad_input", message) from None


def _parts(found: list[Stretch], about: Attachment, recipe: Recipe) -> Iterator[tuple[str | None, Floats]]:
    for start, signal in found:
        if not about.spans:
            yield about.label, signal
        for span in about.spans:
            first, last = (max(0, round((edge - start) * recipe.rate_hz)) for edge in (span.start, span.end))
            yield span.label, signal[first:last].copy()  # A view would keep the whole recording in memory.
