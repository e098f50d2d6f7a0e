"""A configured source, served on the running asyncio loop."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from harstream_adapters import formats, transports
from harstream_adapters.imu.units import check_units
from harstream_adapters.reader import Reader
from harstream_adapters.samples import SensorError, Tally
from harstream_adapters.settings import SourceSettings
from harstream_adapters.transports.intake import Consumer, Intake


def check_single(settings: SourceSettings, base: Path) -> SourceSettings:
    if settings.format:
        formats.load(settings.format).Decoder(settings)
    if settings.chip:
        formats.load("nexmon").Decoder(settings)
    if settings.mac is not None:
        formats.load("esp32").Decoder(settings)
    check_units(settings.units)
    if settings.columns is not None and (not settings.columns or settings.format not in (None, "text")):
        raise SensorError('`columns` needs one name for each column, and fits only `format = "text"`')
    transport, address = transports.find(settings.source)
    for key in transports.OWN_SETTINGS - set(transport.settings):
        if getattr(settings, key) != getattr(SourceSettings(), key):
            users = " and ".join(row.example for row in transports.TRANSPORTS.values() if key in row.settings)
            raise SensorError(f"`{key}` has no effect on the source {settings.source!r}; it is for {users}")
    return replace(settings, source=transport.prefix + transport.load().check(address, settings, base))


class Source:
    """Calls `on_samples` from the loop, which it never blocks."""

    def __init__(
        self,
        settings: SourceSettings,
        on_samples: Consumer,
        *,
        reader: Callable[[SourceSettings], Reader] = Reader,
    ) -> None:
        self._transport, self._address = transports.find(settings.source)
        self._intake = Intake(settings, on_samples, reader)
        self.live = self._transport.live

    async def run(self) -> None:
        """Serve until cancelled or the input ends. Raises SensorError if it can never work; otherwise reconnects."""
        await self._transport.load().serve(self._address, self._intake)

    def finish(self) -> None:
        """After `run` has been cancelled: give up the rows that wait for later ones."""
        if self.live:
            reader = self._intake.reader
            faults = reader.tally.dropped.copy(), reader.tally.first_fault
            self._intake.deliver(reader.interrupt() + reader.finish())
            if reader.tally.packets:  # The record that we have just cut off is not the sensor's fault.
                reader.tally.dropped, reader.tally.first_fault = faults

    @property
    def problem(self) -> str | None:
        """Why no samples come, or what is wrong with those that do, for as long as it holds."""
        return self._intake.problems()

    @property
    def format(self) -> str | None:
        return self._intake.reader.format

    @property
    def tally(self) -> Tally:
        """The counts only rise, but the object may be replaced: ask for it each time."""
        tally = self._intake.reader.tally
        if self.started and self._intake.device:
            tally.device = self._intake.device
            if not (tally.senders or self.settings.mac):
                tally.following = tally.device
        return tally

    @property
    def started(self) -> bool:
        """Whether there have been samples."""
        return self._intake.latest is not None

    @property
    def settings(self) -> SourceSettings:
        """With what the transport has found out, such as the baud rate."""
        return self._intake.settings
