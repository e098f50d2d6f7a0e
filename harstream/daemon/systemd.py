"""What the daemon reports to systemd: its state, and one log line for each event."""

import logging
import os
import socket
import sys
from contextlib import suppress

from harstream.names import printable

SYSLOG_PRIORITY = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3, logging.CRITICAL: 2}
BURST, BURST_S = 20, 60  # One place in the code may log this many lines of a level in this time.


def notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.sendto(state.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address)


def set_up_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine("%(message)s" if _to_journal() else "%(asctime)s %(levelname)s %(message)s"))
    handler.addFilter(_RateLimit())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    logging.captureWarnings(True)


def _to_journal() -> bool:
    stream = os.fstat(sys.stderr.fileno())
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        priority = f"<{SYSLOG_PRIORITY.get(record.levelno, 6)}>" if _to_journal() else ""
        return priority + printable(super().format(record))


class _RateLimit(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._seen: dict[tuple[str, int, int], tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        place = record.pathname, record.lineno, record.levelno
        since, lines = self._seen.get(place, (record.created, 0))
        if not 0 <= record.created - since < BURST_S:
            if lines > BURST:
                record.msg = f"{record.msg} ({lines - BURST} like it were left out)"
            since, lines = record.created, 0
        self._seen[place] = since, lines + 1
        return lines < BURST
