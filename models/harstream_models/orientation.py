"""Works out how a worn sensor has been turned since it was taught, so that its samples can be turned back.

A movement has bearings: vectors that turn with the sensor. They are gravity, and how the axes go with the vertical
signals. The rotation that lays a window's bearings on its label's is the answer (Wahba's problem).
"""

import math
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from harstream_common.schema import Triad, schema_of
from harstream_models.features.filters import segments
from harstream_models.model import Floats
from harstream_models.recipe import Recipe

LAG_S = 0.12  # About a quarter of a step.
VECTORS = 13  # Gravity; and two sensors' axes against two vertical signals, at three lags.
GRAVITY_WEIGHT = 2.0
FAMILIAR = 0.9  # An untaught movement that is only just accepted must not turn the sensor.
TILT, YAW = math.radians(30), math.radians(45)  # Smaller differences are how people move.
SPREADS = 2  # So many of a label's own angular spreads are allowed on top of TILT.
YAW_AGREEMENT = 0.5  # A turn about gravity counts only if it brings the other bearings to this cosine.
NEGLIGIBLE, WORTH_REFINING = math.radians(20), math.radians(5)
SETTLE_WINDOWS = 6  # So many in a row must agree on a turn before it is used.
CHECK_EVERY = 8  # While all is as expected, only every so many windows of a movement are measured.
MEMORY = 0.9  # Of the evidence, from one measured window to the next.
HANDLING_S, HANDLING_RATE = 0.5, 1.25  # Half a second at so many times an everyday rate: 2.5 rad/s.
MOST_FALSE_ALARMS = 3  # A wrist spins like that all day, so such a place is no longer watched until it does turn.
TINY = 1e-9


@lru_cache(maxsize=64)
def places_of(channels: tuple[str, ...]) -> dict[str, dict[str, Triad]]:
    """The sensors of each place that has an accelerometer."""
    return {place: sensors for place, sensors in schema_of(channels).places.items() if "acc" in sensors}


def rotated(values: Floats, channels: tuple[str, ...], rotations: Mapping[str, Floats]) -> Floats:
    """A copy of `values` [..., channels] in which each of these places' vectors is multiplied by its rotation."""
    values = values.copy()
    for place, rotation in rotations.items():
        for triad in places_of(channels).get(place, {}).values():
            values[..., triad.columns] = values[..., triad.columns] @ rotation
    return values


def bearings(window: Floats, sensors: dict[str, Triad], recipe: Recipe) -> Floats:
    """[VECTORS, 3] of one place: the direction of gravity, and then vectors across it."""
    columns = sensors["acc"].columns + sensors.get("gyro", sensors["acc"]).columns
    axes, lag = window.T.take(columns, 0), max(1, min(round(LAG_S * recipe.rate_hz), len(window) // 4))
    mean = np.add.reduce(axes, 1) / len(window)
    up = mean[:3] / (math.hypot(*mean[:3].tolist()) + TINY)
    change = (axes - mean[:, None]).reshape(2, 3, -1)
    vertical = up @ change
    vertical /= np.sqrt(np.vecdot(vertical, vertical))[:, None] + TINY
    lagged = np.concatenate([vertical[:, : -2 * lag], vertical[:, lag:-lag], vertical[:, 2 * lag :]])
    flat = change.reshape(2, -1)
    vectors = lagged @ change[:, :, lag:-lag].mT / (np.sqrt(np.vecdot(flat, flat))[:, None, None] + TINY)
    vectors = vectors.reshape(-1, 3)
    return np.concatenate([up[None], vectors - (vectors @ up)[:, None] * up])


class Place:
    """One place's rotation, and the evidence for it."""

    def __init__(self, sensors: dict[str, Triad], recipe: Recipe) -> None:
        self.sensors, self._recipe = sensors, recipe
        self.rotation: Floats = np.eye(3, dtype=np.float32)
        self.turned = False
        self._spans = segments(max(1, round(recipe.window_s / HANDLING_S)), recipe.window_samples)
        self._false_alarms = 0
        self.trust()

    def trust(self) -> None:
        """Drop every doubt, and the evidence behind it."""
        self._evidence: Floats = np.zeros((3, 3), np.float32)
        self._agreeing = self._against = 0  # Windows in a row that agree with each other, and that show a turn.
        self.handled = False

    @property
    def doubtful(self) -> bool:
        return self.handled or self._against > 0

    def moved(self, window: Floats, taught: Floats) -> None:
        """Takes a window of a known movement, as `rotation` has corrected it, and that movement's bearings."""
        seen = bearings(window, self.sensors, self._recipe)
        # The more a label's direction of gravity varied, the shorter its mean is. That gives its angular spread.
        length = min(1.0, math.hypot(*taught[0].tolist()))
        allowed = TILT + SPREADS * math.sqrt(2 - 2 * length)
        if not math.isfinite(seen.item(0)):  # The place's source is absent.
            return
        if allowed > math.pi / 2:  # The label was taught several ways round, so it cannot tell.
            self._acquit()
            return
        across = seen[1:].T @ taught[1:]
        differs = seen[0] @ taught[0] < length * math.cos(allowed) or _yawed(across, seen, taught)
        if not differs:
            self._acquit()
            if not self.turned:
                return
        found = self.rotation @ (across + GRAVITY_WEIGHT**2 * np.outer(seen[0], taught[0]))
        if differs and (not self._against or _cosine(found @ taught[0], self._evidence @ taught[0]) < math.cos(TILT)):
            self._evidence, self._agreeing = np.zeros_like(found), 0
        self._evidence, self._agreeing = MEMORY * self._evidence + found, self._agreeing + 1
        self._against += differs
        if self._agreeing >= SETTLE_WINDOWS:
            self._settle()

    def watch(self, window: Floats) -> None:
        """Takes a window of an unknown movement. Nobody's trunk tilts as fast as a sensor in the hand does."""
        gyro = self.sensors.get("gyro")
        if gyro and gyro.typical and self._false_alarms < MOST_FALSE_ALARMS:
            rates = self._spans @ window.take(gyro.columns, 1)
            if np.vecdot(rates, rates).max() > (limit := (HANDLING_RATE * gyro.typical) ** 2):
                ups = self._spans @ window.take(self.sensors["acc"].columns, 1)
                # Turning round on the spot is as fast, but it is about gravity.
                about_gravity = np.vecdot(rates, ups) ** 2 / (np.vecdot(ups, ups) + TINY)
                self.handled |= bool((np.vecdot(rates, rates) - about_gravity).max() > limit)

    def rested(self, window: Floats, before: Floats | None, upright: Floats) -> None:
        """Takes a known posture that is in doubt. The sensor sits as it did if gravity is where it was `before` the
        handling, or where one of the movements has it, which are the rows of `upright`."""
        columns = self.sensors["acc"].columns
        now = window[:, columns].mean(0)
        as_before = before is not None and _cosine(now, before[:, columns].mean(0)) > math.cos(NEGLIGIBLE)
        if (as_before and not self._against) or any(_cosine(now, up) > math.cos(TILT) for up in upright):
            self._acquit()

    def _acquit(self) -> None:
        self._false_alarms += self.handled
        self.handled = False
        if self._against:
            self.trust()

    def _settle(self) -> None:
        left, _, right = np.linalg.svd(self._evidence)
        estimate = (left * [1, 1, np.linalg.det(left @ right)] @ right).astype(np.float32)
        if self._against or _angle(estimate @ self.rotation.T) > WORTH_REFINING:
            self.turned = _angle(estimate) > NEGLIGIBLE
            self.rotation = estimate if self.turned else np.eye(3, dtype=np.float32)
        if self._against:
            self._against, self._false_alarms, self.handled = 0, 0, False


class Orientation:
    """Of all the places of one stream."""

    def __init__(self, recipe: Recipe, channels: tuple[str, ...], taught: Floats, moves: list[bool]) -> None:
        self._places = {name: Place(sensors, recipe) for name, sensors in places_of(channels).items()}
        self.rotations: dict[str, Floats] = {}  # Of the places that have turned. A change gives a new dictionary.
        self._taught, self._moves = taught, moves
        self._skip = 0
        self._last_known: Floats | None = None

    def follow(self, taught: Floats, moves: list[bool]) -> None:
        """Go on with another version. A lesson shows how things are now, so it ends every doubt."""
        if not np.array_equal(taught, self._taught):
            for place in self._places.values():
                place.trust()
        self._taught, self._moves = taught, moves

    @property
    def doubtful(self) -> bool:
        """Whether a sensor seems to have turned, and nobody knows how."""
        return any(place.doubtful for place in self._places.values())

    def accepts(self, window: Floats, label: int, novelty: float, *, moving: bool) -> bool:
        """Takes each window, as `rotations` has corrected it, and its verdict. False for a posture that is in doubt."""
        places = self._places.values()
        if novelty > 1:
            self._skip = 0
            # Only a movement could end the doubt. Several sensors are strapped on, and limbs do spin that fast.
            if moving and any(self._moves) and len(places) == 1:
                for place in places:
                    place.watch(window)
            return True
        if not self._moves[label]:
            self._skip = 0
            for number, place in enumerate(places):
                if place.doubtful:
                    place.rested(window, self._last_known, self._taught[self._moves, number, 0])
            if self.doubtful:
                return False
        elif novelty <= FAMILIAR:
            self._measure(window, label)
        if not self.doubtful:
            self._last_known = window
        return True

    def _measure(self, window: Floats, label: int) -> None:
        places = self._places.values()
        if self._skip and not self.doubtful:
            self._skip -= 1
            return
        self._skip, before = CHECK_EVERY - 1, [place.rotation for place in places]
        for place, taught in zip(places, self._taught[label], strict=True):
            place.moved(window, taught)
        if any(place.rotation is not rotation for place, rotation in zip(places, before, strict=True)):
            self.rotations = {name: place.rotation for name, place in self._places.items() if place.turned}


def _yawed(across: Floats, seen: Floats, taught: Floats) -> bool:
    """Whether the bearings across gravity fit the taught ones only after a large turn about it."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = across.tolist()
    x, y, z = taught[0].tolist()
    cosine, sine = xx + yy + zz, x * (yz - zy) + y * (zx - xz) + z * (xy - yx)
    if abs(math.atan2(sine, cosine)) < YAW:
        return False
    return bool(math.hypot(cosine, sine) > YAW_AGREEMENT * np.linalg.norm(seen[1:]) * np.linalg.norm(taught[1:]))


def _cosine(one: Floats, other: Floats) -> float:
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) + TINY))


def _angle(rotation: Floats) -> float:
    return math.acos(max(-1, min(1, (float(rotation.trace()) - 1) / 2)))
