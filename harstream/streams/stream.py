"""One named stream: a source, the pipelines on it, and its health."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping

import msgspec

from harstream.config.addresses import stream_claims
from harstream.config.tables import Corrections, StreamConfig
from harstream.datasets.recordings import csi_senders
from harstream.errors import HarstreamError, explained
from harstream.history.suggestions import Watcher
from harstream.pipeline.inference import Answer, Batcher
from harstream.pipeline.pipeline import Observer, Pipeline
from harstream.pipeline.resampler import Block, Start
from harstream.pipeline.windows import Window
from harstream.protocol.messages import Activity, Health, Occupancy, Publish, StreamState, StreamStatus
from harstream.streams.health import Backlog, StreamHealth
from harstream.streams.occupancy import OccupancyTimer
from harstream.streams.recent import RecentSignal
from harstream.streams.slot import Slot
from harstream_adapters import ConnectionPool, Samples, Source, open_source
from harstream_adapters.source import FusedSource
from harstream_models import UNKNOWN
from harstream_models.model import Floats

log = logging.getLogger(__name__)

GONE_AFTER_SILENCES = 2  # A shorter silence changes the stream's health, but does not end its activity.
RETRY_S = 2
CORRECTIONS = Corrections()
FINISHED = "the input has ended"

UNTURNED: Mapping[str, Floats] = {}

Listener = Callable[[Samples], None]


class Stream(Observer):
    def __init__(
        self,
        name: str,
        config: StreamConfig,
        slot: Slot,
        batcher: Batcher,
        publish: Publish,
        pool: ConnectionPool | None = None,
        corrections: Corrections = CORRECTIONS,
    ) -> None:
        self.name, self.config, self.slot = name, config, slot
        self.channels: tuple[str, ...] = ()  # As the sensor last sent them.
        self.whole = False  # False while a fused stream lacks a source, and so some of its channels.
        self.monitor = StreamHealth(time.monotonic())
        self.claims = list(stream_claims(name, config))
        self._publish, self._pool, self._backlog = publish, pool, Backlog()
        self.source = self._open_source()
        self._model = slot.current
        self.monitor.model_fault = self._model.fault
        self.recent = RecentSignal(corrections, self._model.recipe)
        # The first pipeline gives the stream's label.
        self.pipelines = [Pipeline(name, self._model, batcher, publish, self)]
        self.watcher: Watcher | None = None  # Of unknown movements.
        self._arrival: float | None = None
        self._listeners: list[Listener] = []
        self._first_senders: dict[int, str] = {}  # By source. They stand in where a model names no senders.
        self._ended: str | None = None
        self._announced: Health | None = None
        self._timer = OccupancyTimer(config.occupancy_hold_s)
        self._occupied: bool | None = None  # As last published.

    async def start(self) -> str | None:
        """Returns why the source cannot start. A live one is then tried again until it does."""
        self._task = asyncio.create_task(self._serve())
        await asyncio.sleep(0)
        return self._ended if self._ended != FINISHED else None

    async def stop(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])
        self._interrupt()
        self._lose_signal()
        self.recent.clear()
        if self._announced:
            self._publish(msgspec.structs.replace(self.health(), state="down", rate_hz=0, reason="stopped"))

    def listen(self, listener: Listener) -> None:
        self._listeners = [*self._listeners, listener]  # A new list, because `push` may be iterating over the old.

    def unlisten(self, listener: Listener) -> None:
        self._listeners = [other for other in self._listeners if other != listener]

    def push(self, samples: Samples) -> float | None:
        """Returns the sensor time until which the source may gather samples, which costs far less than each alone."""
        now = time.monotonic()
        self.monitor.received(samples, now)
        self._backlog.tick(now)
        self.channels, self.whole, self._arrival = samples.channels, not samples.absent, samples.arrival
        if self.slot.current is not self._model:
            self.follow_model()
        due = None
        try:
            for pipeline in self.pipelines:
                own = pipeline.push(samples)
                if due is None or (own is not None and own < due):
                    due = own
            self.monitor.fault = None
        except HarstreamError as error:
            self._interrupt()
            self.monitor.refused(samples, error.message)
        for listener in self._listeners:
            listener(samples)
        return None if self._listeners else due

    def follow_model(self) -> None:
        """A swap keeps the samples already gathered, unless the new version cuts its windows differently."""
        model = self.slot.current
        if model is not self._model:
            for pipeline in self.pipelines:
                if pipeline.switch(model):
                    self.monitor.start_afresh()
            self._model = model
            self.monitor.swapped(model.fault)

    def tune(self, sensitivity: int, occupancy_hold_s: float) -> None:
        self.pipelines[0].emitter.sensitivity, self._timer.hold_s = sensitivity, occupancy_hold_s
        self._publish_occupancy()

    def admit(self, window: Window) -> float | None:
        if not self.source.live:
            return time.time()
        arrival = self._arrival or time.time()
        if self._backlog.too_old(arrival, self._model.recipe.hop_s):
            self.monitor.skipped(time.monotonic())
            return None
        return arrival

    def message_time(self, sensor_time: float) -> float:
        return time.time()

    def on_signal(self, step: Start | Block) -> None:
        pipeline = self.pipelines[0]
        if type(step) is Start:
            self.recent.follow(pipeline.model.recipe, pipeline.channels)
        orientation, arrival = pipeline.orientation, self._arrival if self.source.live else None
        self.recent.add(step, arrival or time.time(), orientation.rotations if orientation else UNTURNED)

    def on_start(self) -> None:
        self.monitor.stuck = False

    def on_answer(self, answer: Answer, activity: Activity) -> None:
        self.monitor.answered(answer, max(0.0, time.time() - answer.time))
        if (watcher := self.watcher) and (answer.novelty > 1 or watcher.episode):
            watcher.observe(answer)
        if activity.motion is None:
            self._timer.lose_signal(time.monotonic())
        else:
            self._timer.observe(activity.moving, answer.model.recipe.hop_s)
        if self._timer.occupied is not self._occupied:
            self._publish_occupancy()

    def on_failure(self, cause: str) -> None:
        self.monitor.unanswered(f"{cause}; try `rollback`" if self._model.number else cause)

    def review(self, *, announce: bool = False) -> None:
        """Notice a silence, and publish the stream's health if it has changed."""
        now = time.monotonic()
        self._backlog.tick(now)
        self.recent.expire()
        self.monitor.batch_s = self.source.stats.batch_s
        if (silences := self.monitor.silences(now)) > GONE_AFTER_SILENCES:
            self._interrupt()
        if silences > 1:
            self.monitor.start_afresh()
        if (senders := self.senders()) and self._model.all_labels:
            self._first_senders = senders | self._first_senders
        (state, reason), last = self._judge(now, senders), self._announced
        changed = last is None or (state, reason) != (last.state, last.reason)
        if changed and last:
            level = logging.INFO if state == "up" else logging.WARNING
            log.log(level, "stream %s is %s%s", self.name, state, f": {reason}" if reason else "")
        if state == "down" or self.monitor.starved(self._model.recipe):
            self._lose_signal()
        if announce:
            self._publish_occupancy()
        if changed or announce:
            self._announced = self._health(now, state, reason)
            self._publish(self._announced)

    def health(self) -> Health:
        now = time.monotonic()
        return self._health(now, *self._judge(now, self.senders()))

    def occupancy(self) -> Occupancy:
        return Occupancy(
            stream=self.name,
            occupied=self._timer.occupied,
            sensitivity=self.pipelines[0].emitter.sensitivity,
            occupancy_hold_s=self._timer.hold_s,
        )

    def status(self) -> StreamStatus:
        health, emitter, stats = self.health(), self.pipelines[0].emitter, self.source.stats
        latest = None if health.state == "down" else emitter.latest
        if latest and latest.label not in (UNKNOWN, *self.slot.current.labels):  # A swap has taken the name away.
            latest = None
        return StreamStatus(
            **msgspec.structs.asdict(health),
            model=self.slot.name,
            format=self.source.format,
            sender=stats.following,
            label=latest.label if latest else None,
            moving=latest.moving if latest else None,
            motion=latest.motion if latest else None,
            occupied=None if health.state == "down" else self._timer.occupied,
            sensitivity=emitter.sensitivity,
            occupancy_hold_s=self._timer.hold_s,
            events={label: self.pipelines[0].tally.counts[label] for label in self.slot.current.events},
            samples=self.monitor.samples,
            windows=emitter.count,
            dropped=dict(stats.dropped) | dict(self.monitor.dropped),
        )

    def senders(self) -> dict[int, str]:
        """The CSI sender that each source follows, by the source's number."""
        sources = self.source.sources.values() if isinstance(self.source, FusedSource) else (self.source,)
        return {number: sender for number, one in enumerate(sources) for sender in csi_senders(one.stats.following)}

    def _judge(self, now: float, senders: dict[int, str]) -> tuple[StreamState, str | None]:
        if self._ended and not self.monitor.model_fault:
            return "down", self._ended
        change, dead = self._sender_change(senders) if senders else None, self.pipelines[0].dead_channels
        return self.monitor.judge(now, self._model.recipe, self.source.problem, change, dead)

    def _health(self, now: float, state: StreamState, reason: str | None) -> Health:
        monitor = self.monitor
        rate_hz = 0 if monitor.silences(now) > 1 else round(monitor.rate_hz, 2)
        drift = round(monitor.drift.level, 3)
        return Health(
            stream=self.name, state=state, rate_hz=rate_hz, reason=reason, drift=drift, drifted=monitor.drift.alarm
        )

    def _sender_change(self, senders: dict[int, str]) -> str | None:
        """A warning if the CSI is from a sender that did not teach the model, which holds for one placement only."""
        metadata = self._model.metadata
        known = (metadata.senders or tuple(self._first_senders.values())) if metadata and metadata.all_labels else ()
        if known and (others := [sender for sender in senders.values() if sender not in known]):
            change = f"it has changed from the sender {', '.join(known)} to {', '.join(others)}"
            return f"{change}; set `mac` to keep to the old one, or `adapt` the model to the new one"
        return None

    def _lose_signal(self) -> None:
        self._timer.lose_signal(time.monotonic())
        if self._occupied is not None:
            self._publish_occupancy()

    def _publish_occupancy(self) -> None:
        self._occupied = self._timer.occupied
        self._publish(self.occupancy())

    def _interrupt(self) -> None:
        for pipeline in self.pipelines:
            pipeline.interrupt()

    def _open_source(self) -> Source | FusedSource:
        source = open_source(self.config, self.push, self._pool, self._taught)
        if self.slot.current.recipe.sensor.clocked or self.config.rate or source.live:
            return source
        # A table's rows have no clock, so their replay needs a pace.
        return open_source(msgspec.structs.replace(self.config, rate=1), self.push, self._pool, self._taught)

    def _taught(self) -> tuple[str, ...]:
        metadata = self.slot.current.metadata
        return metadata.channels if metadata else ()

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
