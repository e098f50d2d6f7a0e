"""What a user may say about a source."""

from typing import Annotated, Any, Literal

import msgspec

from harstream_adapters.samples import SensorError

Positive = Annotated[float, msgspec.Meta(gt=0, le=1e6)]


class SourceSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    source: str = ""
    format: str | None = None  # Detected when left out.
    columns: tuple[str, ...] | None = None  # For lines that have no header.
    signal: tuple[str, ...] | None = None  # The channels to take from a table, whatever their names and values suggest.
    units: dict[str, str] = {}  # By sensor, where the data does not state them: {"acc": "g", "time": "ms"}.
    rate: Positive | None = None  # Samples a second, for data with no clock.
    arrays: tuple[str, ...] = ()  # Those to read of a NumPy, MATLAB or JSON file that holds several recordings.
    mac: str | None = None  # The sender to follow; otherwise the dominant one.
    node: str | int | None = None  # The ID of the RuView node or WitMotion WiFi sensor to follow; otherwise the first.
    chip: str | None = None  # Overrides the chip that a Nexmon packet names.
    platform: Literal["ios", "android", "unknown"] | None = None  # Whose signs and units Sensor Logger's data follow.
    sender: str | None = None  # The IP address, or address:port, to follow on a port that several devices send to.
    allow: tuple[str, ...] = ()  # The IP addresses or networks that may send. Empty admits all.
    token: str | None = None  # The secret that an HTTP push must carry.
    baud: Annotated[int, msgspec.Meta(gt=0, le=20_000_000)] | None = None  # Searched for when left out.
    speed: Positive = 1.0
    loop: bool = False
    format_settings: dict[str, Any] = {}  # For the plug-in that `format` names, which checks them.
    transport_settings: dict[str, Any] = {}  # The same, for the plug-in that `source` names.
    sources: "dict[str, SourceSettings]" = {}  # Instead of `source`: those that a fused stream is made of, by name.

    @property
    def taught(self) -> tuple[str, ...]:
        """The channels of the model that the samples are for. No user says this, so only `ForModel` has any."""
        return ()

    def for_model(self, channels: tuple[str, ...]) -> "SourceSettings":
        """Settings under which a table's first values cannot take these channels away. `signal` overrules them."""
        if self.signal or not channels:
            return self
        return ForModel(**{key: getattr(self, key) for key in SourceSettings.__struct_fields__}, taught=channels)

    def singles(self, place: str = "") -> "dict[str, SourceSettings]":
        """The sources that this one is fused from, or else itself, by their tables' names if its own is `place`."""
        return {f"{place}.sources.{name}": one for name, one in self.sources.items()} or {place: self}


class ForModel(SourceSettings, frozen=True, kw_only=True):
    taught: tuple[str, ...] = ()


def own_settings(plugin: object, name: str, key: str, table: dict[str, Any]) -> Any:
    """The stream's table `key` as the plug-in's struct `Settings`, or None if it has no such struct."""
    kind = getattr(plugin, "Settings", None)
    known = [field.encode_name for field in msgspec.structs.fields(kind)] if kind else []
    if unknown := [given for given in table if given not in known]:
        raise SensorError(f"{key}: unknown key `{unknown[0]}`; '{name}' takes {', '.join(known) or 'no settings'}")
    try:
        return msgspec.convert(table, kind) if kind else None
    except msgspec.ValidationError as error:
        raise SensorError(f"{key} of '{name}': {error}") from None
