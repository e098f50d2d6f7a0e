"""What every CSI format's decoder has in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Generic

from harstream_adapters.csi.framing import Framer, Grammar, Shape
from harstream_adapters.csi.packets import CsiPackets
from harstream_adapters.csi.senders import parse_mac
from harstream_adapters.csi.steady import SteadySignal
from harstream_adapters.samples import Rows, Tally
from harstream_adapters.settings import SourceSettings

_BULK = 2**15


@cache
def _keep_freed_memory() -> None:
    """Stop glibc from handing each chunk's scratch arrays back to the kernel, which triples the cost of a file.

    Once it has freed a mapped block, it keeps up to twice that block's size (mallopt(3), M_MMAP_THRESHOLD).
    """
    bytes(2**22)


class CsiDecoder(ABC):
    """Give the bytes either to `feed`, for the steady signal, or to `packets`, for what the tool stored."""

    def __init__(self, settings: SourceSettings) -> None:
        self.tally = Tally()
        self.on_packets: Callable[[list[CsiPackets]], None] | None = None  # Sees the raw packets behind `feed` too.
        self._signal = SteadySignal(None if settings.mac is None else parse_mac(settings.mac), self.tally)

    @abstractmethod
    def _decode(self, data: bytes, boundary: bool) -> list[CsiPackets]:
        """The packets that `data` completes, in groups that are not empty."""

    def packets(self, data: bytes, *, boundary: bool = False) -> list[CsiPackets]:
        """Every valid packet that `data` completes. Pass `boundary` at the end of a datagram or of the input."""
        if len(data) >= _BULK:
            _keep_freed_memory()
        groups = self._decode(data, boundary)
        for group in groups:
            self.tally.packets += len(group.order)
        if self.on_packets:
            self.on_packets(groups)
        return groups

    def feed(self, data: bytes, *, boundary: bool = False) -> list[Rows]:
        return self._signal.rows(self.packets(data, boundary=boundary))

    def finish(self) -> list[Rows]:
        return self._signal.rows(self.packets(b"", boundary=True), final=True)


class FramedDecoder(CsiDecoder, Generic[Shape]):
    """For a format whose records state their length."""

    grammar: Grammar[Shape]

    def __init__(self, settings: SourceSettings) -> None:
        super().__init__(settings)
        self._split = Framer(self.grammar, self.tally).split
