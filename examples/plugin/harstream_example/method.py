"""A method: learns in closed form, but rejects a label that was shown for too short a time."""

from dataclasses import replace

import msgspec

from harstream_models.methods import closed_form


class Settings(msgspec.Struct):
    seconds: float = 20


def train(examples, progress):
    return _checked(closed_form.train(examples, progress), examples)


def learn(base, examples, progress):
    return _checked(closed_form.learn(base, examples, progress), examples)


def _checked(step, examples):
    least = examples.recipe.table("minimum", Settings).seconds
    short = [examples.labels[label] for label in examples.shown if examples.seconds(label) < least]
    return replace(step, reasons=[f"show {label} for at least {least:g} s" for label in short])
