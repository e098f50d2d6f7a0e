"""Each stream's sensitivity and hold time: as configured, or as `tune` has set them since."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from harstream.config.tables import StreamConfig
from harstream.errors import HarstreamError, storing
from harstream.locations import TUNING
from harstream.protocol.requests import Hold, Sensitivity
from harstream.store import disk

log = logging.getLogger(__name__)


class Tuning(msgspec.Struct, frozen=True):
    sensitivity: Sensitivity
    occupancy_hold_s: Hold

    @classmethod
    def of(cls, config: StreamConfig) -> "Tuning":
        return cls(config.sensitivity, config.occupancy_hold_s)


class _Choice(msgspec.Struct, frozen=True):
    chosen: Tuning
    configured: Tuning  # The choice holds until the configuration says something else, so the later change wins.


class Tunings:
    """The methods that touch the disk block."""

    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / TUNING
        self._choices: dict[str, _Choice] = {}
        self.load()

    def of(self, stream: str, config: StreamConfig) -> Tuning:
        choice, configured = self._choices.get(stream), Tuning.of(config)
        return choice.chosen if choice and choice.configured == configured else configured

    def load(self) -> None:
        self._choices = {}
        try:
            self._choices = msgspec.json.decode(self._path.read_bytes(), type=dict[str, _Choice])
        except FileNotFoundError:
            pass
        except (OSError, ValueError, RecursionError) as error:
            log.warning("%s cannot be read, so the configured sensitivities hold: %s", self._path, error)

    def save(self, stream: str, config: StreamConfig, chosen: Tuning) -> None:
        self._write(self._choices | {stream: _Choice(chosen, Tuning.of(config))})

    def drop_overruled(self, streams: Mapping[str, StreamConfig]) -> None:
        """Otherwise a choice would come back when the edit that overruled it is undone."""
        configured = {name: Tuning.of(config) for name, config in streams.items()}
        kept = {name: one for name, one in self._choices.items() if configured.get(name) in (one.configured, None)}
        if kept != self._choices:
            self._choices = kept
            with suppress(HarstreamError):  # A full disk must not stop a start or a reload.
                self._write(kept)

    def _write(self, choices: dict[str, _Choice]) -> None:
        with storing(f"cannot write {self._path}"):
            disk.make_folder(self._path.parent)
            disk.replace(self._path, msgspec.json.encode(choices))
        self._choices = choices
