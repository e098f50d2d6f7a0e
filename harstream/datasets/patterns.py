"""Finds recordings by a path such as `{label}_*/sub_{domain}.csv`, whose fields tell their labels and people."""

import glob
import re
from pathlib import Path

from harstream.errors import HarstreamError
from harstream_adapters import is_stray

FIELDS = ("{label}", "{domain}")
_TOKEN = re.compile(r"(\{[^{}/]*\}|\*\*/|\*+|\?)")


def is_pattern(path: Path) -> bool:
    return bool(_TOKEN.search(str(path))) and not path.exists()


def matches(pattern: Path) -> dict[Path, dict[str, str]]:
    """Each path that fits, and its fields. A field takes the shortest text that fits."""
    tokens = _TOKEN.split(str(pattern.expanduser()))
    if wrong := [token for token in tokens[1::2] if token.startswith("{") and token not in FIELDS]:
        raise HarstreamError("bad_input", f"{pattern} has {wrong[0]}; use {{label}}, {{domain}}, and * for the rest")
    wildcards = "".join(
        (token if token in ("**/", "?") else "*") if number % 2 else glob.escape(token)
        for number, token in enumerate(tokens)
    )
    paths = [path for path in sorted(map(Path, glob.iglob(wildcards, recursive=True))) if not is_stray(path)]  # noqa: PTH207
    if not (found := _fields(paths, tokens, star="[^/]*")):
        raise HarstreamError(
            "bad_input", f"no file fits {pattern}; * stays within a folder, and **/ crosses any number"
        )
    # Where * stands for a take's number, sit_down_1 beside walk_1 keeps its whole label.
    numbered = _fields(paths, tokens, star=r"\d*")
    if numbered.keys() == found.keys() and any(numbered[path] == fields for path, fields in found.items()):
        return numbered
    return found


def _fields(paths: list[Path], tokens: list[str], star: str) -> dict[Path, dict[str, str]]:
    parts = []
    for number, token in enumerate(tokens):
        if not number % 2:
            parts.append(re.escape(token))
        elif token in FIELDS:
            parts.append(f"(?P={token[1:-1]})" if token in tokens[:number] else f"(?P<{token[1:-1]}>[^/]+?)")
        else:
            parts.append({"**/": "(?:.*/)?", "?": "[^/]"}.get(token, star))
    expression = re.compile("".join(parts))
    return {path: match.groupdict() for path in paths if (match := expression.fullmatch(str(path)))}
