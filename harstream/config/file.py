"""The daemon's configuration file. Every error names the file, the key and the fix."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from harstream import keys, limits, names
from harstream.config import addresses
from harstream.config.tables import Config, Endpoints, Security, StreamConfig, convert, output_settings
from harstream.errors import HarstreamError
from harstream.store.folder import holds_model
from harstream_adapters import check_sharing, check_source
from harstream_common.addresses import host_and_port
from harstream_common.charsets import to_text
from harstream_models.recipe import BUILT_IN, Recipe, load_recipe


def load_config(path: Path) -> Config:
    return parse_config(read_config(path), path)


def read_config(path: Path) -> str:
    with at(str(path)):
        if path.stat().st_size > limits.CONFIG_BYTES:
            raise ValueError(f"a configuration holds at most {limits.CONFIG_BYTES >> 20} MB")
        return to_text(path.read_bytes())


def parse_config(text: str, path: Path) -> Config:
    """As if the file at `path` held this text."""
    with at(str(path)):
        tables = parse_toml(text)
        streams, base = tables.pop("streams", None), path.absolute().parent
        config = convert(tables, Config)
        streams = stream_tables(streams)
        state_dir = absolute(config.state_dir, base)
        named = {key: name for key, name in msgspec.structs.asdict(config.security).items() if name}
        security = Security(**{key: absolute(name, base) for key, name in named.items()})
        config = replace(
            config,
            state_dir=state_dir,
            security=security,
            endpoints=_endpoints(config.endpoints, security, base),
            streams={name: _stream(name, table, base, Path(state_dir)) for name, table in streams.items()},
        )
        if config.mqtt:
            with at("mqtt"):
                config = replace(config, mqtt=config.mqtt.checked(base))
        for name, table in config.outputs.items():
            with at(f"outputs.{names.printable(name)}"):
                output_settings(name, table)
        if security.keys:
            with at("security.keys"):
                keys.server_secret(Path(security.keys))
        check_sharing(config.streams)
        _check_models(config)
        _check_claims(config)
        return config


def parse_toml(text: str) -> dict[str, Any]:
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


def stream_tables(streams: object) -> dict[str, dict[str, Any]]:
    if not streams or not isinstance(streams, dict) or not all(isinstance(one, dict) for one in streams.values()):
        raise ValueError('streams: add a table for each sensor, such as [streams.hall] with source = "serial:..."')
    return streams


def model_folder(stream: str, model: str, state_dir: Path) -> Path:
    if not model and stream in (".", ".."):
        raise ValueError("model: name a folder for this stream's model")
    folder = Path(absolute(model or f"./{stream}", state_dir)).resolve()
    names.topic_name(folder.name)
    return folder


def _endpoints(endpoints: Endpoints, security: Security, base: Path) -> Endpoints:
    for key, address in msgspec.structs.asdict(endpoints).items():
        with at(f"endpoints.{key}"):
            if key in ("publish", "control"):
                endpoints = replace(endpoints, **{key: addresses.zeromq(address, base, keys=bool(security.keys))})
            elif address:
                host_and_port(address)
    if endpoints.publish == endpoints.control:
        raise ValueError("endpoints: publish and control need different addresses")
    return endpoints


def _stream(name: str, table: dict[str, Any], base: Path, state_dir: Path) -> StreamConfig:
    with at(f"streams.{names.printable(name)}"):
        names.topic_name(name)
        stream = convert(table, StreamConfig)
        stream = replace(stream, **msgspec.structs.asdict(check_source(stream, base)))
        model = model_folder(name, stream.model, state_dir)
        if stream.model and not holds_model(model) and holds_model(beside := base / stream.model):
            raise ValueError(
                f"model: a relative one lies in {state_dir}; for the one at {beside}, give that whole path"
            )
        recipe = stream.recipe and (stream.recipe if stream.recipe in BUILT_IN else absolute(stream.recipe, base))
        if recipe:
            load_recipe(recipe)
        return replace(stream, model=str(model), recipe=recipe)


def _check_models(config: Config) -> None:
    recipes, folders = config.models(), dict[str, Path]()
    for name, stream in config.streams.items():
        folder = Path(stream.model)
        with at(f"streams.{name}"):
            if folders.setdefault(folder.name, folder) != folder:
                raise ValueError(f"model: {folder} and {folders[folder.name]} share a name; rename one")
            if stream.recipe and stream.recipe != recipes[folder]:
                raise ValueError("recipe: streams that share a model need the same recipe")
            if not recipes[folder] and not holds_model(folder):
                choices = ", ".join(BUILT_IN)
                raise ValueError(f"recipe: there is no model at {folder} yet; set recipe to one of {choices}")


def _check_claims(config: Config) -> None:
    claims: list[addresses.Claim] = []
    for key, address in msgspec.structs.asdict(config.endpoints).items():
        claims += addresses.endpoint_claims(f"endpoints.{key}", address)
    for name, stream in config.streams.items():
        claims += addresses.stream_claims(f"streams.{name}", stream)
    addresses.check_claims(claims)


def unused_recipe(recipe: str | None, folder: Path, own: Recipe) -> str | None:
    """A warning, if the configuration names another recipe than the one that the model was started from."""
    if not recipe or Path(recipe).stem == own.name:
        return None
    return (
        f"the recipe {recipe} is not used: {folder} already holds a model of the recipe {own.name}; name a new `model`"
    )


def absolute(path: str, base: Path) -> str:
    """Path drops a leading "./", so it would take the stream name in "./~hall" for a home folder."""
    return str(base / Path(path).expanduser()) if path.startswith("~") else str(base / path)


@contextmanager
def at(place: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, HarstreamError, RuntimeError) as error:
        raise HarstreamError("bad_input", f"{place}: {error}") from None
    except OSError as error:
        raise HarstreamError("bad_input", f"{place}: {error.strerror}") from None
