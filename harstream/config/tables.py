"""The configuration's tables, and the errors that say how to mend one."""

import difflib
import re
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import msgspec
from msgspec import Meta, inspect

from harstream import limits, locations, names
from harstream.protocol.requests import Hold, Sensitivity
from harstream.store.folder import KEPT_VERSIONS
from harstream_adapters import SourceSettings
from harstream_common.plugins import Registry
from harstream_common.validation import in_words
from harstream_models.extras import how_to_install
from harstream_models.features.motion import SENSITIVITY

T = TypeVar("T", bound=msgspec.Struct)
Level = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_-]{1,64}\Z")]
Prefix = Annotated[str, Meta(pattern=r"\A([\w-]+(/[\w-]+)*)?\Z", max_length=200)]
_HOST = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-fA-F]*:[0-9a-fA-F]*:[\w:.%]*", re.ASCII)
_FILES = ("password_file", "ca_file", "cert_file", "key_file")
# For each type of field: the values that TOML gives for it, and how to write one.
_SPELLINGS: dict[type[inspect.Type], tuple[tuple[type, ...], str]] = {
    inspect.StrType: ((str,), 'text in quotes, such as "hall"'),
    inspect.IntType: ((int,), "a whole number, without quotes"),
    inspect.FloatType: ((int, float), "a number, without quotes"),
    inspect.BoolType: ((bool,), "true or false, without quotes"),
    **dict.fromkeys((inspect.VarTupleType, inspect.ListType), ((list,), 'a list, such as ["one", "two"]')),
    **dict.fromkeys((inspect.DictType, inspect.StructType), ((dict,), 'a table, such as { key = "value" }')),
}


class OutputError(ValueError):
    pass


_BUILT_IN = {name: f"harstream.outputs.{name}:" for name in ("zeromq", "metrics", "web", "mqtt")}
OUTPUTS = Registry("output", "harstream.outputs", _BUILT_IN, OutputError, callables=("serve",))


class Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class StreamConfig(SourceSettings, frozen=True, kw_only=True):
    model: str = ""  # By default the stream's name.
    recipe: str | None = None
    sensitivity: Sensitivity = SENSITIVITY
    occupancy_hold_s: Hold = 120


class Endpoints(Table, frozen=True, kw_only=True):
    publish: str = msgspec.field(default_factory=lambda: f"ipc://{locations.runtime_folder()}/events")
    control: str = msgspec.field(default_factory=lambda: f"ipc://{locations.runtime_folder()}/control")
    metrics: str = "127.0.0.1:9477"
    web: str = "127.0.0.1:9478"


class Security(Table, frozen=True, kw_only=True):
    keys: str | None = None  # The folder that `harstream keys` made.
    metrics_token_file: str | None = None


class Learning(Table, frozen=True, kw_only=True):
    keep_versions: Annotated[int, Meta(ge=2, le=1000)] = KEPT_VERSIONS
    patience_s: Annotated[float, Meta(gt=0, le=86_400)] = 600  # For a worker that reports no progress.


class HistorySettings(Table, frozen=True, kw_only=True):
    keep_days: Annotated[float, Meta(ge=0, le=3660)] = 7  # 0 turns it off, and deletes it.
    max_mb: Annotated[float, Meta(ge=1, le=2000)] = 50


class Corrections(Table, frozen=True, kw_only=True):
    """What each stream keeps of its signal, in memory."""

    keep_minutes: Annotated[float, Meta(ge=0, le=limits.CAPTURE_S / 60)] = 3  # 0 keeps nothing, and no event either.
    keep_events: Annotated[int, Meta(ge=0, le=100)] = 10
    keep_events_hours: Annotated[float, Meta(gt=0, le=168)] = 24
    max_mb: Annotated[float, Meta(gt=0, le=100)] = 2


class Broker(Table, frozen=True, kw_only=True):
    host: str
    box: Level  # This daemon's name on the broker. It has no default, because every new Raspberry Pi has one host name.
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    username: str | None = None
    password_file: str | None = None
    tls: bool | None = None  # By default on, if a certificate is named or the port is 8883.
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    discovery_prefix: Prefix = "homeassistant"  # "" turns discovery off.
    commands: bool = False  # Whoever may publish on the broker can then send them.

    def files(self) -> list[Path]:
        return [Path(name) for key in _FILES if (name := getattr(self, key))]

    def checked(self, base: Path) -> Self:
        """With the defaults filled in, and with absolute paths. Raises ValueError."""
        if not _HOST.fullmatch(self.host):
            raise ValueError('host: give only a name or an address, such as "broker.local"; `port` and `tls` are keys')
        for key, needed in (("password_file", "username"), ("key_file", "cert_file")):
            if getattr(self, key) and not getattr(self, needed):
                raise ValueError(f"{key}: set {needed} too")
        certified = bool(self.ca_file or self.cert_file)
        if certified and self.tls is False:
            raise ValueError("tls: it is false, but a certificate is named")
        files = {key: base / Path(name).expanduser() for key in _FILES if (name := getattr(self, key))}
        for key, path in files.items():
            if not path.is_file():
                raise ValueError(f"{key}: there is no file {path}")
        if not find_spec("paho"):
            raise ValueError(f"MQTT needs paho-mqtt; {how_to_install('mqtt')}")
        tls = (certified or self.port == 8883) if self.tls is None else self.tls
        port = self.port or (8883 if tls else 1883)
        return msgspec.structs.replace(self, tls=tls, port=port, **{key: str(path) for key, path in files.items()})


class Config(Table, frozen=True, kw_only=True):
    """As `load_config` returns it, every path is absolute."""

    state_dir: str = msgspec.field(default_factory=lambda: str(locations.state_folder()))
    endpoints: Endpoints = msgspec.field(default_factory=Endpoints)
    security: Security = Security()
    learning: Learning = Learning()
    history: HistorySettings = HistorySettings()
    corrections: Corrections = Corrections()
    mqtt: Broker | None = None
    outputs: dict[str, dict[str, Any]] = {}  # The tables of plug-ins, which `output_settings` checks.
    streams: dict[str, StreamConfig] = {}

    def models(self) -> dict[Path, str | None]:
        """Each model folder, and the recipe that it starts from if it is empty."""
        recipes: dict[Path, str | None] = {}
        for stream in self.streams.values():
            recipes[Path(stream.model)] = stream.recipe or recipes.get(Path(stream.model))
        return recipes


def output_settings(name: str, table: dict[str, Any]) -> msgspec.Struct | None:
    """A plug-in output's table as its own struct `Settings`, or None if it has no such struct. Raises ValueError."""
    if name in _BUILT_IN:
        raise ValueError(f"it is built in; set it up in {'[mqtt]' if name == 'mqtt' else '[endpoints]'}")
    if not (kind := getattr(OUTPUTS.load(name), "Settings", None)):
        if table:
            raise ValueError(f"unknown key `{min(table)}`; this output takes no settings")
        return None
    with OUTPUTS.blaming(name):
        try:
            settings: msgspec.Struct = convert(table, kind)
        except ValueError as error:
            raise OutputError(error) from None
    return settings


def convert(table: dict[str, Any], kind: type[T]) -> T:
    """Raises ValueError, with the key and the fix. An unknown key is an error, even if the struct would ignore it."""
    try:
        if table.keys() <= set(kind.__struct_encode_fields__):
            return msgspec.convert(table, kind)
        cause = "it has an unknown key"
    except msgspec.ValidationError as error:
        cause = in_words(error)
    place, cause = next(_faults(table, inspect.type_info(kind), ""), ("", cause))
    raise ValueError(f"{names.printable(place.removeprefix('.'))}: {cause}" if place else cause)


def _faults(value: Any, expected: inspect.Type, place: str) -> Iterator[tuple[str, str]]:
    """Where a value differs from its type, and what to write instead."""
    if isinstance(expected, inspect.UnionType):
        options = [option for option in expected.types if not isinstance(option, inspect.NoneType)]
        expected = options[0] if len(options) == 1 else expected
    allowed, spelling = _SPELLINGS.get(type(expected), ((), ""))
    if allowed and type(value) not in allowed:
        yield place, f"write it as {spelling}"
    elif isinstance(expected, inspect.StructType):
        yield from _field_faults(value, expected, place)
    elif isinstance(expected, inspect.DictType):
        for key, item in value.items():
            yield from _faults(item, expected.value_type, f"{place}.{key}")
    elif isinstance(expected, inspect.VarTupleType | inspect.ListType):
        for number, item in enumerate(value):
            yield from _faults(item, expected.item_type, f"{place}[{number}]")


def _field_faults(table: dict[str, Any], expected: inspect.StructType, place: str) -> Iterator[tuple[str, str]]:
    known = [field.encode_name for field in expected.fields]
    yield from ((place, _unknown_key(key, known)) for key in table if key not in known)
    for field, declared in zip(expected.fields, msgspec.structs.fields(expected.cls), strict=True):
        key = field.encode_name
        if key in table:
            yield from _faults(table[key], field.type, f"{place}.{key}")
            try:  # The type is right, but the value may be out of range.
                msgspec.convert(table[key], declared.type)
            except msgspec.ValidationError as error:
                yield f"{place}.{key}", in_words(error)
        elif field.required:
            yield place, f"add the key `{key}`"


def _unknown_key(key: str, known: Sequence[str]) -> str:
    if close := difflib.get_close_matches(key.lower(), known, 1, cutoff=0.7):
        return f"unknown key `{key}`; did you mean `{close[0]}`?"
    homes: dict[str, type[msgspec.Struct]]
    homes = {"the top of the file, above the first table": Config, "a [streams.NAME] table": StreamConfig}
    homes |= {f"[{kind.__name__.lower()}]": kind for kind in (Endpoints, Security, Learning, Corrections)} | {
        "[history]": HistorySettings
    }
    if home := next((home for home, kind in homes.items() if key in kind.__struct_fields__), None):
        return f"`{key}` does not belong here; move it to {home}"
    return f"unknown key `{key}`; the keys here are {', '.join(known)}"
