"""Networks from windows to features. Each is one file here and one row in NETWORKS; only this file needs no torch.

A network's file has `class Network(nn.Module)`, built as `Network(recipe, channels)`.
"""

from typing import NamedTuple

from harstream_models.errors import ModelError
from harstream_models.recipe import Recipe


class Row(NamedTuple):
    module: str
    has_attention: bool  # Without it, later lessons are learned in closed form.
    width: int = 0  # Channels of a ResNet's first stage.


NETWORKS = {
    "attention": Row("attention", has_attention=True),
    "resnet1d": Row("resnet", has_attention=False, width=64),
    "resnet1d-slim": Row("resnet", has_attention=False, width=16),
}


def network_row(recipe: Recipe) -> Row:
    if recipe.network not in NETWORKS:
        raise ModelError(f"recipe {recipe.name}: no network '{recipe.network}'; choose from {', '.join(NETWORKS)}")
    return NETWORKS[recipe.network]
