"""Cuts a stream of bytes into lines of text."""

import re

from harstream_adapters.formats.table import cells
from harstream_common.charsets import to_text

MAX_LINE_BYTES = 64 * 1024
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x19]")


def readable(line: bytes) -> str:
    """The line's text, or nothing if it is blank or only separators."""
    noise = len(line) > MAX_LINE_BYTES or (not line.isascii() and _CONTROL.search(line))
    text = "\0" if noise else cells.undecorate(to_text(line))
    return text if text.strip(' \t,;|"\xa0\x1a') else ""


class LineCutter:
    def __init__(self) -> None:
        self.partial = b""  # The unfinished line, up to just past the limit.
        self._after_return = False

    def whole_lines(self, data: bytes, boundary: bool) -> bytes:
        """The lines that `data` completes, each ending in a line feed."""
        if self._after_return or b"\r" in data:
            data = self._unify_line_ends(data)
        if self.partial:
            data, self.partial = self.partial + data, b""
        if not data.endswith(b"\n"):
            if boundary and data:
                data += b"\n"
            else:
                end = data.rfind(b"\n") + 1
                data, self.partial = data[:end], data[end : end + MAX_LINE_BYTES + 1]
        return data

    def _unify_line_ends(self, data: bytes) -> bytes:
        if not data:
            return data
        split_pair = self._after_return and data.startswith(b"\n")
        self._after_return = data.endswith(b"\r")
        return (data[1:] if split_pair else data).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
