"""One named flow: source -> timeline -> ring -> batcher -> narrator."""

import asyncio
import logging
import time
from collections.abc import Callable

import msgspec

from harstream.config import claims
from harstream.config.file import StreamConfig
from harstream.daemon.backlog import Backlog
from harstream.daemon.health import StreamHealth
from harstream.daemon.slot import Slot
from harstream.datasets.senders import csi_senders
from harstream.errors import HarstreamError, explained
from harstream.pipeline.batcher import Answer, Batcher
from harstream.pipeline.dead_channels import DeadChannels
from harstream.pipeline.events import EventEmitter, Publish
from harstream.pipeline.timeline import Start, Timeline
from harstream.pipeline.windows import Ring
from harstream.protocol.messages import Health, StreamStatus
from harstream_adapters import ConnectionPool, Samples, Source, open_source
from harstream_adapters.source import FusedSource

log = logging.getLogger(__name__)

GONE_AFTER_SILENCES = 2  # A shorter pause in arrival touches only the stream's health.
RETRY_S = 2
FINISHED = "the input has ended"

Listener = Callable[[Samples], None]


class Stream:
    def __init__(
        self,
        name: str,
        config: StreamConfig,
        slot: Slot,
        batcher: Batcher,
        publish: Publish,
        pool: ConnectionPool | None = None,
    ) -> None:
        self.name, self.config, self.slot = name, config, slot
        self.channels: tuple[str, ...] = ()  # As the sensor last sent them.
        self.whole = False  # Whether those are all that it has: a fused stream may lack a source.
        self.vitals = StreamHealth(time.monotonic())
        self.claims = list(claims.of_stream(name, config))
        self._pool = pool
        self.source = self._open_source()
        self._batcher, self._publish = batcher, publish
        self._served, self._backlog = slot.current, Backlog()
        self.vitals.model_fault = self._served.fault
        self._emitter = EventEmitter(name, publish, self._served.recipe)
        self._path: tuple[Timeline, Ring, DeadChannels] | None = None
        self._wanted: tuple[str, ...] = ()
        self._listeners: list[Listener] = []
        self._first_senders: dict[int, str] = {}  # By source. They stand in where a model names none.
        self._ended: str | None = None
        self._announced: Health | None = None

    async def start(self) -> str | None:
        """Returns why the source cannot start. A live one is then tried again until it does."""
        self._task = asyncio.create_task(self._serve())
        await asyncio.sleep(0)
        return self._ended if self._ended != FINISHED else None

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
        if self.vitals.silences(time.monotonic()) > 1:
            self.vitals.start_afresh()
        if self._served.labels:
            self._first_senders = self._senders() | self._first_senders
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
        dead = path[2].names if (path := self._path) else ()
        state, reason = vitals.judge(time.monotonic(), self._served.recipe, self.source.problem, self._stranger(), dead)
        if self._ended and not vitals.model_fault:
            state, reason = "down", self._ended
        rate_hz = 0 if vitals.silences(time.monotonic()) > 1 else round(vitals.rate_hz, 2)
        drift = round(vitals.drift, 3)
        return Health(
            stream=self.name, state=state, rate_hz=rate_hz, reason=reason, drift=drift, drifted=vitals.drifted
        )

    def status(self) -> StreamStatus:
        health, latest, stats = self.health(), self._emitter.latest, self.source.stats
        return StreamStatus(
            **msgspec.structs.asdict(health),
            model=self.slot.name,
            format=self.source.format,
            sender=stats.following,
            label=latest.label if latest and health.state != "down" else None,
            moving=latest.moving if latest and health.state != "down" else None,
            samples=self.vitals.samples,
            windows=self._emitter.told,
            dropped=dict(stats.dropped) | dict(self.vitals.dropped),
        )

    def take(self, samples: Samples) -> float | None:
        """Returns the sensor time until which the source may gather samples, which costs far less than each alone."""
        now = time.monotonic()
        self.vitals.heard(samples, now)
        self._backlog.attend(now)
        self.channels, self.whole = samples.channels, not samples.absent
        self.follow_model()
        served = self._served
        try:
            timeline, ring, dead = self._path or self._new_path()
            for step in timeline.push(samples):
                if type(step) is Start:
                    self._batcher.flush()
                    self._emitter.interrupt()
                    self.vitals.stuck = False
                if window := ring.take(step):
                    dead.observe(window.values, moving=self.vitals.moving)
                    arrival = samples.arrival if self.source.live and samples.arrival else time.time()
                    if self.source.live and self._backlog.too_old(arrival, served.recipe.hop_s):
                        self.vitals.skipped(now)
                    else:
                        self._batcher.add(served, self._wanted, window, arrival, self._on_answer)
            self.vitals.fault = None
        except HarstreamError as error:
            self._interrupt()
            self.vitals.refused(samples, error.message)
        for listener in self._listeners:
            listener(samples)
        return self._path[0].due if self._path and not self._listeners else None

    def follow_model(self) -> None:
        """A swap keeps the samples already gathered, unless the new version cuts its windows differently."""
        served = self.slot.current
        wanted = served.metadata.channels if served.metadata else self.channels
        if served is not self._served or (wanted is not self._wanted and wanted != self._wanted):
            self._batcher.flush()
            if (served.recipe, wanted) != (self._served.recipe, self._wanted):
                self._emitter.interrupt(served.recipe)
                self._path = None
                self.vitals.start_afresh()
            self._served, self._wanted = served, wanted
            self.vitals.swapped(served.fault)

    def _senders(self) -> dict[int, str]:
        """The CSI sender that each source follows."""
        sources = self.source.sources.values() if isinstance(self.source, FusedSource) else (self.source,)
        return {number: sender for number, one in enumerate(sources) for sender in csi_senders(one.stats.following)}

    def _stranger(self) -> str | None:
        """What a model was taught holds for one sender's place."""
        metadata = self._served.metadata
        known = (metadata.senders or tuple(self._first_senders.values())) if metadata and metadata.labels else ()
        if known and (strangers := [sender for sender in self._senders().values() if sender not in known]):
            change = f"it has changed from the sender {', '.join(known)} to {', '.join(strangers)}"
            return f"{change}; set `mac` to keep to the old one, or `adapt` the model to the new one"
        return None

    def _new_path(self) -> tuple[Timeline, Ring, DeadChannels]:
        recipe, wanted = self._served.recipe, self._wanted
        if self._served.fault:
            raise HarstreamError("storage", self._served.fault)
        self._path = Timeline(recipe, wanted), Ring(recipe, len(wanted)), DeadChannels(recipe, wanted)
        return self._path

    def _on_answer(self, answer: Answer | str) -> None:
        if isinstance(answer, str):
            self._emitter.interrupt()
            self.vitals.unanswered(f"{answer}; try `rollback`" if self._served.number else answer)
            return
        self._emitter.tell(answer)
        self.vitals.answered(answer, max(0.0, time.time() - answer.arrival))

    def _interrupt(self) -> None:
        self._batcher.flush()
        self._emitter.interrupt()
        self._path = None

    def _open_source(self) -> Source | FusedSource:
        source = open_source(self.config, self.take, self._pool)
        if not self.slot.current.recipe.sensor.clocked and not (
            self.config.rate or source.live
        ):  # A replay needs a pace.
            return open_source(msgspec.structs.replace(self.config, rate=1), self.take, self._pool)
        return source

    async def _serve(self) -> None:
        while True:
            try:
                await self.source.run()
                self._ended = FINISHED
            except Exception as error:
                self._ended = str(explained(error) or repr(error))
            self._interrupt()
            if self._announced:
                self.review()
            if self._ended == FINISHED or not self.source.live:
                return
            await asyncio.sleep(RETRY_S)  # A port may come free, and an address may come up after the daemon.
            self.source, self._ended = self._open_source(), None
