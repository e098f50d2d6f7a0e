import pytest
import torch
from torch import nn

from harstream_models.encoders.base import Inputs
from harstream_models.encoders.resnet import ResNet, SlimResNet
from harstream_models.recipe import load_recipe


def test_resnet1d_has_the_published_layout():
    network = ResNet(load_recipe("table"), Inputs((90, 50)))
    layers = [one for one in network.modules() if isinstance(one, nn.Conv1d) and one.kernel_size != (1,)]
    stages = [(width, 3, 2 if width > 64 and not at else 1) for width in (64, 128, 256, 512) for at in range(4)]
    assert [(one.out_channels, *one.kernel_size, *one.stride) for one in layers] == [(64, 7, 2), *stages]
    assert network(torch.zeros(2, 90, 50)).shape == (2, 512)


@pytest.mark.parametrize(("name", "ignored"), [("csi", True), ("imu", False)])
def test_the_level_at_rest_is_ignored_only_for_csi(name, ignored):
    torch.manual_seed(0)
    network, windows = SlimResNet(load_recipe(name), Inputs((90, 4))).eval(), torch.randn(2, 90, 4)
    assert torch.allclose(network(windows), network(windows + 5), atol=1e-4) == ignored
