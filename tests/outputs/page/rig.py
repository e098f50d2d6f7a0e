"""What the page's tests share beside their fixtures."""

import warnings

from harstream import Recognizer
from harstream_models.plugins import NO_ENCODER
from harstream_models.recipe import load_recipe

COLOURS = """canvas => new Set(new Uint32Array(
    canvas.getContext("2d").getImageData(canvas.width / 2, 0, canvas.width / 2, canvas.height).data.buffer)).size"""


def without_encoder(folder, recipe, channels, signals):
    """A model whose lessons need no torch."""
    with warnings.catch_warnings(action="ignore"):
        recognizer = Recognizer(load_recipe(recipe, network=NO_ENCODER), channels, method="closed-form")
        recognizer.fit(list(signals.values()), list(signals)).save(folder)
    return folder
