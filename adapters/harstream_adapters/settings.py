"""What a user may say about a source."""

from typing import Annotated

import msgspec

Positive = Annotated[float, msgspec.Meta(gt=0, le=1e6)]


class SourceSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    source: str = ""
    format: str | None = None  # Detected when left out.
    columns: tuple[str, ...] | None = None  # For lines that have no header.
    units: dict[str, str] = {}  # By sensor, where the data does not state them: {"acc": "g", "time": "ms"}.
    rate: Positive | None = None  # Samples a second, for data with no clock.
    mac: str | None = None  # The sender to follow; otherwise the dominant one.
    chip: str | None = None  # Overrides the chip that a Nexmon packet names.
    baud: Annotated[int, msgspec.Meta(gt=0)] = 115200
    speed: Positive = 1.0
    loop: bool = False
