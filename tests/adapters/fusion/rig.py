"""Sensors with simulated clocks and a simulated network, and their recordings."""

import json
from dataclasses import dataclass

import numpy as np

from harstream_adapters import Samples
from harstream_adapters.formats.hsr import Encoder
from harstream_adapters.fusion.fuser import Fuser, replay

EPOCH = 1_800_000_000.0
AXES = ("acc_x (m/s^2)", "acc_y (m/s^2)", "acc_z (m/s^2)")
QUICKEST_S = 0.002


@dataclass
class Network:
    """A sensor's clock, and the way from it to the host."""

    offset_s: float = 0.0
    drift: float = 0.0
    jitter_s: float = 0.01  # The mean of the extra delay.
    rows: int = 1  # In a packet.
    seed: int = 0

    def clock(self, true_time):
        return self.offset_s + true_time * (1 + self.drift)

    def packets(self, channels, true_time, values):
        starts = np.arange(0, len(values), self.rows)
        sent = true_time[np.minimum(starts + self.rows, len(values)) - 1]
        delays = QUICKEST_S + np.random.default_rng(self.seed).exponential(self.jitter_s, len(sent))
        arrivals, clock, values = (
            EPOCH + np.maximum.accumulate(sent + delays),
            self.clock(true_time),
            np.float32(values),
        )
        return [
            Samples(channels, values[at : at + self.rows], clock[at : at + self.rows], arrival)
            for at, arrival in zip(starts.tolist(), arrivals.tolist(), strict=True)
        ]

    def telling_time(self, seconds, rate_hz=50, without=(0, 0)):
        """Packets whose values are the true time at which they were measured."""
        time = np.arange(0, seconds, 1 / rate_hz)
        parts = time[time < without[0]], time[time >= without[1]]
        return [packet for part in parts for packet in self.packets(AXES, part, np.tile(part[:, None], 3))]


def fuse(sources, stride_s=1.0, rate_hz=None):
    return list(replay(Fuser(sources, rate_hz, stride_s), sources))


def column(runs, name):
    """Seconds since `EPOCH`, and the values, wherever the channel is present."""
    having = [run for run in runs if name in run.channels]
    time = np.concatenate([run.time for run in having]) - EPOCH
    return time, np.concatenate([run.values[:, run.channels.index(name)] for run in having])


def write_fused(folder, sources):
    folder.mkdir(parents=True)
    (folder / "fused.json").write_text(json.dumps({"sources": list(sources)}))
    for name, packets in sources.items():
        (folder / f"{name}.hsr").write_bytes(b"".join(map(Encoder().encode, packets)))
    return folder
