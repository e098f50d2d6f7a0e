"""Symbolic tensors against numpy."""

import numpy as np
import pytest
from scipy.special import softmax

from harstream_models.classifier import GraphRunner
from harstream_models.features.graph import Tensor, concat, flattened, serialised

MATRIX = np.arange(20).reshape(5, 4)
CASES = {
    "arithmetic": (
        lambda x: (2 - x) * MATRIX.T / (x**2 + 1) + 1 / (x.abs() + 1),
        lambda x: (2 - x) * MATRIX.T / (x**2 + 1) + 1 / (abs(x) + 1),
    ),
    "products": (lambda x: MATRIX @ x @ x.T, lambda x: MATRIX @ x @ x.mT),
    "reductions": (
        lambda x: x.sum(1) + x.mean(2) * x.max(2) - x.min(1),
        lambda x: x.sum(1)[:, None] + (x.mean(2) * x.max(2))[..., None] - x.min(1)[:, None],
    ),
    "slices": (lambda x: x[:, 1:, :-2:2], lambda x: x[:, 1:, :-2:2]),
    "indices": (lambda x: x.take([3, 0, 3], 2).take([1, 2], 1), lambda x: x[:, 1:3][:, :, [3, 0, 3]]),
    "split and concat": (lambda x: concat(x.split([2, 3], 2)[::-1], 2), lambda x: np.roll(x, -2, 2)),
    "flattening": (
        lambda x: flattened(x.softmax(1), x[:, :1]),
        lambda x: np.hstack([softmax(x, 1).reshape(3, -1), x[:, 0]]),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_graph_computes_what_numpy_does_and_knows_its_shape(case):
    symbolic, plain = CASES[case]
    values, symbol = np.random.default_rng(0).standard_normal((3, 4, 5), np.float32), Tensor((1, 4, 5))
    assert symbolic(symbol).shape == plain(values)[:1].shape
    np.testing.assert_allclose(GraphRunner(serialised(symbol, symbolic(symbol)))(values), plain(values), atol=1e-3)
