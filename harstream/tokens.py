"""The secrets that the daemon makes by itself, for the page and the metrics."""

import logging
import re
import secrets
import stat
from contextlib import suppress
from pathlib import Path

from harstream.store import disk

log = logging.getLogger(__name__)

_TOKEN = re.compile(rb"[\w-]{16,200}")


def kept_token(path: Path) -> bytes:
    """The same after a restart, so that its holders stay signed in. One that other users could read is replaced."""
    with suppress(OSError):
        if not path.stat().st_mode & stat.S_IRWXO and _TOKEN.fullmatch(token := path.read_bytes().strip()):
            return token
    token = secrets.token_urlsafe(16).encode()
    try:
        disk.make_folder(path.parent)
        disk.replace(path, token + b"\n")
    except OSError as error:
        log.warning("cannot write %s: %s; that token lasts until the daemon stops", path, error.strerror)
    return token
