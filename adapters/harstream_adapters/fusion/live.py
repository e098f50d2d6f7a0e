"""Several live sources, served as one."""

import asyncio
import re
import time
from functools import partial
from pathlib import Path

from msgspec.structs import asdict, replace

from harstream_adapters.fusion.fuser import FUSED, MAX_RATE_HZ, MAX_SOURCES, Fuser, Overhear, combined
from harstream_adapters.samples import Samples, SensorError, Tally
from harstream_adapters.settings import SourceSettings
from harstream_adapters.source import Source, check_single
from harstream_adapters.transports.intake import Consumer

STRIDE_S = 0.02
_NAME = re.compile(r"[^\W_]\w{0,39}")


def check_fused(settings: SourceSettings, base: Path) -> SourceSettings:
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
            checked[name] = _check_one(name, one, checked, base)
        except SensorError as error:
            raise SensorError(f"sources.{name}: {error}") from None
    return replace(settings, sources=checked)


def _check_one(name: str, one: SourceSettings, earlier: dict[str, SourceSettings], base: Path) -> SourceSettings:
    if not _NAME.fullmatch(name) or name != name.casefold():
        raise SensorError("the name goes into those of channels and files; use up to 40 small letters, digits and _")
    if one.sources:
        raise SensorError("a source cannot have `sources` of its own")
    if one.speed != 1:
        raise SensorError("sources are aligned by when their samples arrive, so `speed` must be 1")
    one = check_single(one, base)
    for other, settings in earlier.items():
        if (settings.source, settings.sender, settings.mac) == (one.source, one.sender, one.mac):
            raise SensorError(f"it would hear the same as {other}; give each its own `source`, `sender` or `mac`")
    return one


class FusedSource:
    """Used like a `Source`. One that fails leaves the others running, and shows in `problem`."""

    live, format = True, FUSED

    def __init__(self, settings: SourceSettings, on_samples: Consumer, overhear: Overhear | None = None) -> None:
        self.settings = settings
        self.fuser = Fuser(settings.sources, settings.rate, STRIDE_S, overhear)
        self.sources = {name: Source(one, partial(self._hear, name)) for name, one in settings.sources.items()}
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

    def problem_of(self, name: str) -> str | None:
        return self._failures.get(name) or self.sources[name].problem

    @property
    def tally(self) -> Tally:
        tallies = {name: one.tally for name, one in self.sources.items()}
        total = combined(tallies)
        if all(one.started for one in self.sources.values()):  # Or each source's start would look like a takeover.
            total.following = ", ".join(f"{n}: {one.following}" for n, one in tallies.items() if one.following) or None
            total.device = ", ".join(f"{n}: {one.device}" for n, one in tallies.items() if one.device) or None
        return total

    async def _run_one(self, name: str) -> None:
        try:
            await self.sources[name].run()
        except SensorError as error:
            self._failures[name] = str(error)

    def _hear(self, name: str, samples: Samples) -> None:
        for run in self.fuser.push(name, samples):
            self._on_samples(run)
