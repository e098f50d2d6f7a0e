"""Puts msgspec's refusal of a number into plain words."""

import re

_OUT_OF_RANGE = re.compile(r"Expected `(?:int|float)` ([<>]=?) (\S+?)(?:\.0)?(?: - at `\$\.(.+)`)?")
_RELATIONS = {">": "above", ">=": "at least", "<": "below", "<=": "at most"}


def in_words(error: Exception) -> str:
    """As in "`window_s` must be above 0". Any other refusal keeps its text."""
    if not (found := _OUT_OF_RANGE.fullmatch(str(error))):
        return str(error)
    relation, bound, key = found.groups()
    return f"{f'`{key}`' if key else 'it'} must be {_RELATIONS[relation]} {bound}"
