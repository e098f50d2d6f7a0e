"""Which of the lines above a table's rows name its columns."""

import re
from collections.abc import Sequence

from harstream_adapters.imu import cells
from harstream_adapters.imu.lines import Line, count_data
from harstream_adapters.imu.names import parse_name
from harstream_adapters.imu.units import is_unit


def is_familiar(names: Sequence[str]) -> bool:
    """Whether these are a motion sensor's columns, which no banner or damage would spell by chance."""
    roles = [parse_name(name).role for name in names]
    return roles.count("axis") >= 3 or ("time" in roles and "axis" in roles)


def is_new_header(text: str, current: tuple[str, ...]) -> bool:
    """Whether the line gives the same number of columns another meaning, which the rows after it would not show."""
    splits = [names for separator in cells.SEPARATORS if len(names := cells.split(text, separator)) == len(current)]
    return any(tuple(names) != current and is_familiar(names) and not count_data(names) for names in splits)


def _split_names(text: str, row: Line) -> list[str] | None:
    """The line's cells, if they can be the names of the row's columns."""
    text = re.sub(r"^\s*(?:#|//|%)\s*(?=[^\s,;])", "", text)
    for separator in dict.fromkeys((row.separator, *cells.SEPARATORS)):
        names = (
            re.findall(r"\S+(?: +[(\[][^)\]]*[)\]])?", text)
            if separator == " " and '"' not in text
            else cells.split(text, separator)
        )
        # The row's last cells may be empty, and a banner may happen to have as many words as there are columns.
        room = row.text.count(row.separator) + 1 if row.separator != " " else len(row.cells)
        if not len(row.cells) <= len(names) <= room or 2 * count_data(names) >= len(names):
            continue
        if (separator == row.separator != " " and len(names) > 1) or is_familiar(names):
            return names
        if (
            separator == row.separator
            and all(re.fullmatch(r"[\w.-]*\w( ?[(\[].*)?", name) for name in names)
            and len(names) not in (2, 3, 4)
        ):
            return names
    return None


def header_above(above: list[str], row: Line) -> tuple[list[str] | None, list[str]]:
    """The column names, and the lines before them. Units or axes may have a row of their own."""
    for at in range(len(above) - 1, max(-1, len(above) - 9), -1):
        if not any(map(str.isalpha, above[at])) or not (names := _split_names(above[at], row)):
            continue
        upper = cells.split(above[at - 1], row.separator) if at else []
        if 0 < len(upper) <= len(names) and not count_data(upper):
            upper += [""] * (len(names) - len(upper))
            bare = [name.strip("()[]") for name in names]
            units = sum(is_unit(name) or name == "-" for name in bare)
            if all(upper[1:]) and (2 * units >= len(names) or all(name[:1] in "([" for name in names)):
                names = [f"{top} ({unit})" if unit.strip("-") else top for top, unit in zip(upper, bare, strict=True)]
                return names, above[: at - 1]
            if any(upper[1:]) and sum(parse_name(name)[1:4:2] == ("axis", "") for name in names) >= 3:
                return _join_groups(upper, names), above[: at - 1]
        return names, above[:at]
    return None, above


def _join_groups(groups: list[str], names: list[str]) -> list[str]:
    joined, group = [], ""
    for upper, name in zip(groups, names, strict=True):
        group = upper or group
        both = f"{group} {name}".strip()
        joined.append(both if parse_name(name).role == parse_name(both).role == "axis" else name or upper)
    return joined
