"""One named flow: source -> timeline -> ring -> batcher -> narrator."""

import asyncio
import logging
import time
from collections.abc import Callable

import msgspec

from harstream.config import StreamConfig
from harstream.errors import HarstreamError, explained
from harstream.messages import Health, StreamStatus
from harstream.serving.backlog import Backlog
from harstream.serving.batcher import Answer, Batcher
from harstream.serving.narrator import Narrator, Publish
from harstream.serving.slot import Served, Slot
from harstream.serving.vitals import Vitals
from harstream.windows.sliding import Ring
from harstream.windows.timeline import Start, Timeline
from harstream_adapters import Samples, open_source

log = logging.getLogger(__name__)

GONE_AFTER_SILENCES = 2  # A shorter pause in arrival touches only the stream's health.

Listener = Callable[[Samples], None]


class Stream:
    def __init__(self, name: str, config: StreamConfig, slot: Slot, batcher: Batcher, publish: Publish) -> None:
        self.name, self.config, self.slot = name, config, slot
        self.channels: tuple[str, ...] = ()  # As the sensor last sent them.
        self.whole = False  # Whether those are all that it has: a fused stream may lack a source.
        self.vitals = Vitals(time.monotonic())
        self.source = open_source(config, self.take)
        if slot.current.recipe.kind == "table" and not (config.rate or self.source.live):  # A replay needs a pace.
            self.source = open_source(msgspec.structs.replace(config, rate=1), self.take)
        self._batcher, self._publish = batcher, publish
        self._served, self._backlog = slot.current, Backlog()
        self._narrator = Narrator(name, publish, self._served.recipe)
        self._path: tuple[Timeline, Ring] | None = None
        self._wanted: tuple[str, ...] = ()
        self._listeners: list[Listener] = []
        self._sender: str | None = None  # Whom it followed when the present version began to serve.
        self._ended: str | None = None
        self._announced: Health | None = None

    async def start(self) -> None:
        """Raises if the source can never work."""
        self._task = asyncio.create_task(self.source.run())
        await asyncio.sleep(0)
        if self._task.done() and (error := self._task.exception()):
            raise HarstreamError("bad_input", f"stream {self.name}: {explained(error) or error!r}")
        self._task.add_done_callback(self._on_end)

    async def stop(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])
        self._interrupt()
        if self._announced:
            self._publish(msgspec.structs.replace(self.health(), state="down", rate_hz=0, reason="stopped"))

    def listen(self, listener: Listener) -> None:
        self._listeners = [*self._listeners, listener]  # A new list: the old one may be being walked.

    def unlisten(self, listener: Listener) -> None:
        self._listeners = [other for other in self._listeners if other != listener]

    def review(self, *, announce: bool = False) -> None:
        """Publish the stream's health if it has changed."""
        self._backlog.attend(time.monotonic())
        if self._path and self.vitals.silences(time.monotonic()) > GONE_AFTER_SILENCES:
            self._interrupt()
        self._sender = self._sender or self.source.tally.following
        health, last = self.health(), self._announced
        changed = last is None or (health.state, health.reason) != (last.state, last.reason)
        if changed and last:
            level = logging.INFO if health.state == "up" else logging.WARNING
            log.log(level, "stream %s is %s%s", self.name, health.state, f": {health.reason}" if health.reason else "")
        if changed or announce:
            self._announced = health
            self._publish(health)

    def health(self) -> Health:
        vitals = self.vitals
        state, reason = vitals.judge(time.monotonic(), self._served.recipe, self.source.problem or self._stranger())
        if self._ended:
            state, reason = "down", self._ended
        rate_hz = 0 if vitals.silences(time.monotonic()) > 1 else round(vitals.rate_hz, 2)
        drift = round(vitals.drift, 3)
        return Health(
            stream=self.name, state=state, rate_hz=rate_hz, reason=reason, drift=drift, drifted=vitals.drifted
        )

    def status(self) -> StreamStatus:
        health, latest, tally = self.health(), self._narrator.latest, self.source.tally
        return StreamStatus(
            **msgspec.structs.asdict(health),
            model=self.slot.name,
            format=self.source.format,
            sender=tally.following,
            label=latest.label if latest and health.state != "down" else None,
            moving=latest.moving if latest and health.state != "down" else None,
            samples=self.vitals.samples,
            windows=self._narrator.told,
            dropped=dict(tally.dropped) | dict(self.vitals.dropped),
        )

    def take(self, samples: Samples) -> float | None:
        """Returns the sensor time until which the source may gather samples, which costs far less than each alone."""
        now, served = time.monotonic(), self.slot.current
        self.vitals.heard(samples, now)
        self._backlog.attend(now)
        self.channels, self.whole = samples.channels, not samples.absent
        try:
            timeline, ring = self._path_for(served)
            for step in timeline.push(samples):
                if type(step) is Start:
                    self._batcher.flush()
                    self._narrator.interrupt()
                if window := ring.take(step):
                    arrival = samples.arrival if self.source.live and samples.arrival else time.time()
                    if self.source.live and self._backlog.too_old(arrival, served.recipe.hop_s):
                        self.vitals.skipped(now)
                    else:
                        self._batcher.add(served, self._wanted, window, arrival, self._on_answer)
            self.vitals.fault = None
        except HarstreamError as error:
            self.vitals.fault = error.message
            self.vitals.dropped["unusable"] += len(samples.values)
            self._interrupt()
        for listener in self._listeners:
            listener(samples)
        return self._path[0].due if self._path and not self._listeners else None

    def _stranger(self) -> str | None:
        """What a model was taught holds for one sender's place."""
        if self._served.labels and self._sender not in (None, sender := self.source.tally.following):
            return f"it has changed from the sender {self._sender} to {sender}; set `mac` to keep to one"
        return None

    def _path_for(self, served: Served) -> tuple[Timeline, Ring]:
        """A swap keeps the samples already gathered, unless the new version cuts its windows differently."""
        wanted = served.card.channels if served.card else self.channels
        if served is not self._served or (wanted is not self._wanted and wanted != self._wanted):
            self._batcher.flush()
            if (served.recipe, wanted) != (self._served.recipe, self._wanted):
                self._narrator.interrupt(served.recipe)
                self._path = None
            self._served, self._wanted, self._sender = served, wanted, None
            self.vitals.drift, self.vitals.drifted = 0.0, False
        if self._path is None:
            self._path = Timeline(served.recipe, wanted), Ring(served.recipe, len(wanted))
        return self._path

    def _on_answer(self, answer: Answer | str) -> None:
        if isinstance(answer, str):
            self._narrator.interrupt()
            self.vitals.unanswered(f"{answer}; try `rollback`" if self._served.number else answer)
            return
        self._narrator.tell(answer)
        self.vitals.answered(answer, max(0.0, time.time() - answer.arrival))

    def _interrupt(self) -> None:
        self._batcher.flush()
        self._narrator.interrupt()
        self._path = None

    def _on_end(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled():
            error = task.exception()
            self._ended = str(explained(error) or repr(error)) if error else "the input has ended"
            self._interrupt()
            self.review()
