"""Paces the demonstrations of an event by the signal itself, so that a fall gets time to get up and a wave does not.

A cue comes after a rest, and stays open until a movement has come and gone. All times are in sensor seconds.
"""

import math
from typing import NamedTuple

import numpy as np

from harstream.pipeline.resampler import Block, Start, Timeline
from harstream.protocol.messages import Cue, CuePhase
from harstream_adapters import Samples
from harstream_models.events.sensors import EventSensor, calibrated, sensors_of
from harstream_models.model import Floats
from harstream_models.recipe import Recipe

# The rest before a cue grows with how far, in g, the posture is from that of the last cue. A radio shows no posture.
AWAY, REST_S, NO_POSTURE_S = (0.2, 0.7), (3, 12), 5
# Without a rest, a cue comes after this long. Its movement must then beat the restlessness by this factor.
RESTLESS_S, ABOVE_RESTLESS = 30, 1.3
PATIENCE_S = 20  # The lesson ends if a cue gets no movement for this long.
HOLD_S, LONGEST_S = 2, 12  # A demonstration ends after this much rest, or at this length.
LEAD_S = 1.5  # Of the wait before a movement, this much belongs to its demonstration.
# Rest is below the greatest of a floor, a share of the strongest movement, and a multiple of the best rest so far.
# A radio's movements stand out far less from its rest than a worn sensor's do.
WORN_REST, RADIO_REST, ABOVE_REST = (0.12, 0.05), (0.06, 0.25), 3
NOISIEST = 2  # The best rest raises the floor by at most this factor, or a steady walk would pass for rest.
FIDGET = 0.35  # A movement below this share of another is no demonstration of the same thing.


class Demonstration(NamedTuple):
    start: float
    end: float
    strength: float


class Pacer:
    def __init__(self, recipe: Recipe, channels: tuple[str, ...], times: int) -> None:
        """With no `channels`, it takes those of the first samples."""
        self._recipe, self._channels, self.times = recipe, channels, times
        self._timeline: Timeline | None = None
        self._sensors: list[EventSensor] = []
        self._earlier: Floats | None = None  # The last block, unless a gap has come since.
        self._phase: CuePhase = "ready"
        self._stretch_start = self._now = self._since = self._moved = 0.0
        self._rest, self._peak = math.inf, 0.0
        self._posture: Floats | None = None  # At the last cue.
        self._waiting: list[float] = []  # The strengths while this cue was awaited.
        self._restless = 0.0
        self._broken = 0  # Cues that a gap has spoilt.
        self.shown: list[Demonstration] = []
        self.gave_up: str | None = None

    @property
    def done(self) -> bool:
        return len(self.shown) >= self.times or self.gave_up is not None

    @property
    def cue(self) -> Cue:
        return Cue(self._phase, min(len(self.shown) + 1, self.times), self.times)

    def push(self, samples: Samples) -> None:
        """Raises if these samples cannot show events."""
        self._channels = self._channels or samples.channels
        self._timeline = self._timeline or Timeline(self._recipe, self._channels)
        for step in self._timeline.push(samples):
            if self.done:
                return
            if isinstance(step, Start):
                self._stretch_start = self._now = step.elapsed
                self._break_off()
            else:
                self._take(step)

    def finish(self) -> None:
        """The user has ended the lesson. A movement that has come to rest counts."""
        if self._phase == "hold" and self._now > self._moved:
            self._keep()

    def _take(self, block: Block) -> None:
        began, self._now = self._now, self._stretch_start + block.total / self._recipe.rate_hz
        if np.isnan(block.values).any():  # A source of a fused stream is absent.
            self._break_off()
            return
        strength, posture = self._measure(block.values)
        self._rest = min(self._rest, strength)
        strongest = max((one.strength for one in self.shown), default=0.0)
        floor, share = RADIO_REST if self._recipe.sensor.radio else WORN_REST
        noise = min(ABOVE_REST * self._rest, NOISIEST * floor)
        if moving := strength > max(floor, noise, self._restless, share * max(strongest, self._peak)):
            self._moved = self._now
        waited, rested = self._now - self._since, self._now - max(self._since, self._moved)
        if self._phase == "hold":
            self._peak = max(self._peak, strength)
            if rested >= HOLD_S or waited >= LONGEST_S:
                self._keep()
        elif self._phase == "now":
            weakest = min((one.strength for one in self.shown), default=0.0)
            if moving and strength > max(FIDGET * weakest, ABOVE_REST * self._rest):
                self._begin(began, strength)
            elif waited >= PATIENCE_S:
                self.gave_up = f"no movement stood out in the {PATIENCE_S} s after a cue; do it once at each cue"
        elif len(self.shown) == 1 and strongest < FIDGET * strength:  # What the first cue got was only a preparation.
            self.shown.clear()
            self._begin(began, strength)
        elif rested >= self._rest_s(posture) or waited >= RESTLESS_S:
            self._posture = posture
            self._enter("now")
            if waited >= RESTLESS_S:
                self._restless = ABOVE_RESTLESS * float(np.quantile([*self._waiting, strength], 0.9))
        else:
            self._waiting.append(strength)

    def _measure(self, values: Floats) -> tuple[float, Floats]:
        """The strength of movement at the liveliest sensor, and the posture of all."""
        self._sensors = self._sensors or sensors_of(self._recipe, calibrated(self._recipe, self._channels, values))
        rows = values if self._earlier is None else np.concatenate([self._earlier, values])
        self._earlier, signals = values, [(sensor, sensor.signal(rows)) for sensor in self._sensors]
        power = max(sensor.power(signal)[-len(values) :].mean() for sensor, signal in signals)
        return math.sqrt(power), np.concatenate([sensor.posture(signal).mean(0) for sensor, signal in signals])

    def _rest_s(self, posture: Floats) -> float:
        if self._posture is None:
            return REST_S[0]
        return float(np.interp(np.linalg.norm(posture - self._posture), AWAY, REST_S)) if len(posture) else NO_POSTURE_S

    def _begin(self, time: float, strength: float) -> None:
        self._phase, self._since, self._peak = "hold", max(self._since, time - LEAD_S), strength

    def _keep(self) -> None:
        """A first demonstration that the second shows to have been a fidget is dropped, and gets another cue."""
        if len(self.shown) == 1 and self.shown[0].strength < FIDGET * self._peak:
            self.shown.clear()
        self.shown.append(Demonstration(self._since, self._now, self._peak))
        self._enter("ready")

    def _break_off(self) -> None:
        """A gap may hide a part of the movement, so its cue comes again. Nor does it count as rest."""
        self._earlier, self._moved = None, self._now
        if self._phase != "ready" or self._now - self._since > PATIENCE_S + RESTLESS_S:
            self._broken += 1
            self._enter("ready")
        if self._broken > self.times:
            self.gave_up = "the signal had gaps; check the sensor's power and its link to the box"

    def _enter(self, phase: CuePhase) -> None:
        self._phase, self._since, self._peak = phase, self._now, 0.0
        if phase == "ready":
            self._waiting, self._restless = [], 0.0
