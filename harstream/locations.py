"""The default folders and addresses, for a user at a shell and under systemd."""

import os
import re
import socket
from pathlib import Path

SYSTEM_RUNTIME = Path("/run/harstream")
HISTORY, TUNING = "history.sqlite", "tuning.json"  # In the state folder.
REPLACED = ".before-restore-"  # It follows the name of whatever a restore sets aside.


def state_folder() -> Path:
    return _from_systemd("STATE_DIRECTORY") or _user_state()


def runtime_folder() -> Path:
    return _from_systemd("RUNTIME_DIRECTORY") or _user_runtime()


def control_address() -> str:
    """`HARSTREAM_CONTROL`, then the user's own daemon if one is running, then the system's."""
    own = _user_runtime() / "control"
    folder = own.parent if not refusal(own) or not SYSTEM_RUNTIME.exists() else SYSTEM_RUNTIME
    return os.environ.get("HARSTREAM_CONTROL") or f"ipc://{folder}/control"


def ipc_path(address: str) -> Path | None:
    return Path(address.removeprefix("ipc://")) if address.startswith("ipc://") else None


def refusal(path: Path) -> OSError | None:
    """Why a Unix socket cannot be reached. ZeroMQ would only keep trying."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            probe.connect(str(path))
        except OSError as error:
            return error
    return None


def refusal_at(address: str) -> OSError | None:
    """As `refusal`, for an ipc address or one on loopback. Any other may merely be slow to answer."""
    if path := ipc_path(address):
        return refusal(path)
    if found := re.fullmatch(r"tcp://(?:127\.0\.0\.1|localhost|0\.0\.0\.0|\*):(\d{1,5})", address):
        try:
            socket.create_connection(("127.0.0.1", int(found[1])), 1).close()
        except OSError as error:
            return error
    return None


def _from_systemd(variable: str) -> Path | None:
    # A terminal or an editor may itself be a service, and hand its own directories down to us.
    paths = map(Path, os.environ.get(variable, "").split(":"))
    return next((path for path in paths if path.name.startswith("harstream")), None)


def _user_state() -> Path:
    from platformdirs import user_state_path

    return user_state_path("harstream")


def _user_runtime() -> Path:
    # Without a login session there is no private runtime folder, and a name in /tmp is anybody's to take first.
    base = os.environ.get("XDG_RUNTIME_DIR")
    return Path(base, "harstream") if base else _user_state() / "run"
