"""The daemon's configuration file. Every error names the file, the key and the fix."""

import difflib
import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from harstream import keys, limits, locations, names
from harstream.config import addresses, claims
from harstream.config.broker import Broker
from harstream.errors import HarstreamError
from harstream.store.folder import INDEX, KEPT_VERSIONS
from harstream_adapters import SourceSettings, check_sharing, check_source
from harstream_common.addresses import host_and_port
from harstream_common.charsets import to_text
from harstream_models.recipe import BUILT_IN, Recipe, load_recipe

T = TypeVar("T", bound=msgspec.Struct)
_TYPES = {
    "str": 'text in quotes, such as "hall"',
    "int": "a whole number, without quotes",
    "float": "a number, without quotes",
    "bool": "true or false, without quotes",
    "array": 'a list, such as ["one", "two"]',
    "object": 'a table, such as { key = "value" }',
}


class Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class StreamConfig(SourceSettings, frozen=True, kw_only=True):
    model: str = ""  # By default the stream's name.
    recipe: str | None = None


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


class Config(Table, frozen=True, kw_only=True):
    """As `load_config` returns it, every path is absolute."""

    state_dir: str = msgspec.field(default_factory=lambda: str(locations.state_folder()))
    endpoints: Endpoints = msgspec.field(default_factory=Endpoints)
    security: Security = Security()
    learning: Learning = Learning()
    mqtt: Broker | None = None
    streams: dict[str, StreamConfig] = {}

    def models(self) -> dict[Path, str | None]:
        """Each model folder, and the recipe that it starts from if it is empty."""
        recipes: dict[Path, str | None] = {}
        for stream in self.streams.values():
            recipes[Path(stream.model)] = stream.recipe or recipes.get(Path(stream.model))
        return recipes


def load_config(path: Path) -> Config:
    with _at(str(path)):
        if path.stat().st_size > limits.CONFIG_BYTES:
            raise ValueError(f"a configuration holds at most {limits.CONFIG_BYTES >> 20} MB")
        text = to_text(path.read_bytes())
    return parse_config(text, path)


def parse_config(text: str, path: Path) -> Config:
    """As if the file at `path` held this text."""
    with _at(str(path)):
        tables = _parse(text)
        streams, base = tables.pop("streams", None), path.absolute().parent
        config = _convert(tables, Config)
        if not streams or not isinstance(streams, dict) or not all(isinstance(one, dict) for one in streams.values()):
            raise ValueError('streams: add a table for each sensor, such as [streams.hall] with source = "serial:..."')
        state_dir = _absolute(config.state_dir, base)
        security = Security(
            **{key: _absolute(v, base) for key, v in msgspec.structs.asdict(config.security).items() if v}
        )
        config = replace(
            config,
            state_dir=state_dir,
            security=security,
            endpoints=_endpoints(config.endpoints, security, base),
            streams={name: _stream(name, table, base, Path(state_dir)) for name, table in streams.items()},
        )
        if config.mqtt:
            with _at("mqtt"):
                config = replace(config, mqtt=config.mqtt.checked(base))
        if security.keys:
            with _at("security.keys"):
                keys.server_secret(Path(security.keys))
        check_sharing(config.streams)
        _check_models(config)
        _check_claims(config)
        return config


def _parse(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        number = re.search(r"at line (\d+)", str(error))
        line = (text.split("\n")[int(number[1]) - 1] if number else text.rstrip().rpartition("\n")[2]).strip()
        if line.startswith("["):
            raise ValueError(f"{line[:80]}: {error}") from None
        key = re.split(r"[\s=:]", line)[0][:80]  # Not the value, which may be a secret.
        fix = 'write each key once, as key = value, and put text in straight quotes: source = "udp:0.0.0.0:5005"'
        raise ValueError(f"{key}: {error}; {fix}") from None


def _endpoints(endpoints: Endpoints, security: Security, base: Path) -> Endpoints:
    for key, address in msgspec.structs.asdict(endpoints).items():
        with _at(f"endpoints.{key}"):
            if key in ("publish", "control"):
                endpoints = replace(endpoints, **{key: addresses.zeromq(address, base, keys=bool(security.keys))})
            elif address:
                host_and_port(address)
    if endpoints.publish == endpoints.control:
        raise ValueError("endpoints: publish and control need different addresses")
    return endpoints


def _stream(name: str, table: dict[str, Any], base: Path, state_dir: Path) -> StreamConfig:
    with _at(f"streams.{names.printable(name)}"):
        names.topic_name(name)
        for source, own in sources.items() if isinstance(sources := table.get("sources"), dict) else ():
            with _at(f"sources.{names.printable(source)}"):
                _convert(own, SourceSettings)
        stream = _convert(table, StreamConfig)
        stream = replace(stream, **msgspec.structs.asdict(check_source(stream, base)))
        if not stream.model and name in (".", ".."):
            raise ValueError("model: name a folder for this stream's model")
        model = Path(_absolute(stream.model or f"./{name}", state_dir)).resolve()
        names.topic_name(model.name)
        if stream.model and not _holds_model(model) and _holds_model(beside := base / stream.model):
            raise ValueError(
                f"model: a relative one lies in {state_dir}; for the one at {beside}, give that whole path"
            )
        recipe = stream.recipe and (stream.recipe if stream.recipe in BUILT_IN else _absolute(stream.recipe, base))
        if recipe:
            load_recipe(recipe)
        return replace(stream, model=str(model), recipe=recipe)


def _check_models(config: Config) -> None:
    recipes, folders = config.models(), dict[str, Path]()
    for name, stream in config.streams.items():
        folder = Path(stream.model)
        with _at(f"streams.{name}"):
            if folders.setdefault(folder.name, folder) != folder:
                raise ValueError(f"model: {folder} and {folders[folder.name]} share a name; rename one")
            if stream.recipe and stream.recipe != recipes[folder]:
                raise ValueError("recipe: streams that share a model need the same recipe")
            if not recipes[folder] and not _holds_model(folder):
                choices = ", ".join(BUILT_IN)
                raise ValueError(f"recipe: there is no model at {folder} yet; set recipe to one of {choices}")


def _check_claims(config: Config) -> None:
    endpoints = msgspec.structs.asdict(config.endpoints)
    taken = [claim for key, address in endpoints.items() for claim in claims.of_endpoint(f"endpoints.{key}", address)]
    taken += [claim for name, one in config.streams.items() for claim in claims.of_stream(f"streams.{name}", one)]
    claims.check(taken)


def _holds_model(folder: Path) -> bool:
    """Or the remains of one. A model that cannot be read is no fault of the configuration."""
    try:
        return (folder / INDEX).exists() or any(folder.glob("versions/[0-9]*"))
    except PermissionError:
        return True


def unused_recipe(recipe: str | None, folder: Path, own: Recipe) -> str | None:
    """A warning, if the configuration names another recipe than the one that the model was started from."""
    if not recipe or Path(recipe).stem == own.name:
        return None
    return (
        f"the recipe {recipe} is not used: {folder} already holds a model of the recipe {own.name}; name a new `model`"
    )


def _convert(table: dict[str, Any], kind: type[T]) -> T:
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$.")
        place = place.removesuffix("`")
        if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
            inner = {field.name: field.type for field in msgspec.structs.fields(kind)}.get(place, kind)
            cause = _unknown_key(unknown[1], (*get_args(inner), inner)[0].__struct_fields__)
        elif missing := re.fullmatch(r"Object missing required field (.*)", cause):
            cause = f"add the key {missing[1]}"
        elif wrong := re.fullmatch(r"Expected `(\w+).*`, got `\w+`", cause):
            cause = f"write it as {_TYPES.get(wrong[1], wrong[1])}"
        raise ValueError(f"{place}: {cause}" if place else cause) from None


def _unknown_key(key: str, known: Sequence[str]) -> str:
    if close := difflib.get_close_matches(key.lower(), known, 1, cutoff=0.7):
        return f"unknown key `{key}`; did you mean `{close[0]}`?"
    homes: dict[str, type[msgspec.Struct]]
    homes = {"the top of the file, above the first table": Config, "a [streams.NAME] table": StreamConfig}
    homes |= {f"[{kind.__name__.lower()}]": kind for kind in (Endpoints, Security, Learning)}
    if home := next((home for home, kind in homes.items() if key in kind.__struct_fields__), None):
        return f"`{key}` does not belong here; move it to {home}"
    return f"unknown key `{key}`; the keys here are {', '.join(known)}"


def _absolute(path: str, base: Path) -> str:
    return str(base / Path(path).expanduser()) if path.startswith("~") else str(base / path)


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, HarstreamError, RuntimeError) as error:
        raise HarstreamError("bad_input", f"{place}: {error}") from None
    except OSError as error:
        raise HarstreamError("bad_input", f"{place}: {error.strerror}") from None
