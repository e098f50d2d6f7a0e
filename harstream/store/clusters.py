"""A cluster of unknown movement as bytes, for the history's file and for the worker.

`mean` and `variance` are of its windows' features. `signature` and `probe`, which is the features of a fixed noise,
tell which features those are.
"""

from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from harstream_models.recurring import MOST_TIMES, MOST_WINDOWS, Cluster, Summary

FLOAT = np.dtype("<f4")
UnixTime = Annotated[float, Meta(ge=0, le=1e11)]


class _Stored(msgspec.Struct):
    id: Annotated[str, Meta(pattern=r"\A[0-9a-f]{6}\Z")]
    times: Annotated[tuple[tuple[UnixTime, UnixTime], ...], Meta(min_length=1, max_length=MOST_TIMES)]
    dismissed: bool
    windows: Annotated[int, Meta(ge=1, le=MOST_WINDOWS)]
    mean: bytes
    variance: bytes
    signature: str
    probe: bytes

    def __post_init__(self) -> None:
        mean, variance, probe = (np.frombuffer(one, FLOAT) for one in (self.mean, self.variance, self.probe))
        if not (len(mean) == len(variance) <= len(probe) and np.isfinite([mean, variance]).all()) or any(variance < 0):
            raise ValueError("its statistics are not sound")


def encode(cluster: Cluster) -> bytes:
    summary = cluster.summary
    mean, variance, probe = (one.astype(FLOAT).tobytes() for one in (summary.mean, summary.variance, cluster.probe))
    fields = cluster.id, cluster.times, cluster.dismissed, summary.windows, mean, variance, cluster.signature, probe
    return msgspec.msgpack.encode(_Stored(*fields))


def decode(content: bytes) -> Cluster:
    one = msgspec.msgpack.decode(content, type=_Stored)
    mean, variance, probe = (np.frombuffer(values, FLOAT) for values in (one.mean, one.variance, one.probe))
    return Cluster(one.id, Summary(one.windows, mean, variance), one.times, one.signature, probe, one.dismissed)
