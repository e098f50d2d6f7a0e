"""The systemd unit, with this installation's real paths."""

import json
import re
import sys
from importlib.util import find_spec
from pathlib import Path

UNIT, USERS, CONFIG = (
    "etc/systemd/system/harstream.service",
    "etc/sysusers.d/harstream.conf",
    "etc/harstream/harstream.toml",
)
_SHIPPED_PROGRAM = "/opt/harstream/bin/harstream"
_HIDDEN = ("/home", "/root", "/run/user", "/tmp", "/var/tmp")  # By ProtectHome= and PrivateTmp=.
_PACKAGES = ("harstream", "harstream_adapters", "harstream_models")


def files_for(config: Path) -> dict[str, str]:
    """Each file's place below the system's root, and its text."""
    text = _shipped("harstream.service").replace(f"/{CONFIG}", _quoted(config).replace("$", "$$"))
    text = text.replace(_SHIPPED_PROGRAM, f"{_quoted(Path(sys.executable))} -m harstream")
    if hidden := _hidden_among(config):
        text = text.replace(
            "ProtectHome=yes\n", f"ProtectHome=tmpfs\nBindReadOnlyPaths={' '.join(map(_quoted, hidden))}\n"
        )
    return {UNIT: text, USERS: _shipped("harstream.sysusers.conf")}


def _shipped(name: str) -> str:
    package = Path(__file__).parent
    folder = package / "systemd" if (package / "systemd").is_dir() else package.parent / "systemd"  # In a checkout.
    return (folder / name).read_text(encoding="utf-8")


def _hidden_among(config: Path) -> list[Path]:
    """What the service needs and its sandbox would hide."""
    packages = [Path(spec.origin).parent for name in _PACKAGES if (spec := find_spec(name)) and spec.origin]
    needed = {Path(sys.prefix), Path(sys.base_prefix), *packages, config}
    outermost = (path for path in needed if needed.isdisjoint(path.parents))
    return sorted(path for path in outermost if any(map(path.is_relative_to, _HIDDEN)))


def _quoted(path: Path) -> str:
    """systemd reads C's escapes within double quotes, and % as the start of a specifier."""
    text = str(path).replace("%", "%%")
    return text if re.fullmatch(r"[\w./+-]+", text) else json.dumps(text, ensure_ascii=False)
