"""A fused stream's recording: a folder with one .hsr file for each source, and a list of them."""

import heapq
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated

import msgspec
from msgspec import Meta

from harstream_adapters.fusion.fuser import MAX_RATE_HZ, MAX_SOURCES, STEP_BACK_S, Fuser
from harstream_adapters.samples import Samples, SensorError

MANIFEST = "fused.json"
STRIDE_S = 1.0


class Manifest(msgspec.Struct):
    sources: Annotated[tuple[str, ...], Meta(min_length=1, max_length=MAX_SOURCES)]  # In the order of their channels.
    rate: Annotated[float, Meta(gt=0, le=MAX_RATE_HZ)] | None = None


def read_manifest(text: str) -> Manifest:
    try:
        return msgspec.json.decode(text, type=Manifest)
    except ValueError as error:
        raise SensorError(f"{MANIFEST} cannot be read: {error}") from None


def replay(fuser: Fuser, sources: Mapping[str, Iterable[Samples]]) -> Iterator[Samples]:
    """Give the fuser the sources' samples in the order in which they arrived."""
    for *_, name, samples in heapq.merge(*(_in_order(name, runs) for name, runs in sources.items())):
        yield from fuser.push(name, samples)
    yield from fuser.finish()


def _in_order(name: str, runs: Iterable[Samples]) -> Iterator[tuple[int, float, str, Samples]]:
    """Arrivals from after the host's clock was set back sort behind all from before."""
    steps_back, latest = 0, 0.0
    for samples in runs:
        arrival = samples.arrival or 0.0
        steps_back, latest = steps_back + (arrival < latest - STEP_BACK_S), arrival
        yield steps_back, arrival, name, samples
