"""Which features worn sensors get, in what order, and what each of them is. `imu` computes them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harstream_common.schema import Triad
from harstream_models.head.traits import FeatureTraits, Group, Rule
from harstream_models.model import Mask

FEW_SIGNALS = 24  # With more, each is described in less detail, which keeps the covariance small.
MOST_ROLES = 4
NEIGHBOURS = 8  # Columns that belong to no sensor are compared in groups of this size.
PARTS = ("vertical", "length", "horizontal")
STEPS = 6  # Of the timeline.
RHYTHM_PARTS, RHYTHM = ("whole", "vertical", "horizontal"), ("repeat", "alternate", "centroid", "slow", "sway")
GRAVITY_SPREAD = 0.135


class Signal(NamedTuple):
    part: str  # "column", or one of PARTS.
    sensor: str  # Empty for a column that belongs to no triad.
    place: str


class ImuLayout:
    """The timeline comes first, then each signal's measures, each sensor's rhythm, and last its vertical share."""

    def __init__(self, triads: Sequence[Triad], columns: int, *, gesture: bool, rhythm: bool) -> None:
        self.triads, self.gesture = triads, gesture
        self.signals = signals = _signals(triads, columns)
        detailed = sum(signal.sensor != "mag" for signal in signals) <= FEW_SIGNALS
        self.roles, self.bands = _roles(signals), 8 if detailed else 4
        self.rhythmic = [at for at, triad in enumerate(triads) if rhythm and triad.sensor != "mag"]
        widths = {"bands": self.bands, "trends": 3, "extremes": 2}
        # For each measure, which of its values [signals, values] are features.
        self.wanted = {
            name: mask.repeat(widths.get(name, 1), 1) for name, mask in _wanted(signals, detailed, gesture).items()
        }
        # For each feature: its measure, its signal, and the part of the signal that it is compared with, if any.
        features = [("timeline", *signals[role[0]], "") for role in self.roles] * 2 * STEPS
        for at, signal in enumerate(signals):
            for name, mask in self.wanted.items():
                compared = name not in widths and mask.shape[1] > 1
                features += [(name, *signal, signals[to].part if compared else "") for to in np.flatnonzero(mask[at])]
        for part in RHYTHM_PARTS:
            features += [(name, part, triads[at].sensor, "", "") for at in self.rhythmic for name in RHYTHM]
        features += [("share", "vertical", triads[at].sensor, "", "") for at in self.rhythmic]
        self._measure, self._part, self._sensor, _, self._other = np.array(features).T
        self.size = len(features)

    @property
    def turning(self) -> Mask:
        on_axes = (self._part == "column") | (self._other == "column") | (self._measure == "tilt")
        turning: Mask = on_axes & (self._sensor != "")
        return turning

    @property
    def invariant(self) -> Mask:
        """Nobody knows what a column of no sensor does, and a magnetometer's own offset turns with it."""
        invariant: Mask = ~self.turning & ~np.isin(self._sensor, ("", "mag"))
        return invariant

    @property
    def gravity(self) -> Mask:
        gravity: Mask = (self._measure == "mean") & (self._part == "column") & (self._sensor == "acc")
        return gravity

    def traits(self) -> FeatureTraits:
        """A gesture has no rhythm, and its direction is part of it. So all its features count alike."""
        if self.gesture:
            return FeatureTraits.of(self.size, Rule([Group(np.ones(self.size, bool))], (2.5, 1.4)))
        if not self.gravity.any():
            return FeatureTraits.of(self.size)
        motion = self._select("log spread", sensors=["acc"]) & (self._part != "length")
        masks = {"invariant": self.invariant, "turning": self.turning, "gravity": self.gravity, "motion": motion}
        return FeatureTraits.of(self.size, self._movement(), self._posture(), **masks)

    def _movement(self) -> Rule:
        """Its rhythm and shape tell a movement. Its force differs too much from day to day.

        The edge widens with the takes, because many takes are mostly of many people, and the model will meet others.
        """
        groups = [self._turn_rate(3, 0.4), Group(self.gravity, 1.5 if self.rhythmic else 1, GRAVITY_SPREAD)]
        if self.rhythmic:
            one, many = 1.25, 2.4
            groups += [
                Group(self._select("repeat", "alternate"), 2, 0.13),
                Group(self._select("centroid"), 1, 0.2),
                Group(self._select("slow"), 2, 0.08),
                Group(self._select("asymmetry", "short lag"), 1, 0.125),
                Group(self._select("sway"), 1.5, 0.4),
            ]
        else:
            one, many = 1.4, 2
            groups += [
                Group(self._select("correlation", "asymmetry", "short lag"), 3, 0.14),
                Group(self._select("bands"), 2, 0.7),
                Group(self._select("log spread"), 1, 0.2),
            ]
        wider = float(self.gravity.sum() / 3) ** 0.25  # Of several places, one is always moved in a new way.
        return Rule(groups, (one * wider, many * wider))

    def _posture(self) -> Rule:
        """The edge leaves room for a sensor that is put back at a slightly different angle."""
        extremes = self._select("extremes") if self._scaled else self._select("extremes", sensors=["acc"])
        gravity = Group(self.gravity, 16, GRAVITY_SPREAD)
        if not (twist := self._select("share", sensors=["gyro"])).any():
            return Rule([gravity, Group(extremes, 3, 0.03), self._turn_rate(1, 0.04)], (9, 12))
        # Someone who stands sways mostly about the vertical, and a seat prevents that. No tilt of the sensor hides it.
        return Rule([gravity, Group(twist, 24, 0.15), Group(extremes, 2, 0.03), self._turn_rate(1, 0.04)], (7, 13))

    def _turn_rate(self, weight: float, spread: float) -> Group:
        """A typical spread means nothing for a gyroscope of unknown unit."""
        return Group(self._select("drift", "drift size", sensors=["gyro"]), weight, spread if self._scaled else 0)

    def _select(self, *measures: str, sensors: Sequence[str] = ("acc", "linacc", "gyro")) -> Mask:
        """Of these measures, the features that stay the same when the sensor turns."""
        return self.invariant & np.isin(self._measure, measures) & np.isin(self._sensor, sensors)

    @property
    def _scaled(self) -> bool:
        return all(triad.typical for triad in self.triads if triad.sensor != "mag")


def _signals(sensors: Sequence[Triad], columns: int) -> list[Signal]:
    owners = {column: Signal("column", triad.sensor, triad.place) for triad in sensors for column in triad.columns}
    raw = [owners.get(column, Signal("column", "", str(column // NEIGHBOURS))) for column in range(columns)]
    return raw + [Signal(part, triad.sensor, triad.place) for part in PARTS for triad in sensors]


def _roles(signals: Sequence[Signal]) -> list[list[int]]:
    """The signals of the timeline. Those that play the same part at different places are averaged."""
    roles: dict[tuple[str, str], list[int]] = {}
    for number, (part, sensor, place) in enumerate(signals):
        if part in ("vertical", "horizontal") and sensor != "mag":
            roles.setdefault((part, sensor), []).append(number)
        elif not sensor:
            roles.setdefault((part, place), []).append(number)
    return list(roles.values())[:MOST_ROLES] or [list(range(len(signals)))]


def _wanted(signals: Sequence[Signal], detailed: bool, gesture: bool) -> dict[str, Mask]:
    """Which signals keep each measure: a column [signals, 1], or [signals, signals] for a comparison of two."""
    part, sensor, place = np.array(signals).T[:, :, None]
    # A magnetometer's direction tells where the wearer happened to face, so only its strength and unrest count.
    inertial, column, vertical = sensor != "mag", part == "column", part == "vertical"
    derived, strength = inertial & ~column, ~inertial & (part == "length")
    together = (place == place.T) & inertial & inertial.T
    axes = together & column & column.T
    alike = inertial & vertical & vertical.T & (sensor == sensor.T)  # How the limbs move together.
    wanted = {
        "mean": inertial | strength,
        "tilt": vertical & (sensor == "acc"),
        "log spread": column | derived | strength,
        "root spread": derived | (~inertial & column),
        "bands": derived | strength | (sensor == "") | (inertial & detailed),
        "trends": (inertial & gesture) | (sensor == "") | (derived & detailed),
        "drift": vertical & inertial,
        "drift size": vertical & inertial,
        "correlation": np.triu((together if detailed else axes) | alike, 1),
    }
    if detailed:
        wanted |= {
            "flatness": derived,
            "asymmetry": together & derived & (derived.T | vertical),
            "extremes": inertial & (column | vertical),
            "short lag": together & (column | vertical) & (column | vertical).T,
            "long lag": axes,
        }
    else:
        wanted["roughness"] = inertial
    return wanted
