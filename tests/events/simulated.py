"""Simulated events. They show behaviour, and say nothing about real accuracy."""

import numpy as np
from scipy.spatial.transform import Rotation

CHANNELS = [*(f"acc_{axis} (g)" for axis in "xyz"), *(f"gyro_{axis} (rad/s)" for axis in "xyz")]
RATE, REST_S = 50, 4


def turning(angle, axis, seed):
    """A sensor on a forearm that turns about one axis, with a rest before and after."""
    rng, angle = np.random.default_rng(seed), np.pad(angle, REST_S * RATE, "edge")
    rate, arm = np.gradient(angle)[:, None] * RATE * axis, np.array([0.25, 0, 0])
    swing = np.cross(np.gradient(rate, axis=0) * RATE, arm) + np.cross(rate, np.cross(rate, arm))
    acc = Rotation.from_rotvec(-angle[:, None] * axis).apply([0.1, 0.2, 0.97]) + swing / 9.81
    return np.hstack([acc, rate]) + rng.normal(0, 0.006, (len(angle), 6))


def swipes(times=1, seconds=0.7, seed=0):
    """Out and back, with no pause between one and the next."""
    rng = np.random.default_rng(seed)
    phases = (np.linspace(0, 1, round(seconds * RATE * rng.normal(1, 0.05))) for _ in range(times))
    angle = np.concatenate([rng.normal(0.8, 0.05) * np.sin(np.pi * phase**0.8) ** 2 for phase in phases])
    return turning(angle, np.array([0, 0.2, 0.98]), seed)


def tumble(seed=0):
    """A quarter turn that stays."""
    phase = np.linspace(0, 1, round(RATE * np.random.default_rng(seed).normal(1.2, 0.06)))
    return turning(np.pi / 2 * np.sin(np.pi / 2 * phase) ** 2, np.array([0, 1, 0]), seed)


def lying_down(wriggle, seed=0):
    """A slow turn that stays, and then a wriggle of this many radians."""
    turn, phase = 1.1 * np.sin(np.linspace(0, np.pi / 2, round(2.4 * RATE))) ** 2, np.linspace(0, np.pi, 60)
    return turning(np.r_[turn, 1.1 + wriggle * np.sin(phase) * np.sin(6 * phase)], np.array([0, 1, 0]), seed)


def rest(seed=0):
    return turning(np.zeros(2), np.array([0, 1, 0]), seed)
