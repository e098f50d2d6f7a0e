"""Users' own words: labels, and the names of streams and models."""

import unicodedata
from collections.abc import Collection, Iterable

from harstream import limits
from harstream.errors import HarstreamError
from harstream_models import NO_LABEL_YET, UNKNOWN

_REORDERING = frozenset({"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"})


def printable(text: str) -> str:
    """The text with everything escaped that could break a line, steer a terminal or reorder what is around it."""
    if text.isprintable():
        return text
    return "".join(ascii(character)[1:-1] if _is_control(character) else character for character in text)


def topic_name(text: str) -> str:
    """The name of a stream or model, checked."""
    if "/" in _checked(text, "name"):
        raise HarstreamError("bad_input", f"the name {text!r} holds a /, which separates the parts of a topic")
    return text


def label(text: str, known: Iterable[str] = ()) -> str:
    """A checked label. One that differs from a known label only in case or in its accents' encoding is that label."""
    tidy = text.strip()
    if len(tidy) <= 4 * limits.NAME_LENGTH:  # A longer label stays too long, and NFC would take quadratic time.
        tidy = unicodedata.normalize("NFC", tidy)
    _checked(tidy, "label")
    if tidy.casefold() == UNKNOWN:
        raise HarstreamError("bad_input", f"the label {UNKNOWN!r} is reserved; choose another")
    return next((other for other in known if other.casefold() == tidy.casefold()), tidy)


def answer(text: str, known: Iterable[str] = ()) -> str:
    """What a recording should be answered: a label, or `unknown`."""
    return UNKNOWN if text.strip().casefold() == UNKNOWN else label(text, known)


def known_label(text: str, known: Iterable[str]) -> str:
    known = tuple(known)
    if (found := label(text, known)) not in known:
        raise HarstreamError("not_found", f"the model has no label {text!r}; it knows: {', '.join(known) or 'none'}")
    return found


def check_lesson(labels: Collection[str], known: Collection[str]) -> None:
    """Raises unless a model with the `known` labels can be taught these."""
    if set(labels) == {UNKNOWN} and not known:
        raise HarstreamError("bad_input", NO_LABEL_YET)
    if len({*labels, *known} - {UNKNOWN}) > limits.LABELS:
        raise HarstreamError("limit", f"a model holds at most {limits.LABELS} labels")


def events(marked: Collection[str], activities: Collection[str], known: Iterable[str]) -> list[str]:
    """A model's `known` events, and the labels that a lesson has `marked` as events, checked."""
    if UNKNOWN in marked:
        raise HarstreamError("bad_input", f"`{UNKNOWN}` is ordinary life, and cannot be an event")
    if lasting := [label for label in marked if label in activities]:
        fix = "choose another name for the event, or `forget` the activity first"
        raise HarstreamError("bad_input", f"the model knows {lasting[0]!r} as an activity; {fix}")
    if len(together := list(dict.fromkeys([*known, *marked]))) > limits.EVENTS:
        raise HarstreamError("limit", f"a model holds at most {limits.EVENTS} events")
    return together


def _checked(text: str, what: str) -> str:
    if not 0 < len(text) <= limits.NAME_LENGTH:
        raise HarstreamError("bad_input", f"a {what} has 1 to {limits.NAME_LENGTH} characters, not {len(text)}")
    if any(map(_is_control, text)):
        raise HarstreamError("bad_input", f"the {what} {text!r} holds a control character or is not UTF-8")
    return text


def _is_control(character: str) -> bool:
    return unicodedata.category(character) in {"Cc", "Cs", "Zl", "Zp"} or (
        unicodedata.bidirectional(character) in _REORDERING
    )
