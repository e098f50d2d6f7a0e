"""Simulated CSI: fixed paths, and one that a moving body lengthens. It shows behaviour, not real accuracy."""

from dataclasses import dataclass

import numpy as np

from harstream.pipeline.resampler import walk
from harstream_adapters import Samples
from harstream_models.recipe import load_recipe

WAVELENGTH_M, LIGHT = 0.123, 3e8
RATE_HZ = load_recipe("csi").rate_hz


def swing(metres, hertz):
    return lambda time: metres * np.sin(2 * np.pi * hertz * time)


def once(metres, seconds, swings, *starts):
    """A gesture, made at each of `starts`."""

    def path(time):
        phase = np.clip((time[:, None] - starts) / seconds, 0, 1)
        return (metres * np.sin(np.pi * phase) * np.sin(np.pi * swings * phase)).sum(1)

    return path


EMPTY = swing(0, 0)
ACTIVITIES = {"empty": EMPTY, "swaying": swing(0.04, 0.4), "waving": swing(0.03, 1.5)}
GESTURES = {"push": (0.12, 2.0, 1), "shake": (0.04, 1.2, 6)}


@dataclass(frozen=True)
class Room:
    seed: int = 0
    antennas: int = 1
    tones: int = 24
    packets_hz: float = 50
    noise: float = 0.02  # Of the channel's amplitude, on each tone of each packet.
    rssi: bool = True
    weak_antenna_db: float = 0  # How much weaker the last antenna's fixed paths are.
    echo_turns: float = 0  # How far the phase of one fixed path has moved, as when furniture is moved.

    @property
    def channels(self):
        tones = (f"rx{rx}_tx0_tone{tone} (dB)" for rx in range(self.antennas) for tone in range(self.tones))
        return (*tones, *["rssi (dBm)"] * self.rssi)

    def signal(self, path, seconds, take=0):
        """As a model gets it: each packet's gain removed, in dB, and resampled."""
        own, rng = np.random.default_rng(self.seed), np.random.default_rng([self.seed, take, 1])
        time = np.cumsum(rng.uniform(0.5, 1.5, int(seconds * self.packets_hz))) / self.packets_hz
        offsets_hz = np.linspace(-9e6, 9e6, self.tones)
        turns = own.uniform(size=(4, self.antennas, 1)) + np.array([0, 5, 11, 17])[:, None, None] * offsets_hz / LIGHT
        paths = np.exp(2j * np.pi * turns)
        fixed = np.tensordot([1, 0.3 * np.exp(2j * np.pi * self.echo_turns), 0.2], paths[:3], 1)
        fixed[-1] *= 10 ** (-self.weak_antenna_db / 20)
        length = path(time) * (1 + 0.1 * np.sin(0.7 * time + take))  # Nobody repeats a movement exactly.
        channel = (fixed + 0.2 * paths[3] * np.exp(2j * np.pi * length / WAVELENGTH_M)[:, None, None]).reshape(
            len(time), -1
        )
        power = np.abs(channel + self.noise * rng.standard_normal((*channel.shape, 2)).view(complex)[..., 0]) ** 2
        gain = power.mean(1, keepdims=True)
        rssi = np.round(10 * np.log10(gain) - 60 + rng.normal(0, 0.3, gain.shape))
        values = np.hstack([10 * np.log10(power / gain), rssi])[:, : len(self.channels)].astype(np.float32)
        samples = Samples(channels=self.channels, values=values, time=time)
        _, *blocks = walk([samples], load_recipe("csi"), self.channels)
        return np.concatenate([block.values for block in blocks])
