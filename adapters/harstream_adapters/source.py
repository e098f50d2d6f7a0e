"""A stream's source, single or fused: checked from its settings, and served on the running asyncio loop."""

import asyncio
import re
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from msgspec.structs import asdict, replace

from harstream_adapters import formats, transports
from harstream_adapters.formats.csi.senders import parse_mac
from harstream_adapters.formats.imu.units import check_units
from harstream_adapters.fusion.fuser import FUSED, MAX_RATE_HZ, MAX_SOURCES, Fuser, SourceObserver, combined_stats
from harstream_adapters.reader import Reader
from harstream_adapters.samples import DecodeStats, Samples, SensorError
from harstream_adapters.settings import SourceSettings
from harstream_adapters.transports.intake import Consumer, Intake, Waiting
from harstream_adapters.transports.pool import ConnectionPool, conflict

LIVE_STRIDE_S = 0.02
_NAME = re.compile(r"[^\W_]\w{0,39}")

Taught = Callable[[], tuple[str, ...]]  # Gives the channels of the model that is being served.


def check_source(settings: SourceSettings, base: Path) -> SourceSettings:
    """Validate without opening any device, and make paths absolute from `base`."""
    return (_check_fused if settings.sources else _check_single)(settings, base)


def open_source(
    settings: SourceSettings, on_samples: Consumer, pool: ConnectionPool | None = None, taught: Taught = tuple
) -> "Source | FusedSource":
    """Sources that are given the same pool share their serial devices and ports."""
    if settings.sources:
        return FusedSource(settings, on_samples, pool, taught=taught)
    return Source(settings, on_samples, pool, reader=partial(_reader_for, taught, ""))


def _reader_for(taught: Taught, prefix: str, settings: SourceSettings) -> Reader:
    return Reader(settings.for_model(tuple(name.removeprefix(prefix) for name in taught() if name.startswith(prefix))))


def _check_single(settings: SourceSettings, base: Path) -> SourceSettings:
    Reader(settings)  # Readers and decoders check their own settings as they are made.
    if settings.format:
        formats.new_decoder(settings.format, settings)
    if settings.chip:
        formats.new_decoder("nexmon", SourceSettings(chip=settings.chip))
    if settings.mac is not None:
        parse_mac(settings.mac)
    check_units(settings.units)
    if settings.columns is not None and (not settings.columns or settings.format not in (None, "text")):
        raise SensorError('`columns` needs one name for each column, and fits only `format = "text"`')
    return replace(settings, source=transports.check(settings, base))


def _check_fused(settings: SourceSettings, base: Path) -> SourceSettings:
    for key, default in asdict(SourceSettings()).items():
        if key not in ("sources", "rate") and getattr(settings, key) != default:
            raise SensorError(f"`{key}` has no effect beside `sources`; move it into the table of one source")
    if not 2 <= len(settings.sources) <= MAX_SOURCES:
        raise SensorError(f"`sources` takes 2 to {MAX_SOURCES} tables; for one sensor, set `source` instead")
    if (settings.rate or 0) > MAX_RATE_HZ:
        raise SensorError(f"the `rate` of a fused stream is at most {MAX_RATE_HZ:g}")
    checked: dict[str, SourceSettings] = {}
    for name, one in settings.sources.items():
        try:
            checked[name] = _check_part(name, one, checked, base)
        except SensorError as error:
            raise SensorError(f"sources.{name}: {error}") from None
    return replace(settings, sources=checked)


def _check_part(name: str, one: SourceSettings, earlier: dict[str, SourceSettings], base: Path) -> SourceSettings:
    if not _NAME.fullmatch(name) or name != name.casefold():
        raise SensorError("the name goes into those of channels and files; use up to 40 small letters, digits and _")
    if one.sources:
        raise SensorError("a source cannot have `sources` of its own")
    if one.speed != 1:
        raise SensorError("sources are aligned by when their samples arrive, so `speed` must be 1")
    one = _check_single(one, base)
    for other, settings in earlier.items():
        if reason := conflict(settings, one):
            raise SensorError(f"it cannot run beside {other}: {reason}")
        telling = ("source", "sender", "mac", "node", "columns", "signal")
        if all(getattr(settings, key) == getattr(one, key) for key in telling):
            raise SensorError(
                f"it would hear the same as {other}; give each its own `source`, `sender`, `node`, `mac` or `columns`"
            )
    return one


class Source:
    """Calls `on_samples` from the loop, which it never blocks."""

    def __init__(
        self,
        settings: SourceSettings,
        on_samples: Consumer,
        pool: ConnectionPool | None = None,
        *,
        reader: Callable[[SourceSettings], Reader] = Reader,
    ) -> None:
        self._settings, self._pool = settings, pool or ConnectionPool()
        self._intake = Intake(settings, on_samples, reader)
        self.live = transports.find(settings.source)[0].live

    async def run(self) -> None:
        """Serve until cancelled or the input ends. Raises SensorError if it can never work; otherwise reconnects."""
        await self._pool.serve(self._intake, self._settings)

    def finish(self) -> None:
        """After `run` has been cancelled: give up the rows that wait for later ones."""
        if self.live:
            reader = self._intake.reader
            faults = reader.stats.dropped.copy(), reader.stats.first_fault
            self._intake.deliver(reader.interrupt() + reader.finish())
            if reader.stats.packets:  # The record that we have just cut off is not the sensor's fault.
                reader.stats.dropped, reader.stats.first_fault = faults

    @property
    def problem(self) -> str | None:
        """Why no samples come, or what is wrong with those that do, for as long as it holds."""
        return self._intake.problems()

    @property
    def fault(self) -> bool:
        """Whether something keeps samples from coming, as opposed to the sensor not having sent any yet."""
        cause = self._intake.problem or self._intake.why_no_samples()
        return cause is not None and not isinstance(cause, Waiting)

    @property
    def format(self) -> str | None:
        return self._intake.reader.format

    @property
    def stats(self) -> DecodeStats:
        """The counts only rise, but the object may be replaced: ask for it each time."""
        stats = self._intake.reader.stats
        if self.started and self._intake.device:
            stats.device = self._intake.device
            if not (stats.senders or self.settings.mac):
                stats.following = stats.device
        return stats

    @property
    def started(self) -> bool:
        """Whether there have been samples."""
        return self._intake.latest is not None

    @property
    def settings(self) -> SourceSettings:
        """With what the transport has found out, such as the baud rate."""
        return self._intake.settings


class FusedSource:
    """Used like a `Source`. One that fails leaves the others running, and shows in `problem`."""

    live, format = True, FUSED

    def __init__(
        self,
        settings: SourceSettings,
        on_samples: Consumer,
        pool: ConnectionPool | None = None,
        *,
        on_source_samples: SourceObserver | None = None,
        taught: Taught = tuple,
    ) -> None:
        pool = pool or ConnectionPool()
        self.settings = settings
        self.fuser = Fuser(settings.sources, settings.rate, LIVE_STRIDE_S, on_source_samples)
        self.sources = {
            name: Source(one, partial(self._fuse, name), pool, reader=partial(_reader_for, taught, f"{name}_"))
            for name, one in settings.sources.items()
        }
        self._on_samples = on_samples
        self._failures: dict[str, str] = {}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for name in self.sources:
                group.create_task(self._run_one(name))
        self.finish()
        if self._failures:
            raise SensorError("; ".join(f"source {name}: {cause}" for name, cause in self._failures.items()))

    def finish(self) -> None:
        for one in self.sources.values():
            one.finish()
        for samples in self.fuser.finish():
            self._on_samples(samples)

    @property
    def problem(self) -> str | None:
        now, problems = time.time(), []
        for name in self.sources:
            if cause := self.problem_of(name):
                problems.append(f"source {name}: {cause}")
            elif complaint := self.fuser.complaint(name, now):
                problems.append(f"source {name} {complaint}")
        return "; ".join(problems) or None

    @property
    def fault(self) -> bool:
        return all(name in self._failures or one.fault for name, one in self.sources.items())

    def problem_of(self, name: str) -> str | None:
        return self._failures.get(name) or self.sources[name].problem

    @property
    def stats(self) -> DecodeStats:
        all_stats = {name: one.stats for name, one in self.sources.items()}
        total = combined_stats(all_stats)
        if all(one.started for one in self.sources.values()):  # Before that, each start would change `following`.
            total.following = _by_source({name: one.following for name, one in all_stats.items()})
            total.device = _by_source({name: one.device for name, one in all_stats.items()})
        return total

    async def _run_one(self, name: str) -> None:
        try:
            await self.sources[name].run()
        except SensorError as error:
            self._failures[name] = str(error)

    def _fuse(self, name: str, samples: Samples) -> None:
        for run in self.fuser.push(name, samples):
            self._on_samples(run)


def _by_source(values: dict[str, str | None]) -> str | None:
    return ", ".join(f"{name}: {value}" for name, value in values.items() if value) or None
