"""What a user may say about a source."""

from typing import Annotated, Literal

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
    platform: Literal["ios", "android"] | None = None  # Whose signs and units Sensor Logger's data follow.
    sender: str | None = None  # The IP address, or address:port, to follow on a port that several devices send to.
    allow: tuple[str, ...] = ()  # The IP addresses or networks that may send. Empty admits all.
    token: str | None = None  # The secret that an HTTP push must carry.
    baud: Annotated[int, msgspec.Meta(gt=0, le=20_000_000)] | None = None  # Searched for when left out.
    speed: Positive = 1.0
    loop: bool = False
    sources: "dict[str, SourceSettings]" = {}  # Instead of `source`: those that a fused stream is made of, by name.
