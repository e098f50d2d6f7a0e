"""Leaves the network as it is, so that only the head learns. It needs neither torch nor onnx."""

from harstream_models.examples import Examples
from harstream_models.knowledge import Knowledge
from harstream_models.methods import Step
from harstream_models.report import Progress
from harstream_models.version import Version


def learn(base: Version, examples: Examples, progress: Progress) -> Step:
    return Step(base.graph, Knowledge.from_parts(base.arrays))
