"""The systemd unit, with this installation's real paths."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import msgspec

from harstream.locations import SYSTEM_RUNTIME, ipc_path

UNIT = "etc/systemd/system/harstream.service"
USERS = "etc/sysusers.d/harstream.conf"
CONFIG = "etc/harstream/harstream.toml"
_SHIPPED_PROGRAM = "/opt/harstream/bin/harstream"
_STATE, _RUNTIME = "/var/lib/harstream", str(SYSTEM_RUNTIME)
_HIDDEN = ("/home", "/root", "/run/user", "/tmp", "/var/tmp")  # By ProtectHome= and PrivateTmp=.
_PACKAGES = ("harstream", "harstream_adapters", "harstream_models", "harstream_common")


class Needs(NamedTuple):
    """What a configuration names, beyond the service's own two directories."""

    read: set[Path]
    written: set[Path]


def needs_of(config: Path, root: Path = Path("/")) -> Needs:
    """With the paths that they have inside `root`. Raises if the service would refuse the configuration."""
    from harstream.config.file import load_config
    from harstream_adapters import transports

    with as_the_service():
        loaded = load_config(config)
    named = [*msgspec.structs.astuple(loaded.security), *(stream.recipe for stream in loaded.streams.values())]
    read = {config, *(Path(name) for name in named if name), *(loaded.mqtt.files() if loaded.mqtt else ())}
    for source in (one.source for stream in loaded.streams.values() for one in stream.singles().values()):
        transport, address = transports.find(source)
        path = Path(address)
        # A log that is rotated comes back as a new file, which only a view of its folder shows.
        read.add(path.parent if transport is transports.TAIL and str(path.parent) not in _HIDDEN else path)
    sockets = filter(None, map(ipc_path, (loaded.endpoints.control, loaded.endpoints.publish)))
    written = {Path(loaded.state_dir), *loaded.models(), *(socket.parent for socket in sockets)}

    def foreign(paths: set[Path]) -> set[Path]:
        # Built-in recipes and network addresses are not absolute. A link needs its target too.
        found = {form for path in paths if path.is_absolute() for form in (os.path.normpath(path), path.resolve())}
        return {within(root, path) for path in map(Path, found) if not _below(path, (_STATE, _RUNTIME, "/dev"))}

    return Needs(foreign(read), _outermost(foreign(written)))


def within(root: Path, path: Path) -> Path:
    return "/" / path.relative_to(root) if path.is_relative_to(root) else path


def files_for(config: Path, needs: Needs) -> dict[str, str]:
    """Each file's place below the system's root, and its text."""
    text = _shipped("harstream.service").replace(f"/{CONFIG}", _quoted(str(config)).replace("$", "$$"))
    text = text.replace(_SHIPPED_PROGRAM, f"{_quoted(sys.executable)} -m harstream")
    packages = [Path(spec.origin).parent for name in _PACKAGES if (spec := find_spec(name)) and spec.origin]
    read = _outermost({Path(sys.prefix), Path(sys.base_prefix), *packages, *needs.read})
    granted = {
        "BindReadOnlyPaths": [path for path in read if _below(path, _HIDDEN) and not _below(path, needs.written)],
        "BindPaths": [path for path in needs.written if _below(path, _HIDDEN)],
        "ReadWritePaths": [path for path in needs.written if not _below(path, _HIDDEN)],
    }
    lines = [f"ProtectHome={'tmpfs' if granted['BindReadOnlyPaths'] or granted['BindPaths'] else 'yes'}"]
    # With the dash, a path that is missing takes down its own stream, and not the unit.
    lines += [f"{key}={_quoted(f'-{path}')}" for key, paths in granted.items() for path in sorted(paths)]
    return {UNIT: text.replace("ProtectHome=yes", "\n".join(lines)), USERS: _shipped("harstream.sysusers.conf")}


@contextmanager
def as_the_service() -> Iterator[None]:
    """Use the service's default folders and `~`, which are not those of whoever installs it."""
    before = dict(os.environ)
    os.environ.update(HOME=_STATE, STATE_DIRECTORY=_STATE, RUNTIME_DIRECTORY=_RUNTIME)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _shipped(name: str) -> str:
    package = Path(__file__).parents[1]
    folder = package / "systemd" if (package / "systemd").is_dir() else package.parent / "systemd"  # In a checkout.
    return (folder / name).read_text(encoding="utf-8")


def _below(path: Path, folders: Iterable[Path | str]) -> bool:
    return any(map(path.is_relative_to, folders))


def _outermost(paths: set[Path]) -> set[Path]:
    return {path for path in paths if paths.isdisjoint(path.parents)}


def _quoted(path: str) -> str:
    """systemd reads C's escapes within double quotes, and % as the start of a specifier."""
    text = path.replace("%", "%%")
    return text if re.fullmatch(r"[\w./+-]+", text) else json.dumps(text, ensure_ascii=False)
