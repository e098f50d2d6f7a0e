"""The command that turns knobs: a label's, which its model keeps, or else a stream's."""

import math

from msgspec import structs

from harstream import names
from harstream.cli.display import say, say_json
from harstream.cli.jobs import change, current, serving
from harstream.cli.options import TARGET, Json, Target
from harstream.errors import HarstreamError
from harstream.protocol import requests
from harstream_models.settings import UNTURNED


def tune(
    label: str | None = None,
    /,
    *,
    sensitivity: int | None = None,
    cooldown: float | None = None,
    least: float | None = None,
    hold: float | None = None,
    target: Target = TARGET,
    json: Json = False,
) -> int:
    """Show or set a label's knobs or, with no label, when a stream counts as moving and as occupied.

    The setting applies at once, and outlasts a restart.

    Args:
        label: An event or an activity.
        sensitivity: From 1 to 99, and 50 at first. More finds the label, or movement, more often: rightly and wrongly.
        cooldown: Seconds for which a label is not reported again.
        least: Seconds that a label must last to be reported.
        hold: Seconds of stillness after which a stream's place counts as empty.
    """
    if not all(0 <= seconds < math.inf for seconds in (cooldown, least, hold) if seconds is not None):
        raise HarstreamError("bad_request", "--cooldown, --least and --hold must be a number of seconds")
    if sensitivity is not None and not 1 <= sensitivity <= 99:
        raise HarstreamError("bad_request", "--sensitivity is from 1 to 99")
    if label is None:
        if target.model or (cooldown, least) != (None, None):
            raise HarstreamError("bad_request", "--cooldown, --least and --model are for a label; name one")
        _tune_stream(sensitivity, hold, target, json=json)
    elif hold is not None:
        raise HarstreamError("bad_request", "--hold is for a stream, so leave out the label")
    elif (sensitivity, cooldown, least) == (None, None, None):
        _say_knobs(label, target, json=json)
    else:
        request = requests.SetKnobs(label=label, sensitivity=sensitivity, cooldown_s=cooldown, least_s=least)
        return change(request, target, json=json)
    return 0


def _tune_stream(sensitivity: int | None, hold: float | None, target: Target, *, json: bool) -> None:
    with target.client() as client:
        now = client.tune(target.stream, sensitivity=sensitivity, occupancy_hold_s=hold)
    if json:
        return say_json(now)
    moving = f"moving above a motion score of {100 - now.sensitivity}"
    return say(f"{now.stream}: sensitivity {now.sensitivity}, {moving}; empty after {now.occupancy_hold_s:g} s")


def _say_knobs(label: str, target: Target, *, json: bool) -> None:
    from harstream.store.folder import ModelFolder

    model = current(ModelFolder(target.model)).bundle.manifest.metadata if target.model else serving(target)
    label = names.known_label(label, model.labels + model.events)
    knobs = model.knobs.get(label, UNTURNED)
    if json:
        return say_json({"label": label} | structs.asdict(knobs))
    return say(f"{label}: sensitivity {knobs.sensitivity}, cooldown {knobs.cooldown_s:g} s, least {knobs.least_s:g} s")
