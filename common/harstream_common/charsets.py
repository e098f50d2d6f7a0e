"""Bytes to text."""

# Left to choose among all code pages, the library takes a short Chinese or French header for Korean or Japanese.
_CANDIDATES = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "gb18030", "cp1252"]


def charset_of(data: bytes) -> str:
    from charset_normalizer import from_bytes  # Slow to import, and most sensors never need it.

    # In wide characters, each digit, space and line end has a NUL. Without one, damage could pass for UTF-16.
    wide = b"\0" in data or data.startswith((b"\xff\xfe", b"\xfe\xff"))
    candidates = [name for name in _CANDIDATES if wide or not name.startswith(("utf_16", "utf_32"))]
    match = from_bytes(data, cp_isolation=candidates, threshold=1).best()
    return match.encoding if match else "utf_8"


def to_text(line: bytes) -> str:
    try:
        return line.decode("utf-8-sig")
    except UnicodeDecodeError:
        return line.decode(charset_of(line), "replace")
