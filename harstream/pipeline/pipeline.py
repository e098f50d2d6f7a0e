"""One time scale on one source: samples -> resampler -> windows -> model -> smoother -> activities and events.

A model's events are spotted in the resampled signal, beside the windows.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from harstream.errors import HarstreamError
from harstream.pipeline.channels import DeadChannels
from harstream.pipeline.events import Emit, EventEmitter, Smoother
from harstream.pipeline.inference import Answer, Batcher, LoadedModel
from harstream.pipeline.reorientation import Reorienter
from harstream.pipeline.resampler import Block, Start, Timeline
from harstream.pipeline.spotter import Scan, StretchScanner, Tally
from harstream.pipeline.windows import Window, WindowBuffer
from harstream.protocol.messages import Activity, Event
from harstream_adapters import Samples
from harstream_models.model import Floats
from harstream_models.orientation import Orientation, rotated

T = TypeVar("T")

OUTAGE_S = 6.0  # An activity is carried across a gap of up to this length,
UNANSWERED_S = 15.0  # unless one gap after another has kept the window from filling for this long.


class Observer:
    """Follows a pipeline's windows, and dates its messages. These defaults suit a recording, and use sensor time."""

    def admit(self, window: Window) -> float | None:
        """The time for this window's messages, or None to skip the window."""
        return window.end

    def message_time(self, sensor_time: float) -> float:
        """The time for a message that no window gives: a `once`, or the `end` of an episode that is broken off."""
        return sensor_time

    def on_signal(self, step: Start | Block) -> None:
        """The resampled signal, before any message about it."""

    def on_start(self) -> None:
        """A new stretch of signal begins."""

    def on_scan(self, scan: Scan) -> None:
        """A block has been searched for events."""

    def on_answer(self, answer: Answer, activity: Activity) -> None:
        """A window's messages have been published."""

    def on_failure(self, cause: str) -> None:
        raise HarstreamError("bad_input", cause)


class Stages(NamedTuple):
    """All that holds samples, and so starts anew with another recipe or other channels."""

    timeline: Timeline
    buffer: WindowBuffer
    dead: DeadChannels


class Pipeline:
    """Windows wait in `batcher`, which pipelines on one model may share, and are answered when it is flushed."""

    def __init__(
        self, stream: str, model: LoadedModel, batcher: Batcher, publish: Emit, observer: Observer, pad: bool = False
    ) -> None:
        """With `pad`, `finish` answers a recording that is too short to fill a window."""
        self.model, self.emitter = model, EventEmitter(stream, publish, model.recipe)
        self.batcher, self._observer, self._pad = batcher, observer, pad
        self._channels = model.metadata.channels if model.metadata else ()
        self._stages: Stages | None = None
        self._moving = False
        self._reorienter = Reorienter.following(None, model)
        self._scanner = StretchScanner(model.detectors) if model.detectors else None
        self.tally, self._stretch_start = Tally(model.knobs), 0.0

    @property
    def orientation(self) -> Orientation | None:
        """How the sensors have been turned, if the model can tell."""
        return self._reorienter.orientation if self._reorienter else None

    @property
    def channels(self) -> tuple[str, ...]:
        """Those of the resampled signal."""
        return self._channels

    @property
    def dead_channels(self) -> tuple[str, ...]:
        return self._stages.dead.names if self._stages else ()

    def push(self, samples: Samples) -> float | None:
        """Returns the sensor time before which no window can end, if known. Raises if the samples cannot be used."""
        if self.model.metadata is None and samples.channels != self._channels:  # An untaught model takes any channels.
            self.interrupt()
            self._channels = samples.channels
        stages = self._stages or self._new_stages()
        if steps := stages.timeline.push(samples):
            self._advance(stages, steps)
        return stages.timeline.due

    def switch(self, model: LoadedModel) -> bool:
        """Go on with another version. Returns whether it cuts windows differently, so that the signal starts anew."""
        self.batcher.flush()
        channels = model.metadata.channels if model.metadata else self._channels
        if differs := (model.recipe, channels) != (self.model.recipe, self._channels):
            self.interrupt()
            self.emitter.smoother = Smoother(model.recipe)
        self.model, self._channels = model, channels
        self._reorienter = Reorienter.following(None if differs else self._reorienter, model)
        self.tally.follow(model.events, model.knobs)
        self._scanner = StretchScanner(model.detectors, self._scanner) if model.detectors else None
        return differs

    def interrupt(self) -> None:
        """The signal has broken off: end the present episode, and drop the samples that wait for a window."""
        self._end_episode(self.emitter.sensor_time)
        self._stages = None

    def finish(self) -> None:
        """The input has ended: answer what is left of it."""
        if stages := self._stages:
            self._advance(stages, stages.timeline.finish())
            for window in stages.buffer.padded():
                self._end_episode(window.end)
                self._submit(window)
        self.batcher.flush()
        self.interrupt()

    def _new_stages(self) -> Stages:
        recipe, channels = self.model.recipe, self._channels
        if self.model.fault:
            raise HarstreamError("storage", self.model.fault)
        self._stages = Stages(
            Timeline(recipe, channels), WindowBuffer(recipe, channels, pad=self._pad), DeadChannels(recipe, channels)
        )
        return self._stages

    def _advance(self, stages: Stages, steps: Sequence[Start | Block]) -> None:
        for step in steps:
            self._observer.on_signal(step)
            if type(step) is Start:
                self._start_stretch(step)
            elif self._scanner and type(step) is Block:
                self._spot(self._scanner, step)
            if window := stages.buffer.add(step):
                stages.dead.observe(window.values, moving=self._moving)
                self._submit(window)

    def _spot(self, scanner: StretchScanner, block: Block) -> None:
        self._observer.on_scan(scan := scanner.scan(block, self._stretch_start, self._turn))
        for found in self.tally.push(scan):
            self.batcher.flush()  # The order of the messages must not depend on the batches.
            self.emitter.once(found, self._observer.message_time(found.time))

    def _turn(self) -> Floats | None:
        if not (orientation := self.orientation):
            return None
        self.batcher.flush()  # A waiting window may show a turn, and the events must not depend on the batches.
        if not orientation.rotations:
            return None
        return rotated(np.eye(len(self._channels), dtype=np.float32), self._channels, orientation.rotations)

    def _start_stretch(self, start: Start) -> None:
        self.batcher.flush()
        self._stretch_start = start.elapsed
        if start.gap_s <= OUTAGE_S and start.elapsed - self.emitter.sensor_time <= UNANSWERED_S:
            self.emitter.suspend()
        else:
            self._end_episode(start.elapsed)
        self._observer.on_start()

    def _submit(self, window: Window) -> None:
        if (time := self._observer.admit(window)) is not None:
            if self._scanner:
                window = window._replace(fading=self._scanner.is_fading(len(window.values)))
            if self._reorienter:
                window = self._reorienter.corrected(window)
            self.batcher.add(self.model, self._channels, window, time, self._on_reply)

    def _on_reply(self, reply: Answer | str) -> None:
        if self._reorienter:
            reply = self._reorienter.checked(reply)
        if isinstance(reply, str):
            self.emitter.interrupt(self._observer.message_time(self.emitter.sensor_time))
            self._observer.on_failure(reply)
        else:
            self._moving = reply.moving
            self._observer.on_answer(reply, self.emitter.emit(reply))

    def _end_episode(self, sensor_time: float) -> None:
        self.batcher.flush()
        self.emitter.interrupt(self._observer.message_time(sensor_time))


def messages(model: LoadedModel, recording: Iterable[Samples], stream: str = "") -> Iterator[Activity | Event]:
    """What a stream would publish for these samples, as each chunk arrives, timed in seconds from the first sample."""
    found: list[Activity | Event] = []
    return _run(Pipeline(stream, model, Batcher(), found.append, Observer(), pad=True), recording, found)


def answers(
    model: LoadedModel, recording: Iterable[Samples], on_scan: Callable[[Scan], None] = lambda _: None
) -> Iterator[tuple[Answer, Activity]]:
    """Each window of these samples: the model's own answer, and the activity that a stream would publish."""
    found: list[tuple[Answer, Activity]] = []

    class Collector(Observer):
        def on_scan(self, scan: Scan) -> None:
            on_scan(scan)

        def on_answer(self, answer: Answer, activity: Activity) -> None:
            found.append((answer, activity))

    return _run(Pipeline("", model, Batcher(), lambda _: None, Collector(), pad=True), recording, found)


def _run(pipeline: Pipeline, recording: Iterable[Samples], found: list[T]) -> Iterator[T]:
    for samples in recording:
        pipeline.push(samples)
        pipeline.batcher.flush()
        yield from found
        found.clear()
    pipeline.finish()
    yield from found
