"""Runs a version's graph."""

import numpy as np
import onnxruntime

from harstream_models.errors import ModelError
from harstream_models.version import Floats

INPUT, OUTPUT = "windows", "features"
BATCH_VALUES = 2**16  # Larger batches fall out of the cache, and the runtime never returns their memory.
MOST_WINDOWS = 64
# These passes take a quarter of the time to load, and gain nothing on such small graphs.
IDLE_PASSES = ["ConstantSharing", "CommonSubexpressionElimination", "ReshapeFusion"]


class Extractor:
    """Windows [count, samples, channels] to features [count, size], on one thread: a pool spins between windows."""

    def __init__(self, graph: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        try:
            self._session = onnxruntime.InferenceSession(
                graph, options, ["CPUExecutionProvider"], enable_fallback=0, disabled_optimizers=IDLE_PASSES
            )
        except Exception as error:  # The runtime's errors share no narrower base.
            raise ModelError(f"the model's graph cannot be loaded: {error}") from None
        _, samples, channels = self._session.get_inputs()[0].shape
        self.batch = min(MOST_WINDOWS, max(1, BATCH_VALUES // (samples * channels)))

    def __call__(self, windows: Floats) -> Floats:
        if len(windows) > self.batch:
            return np.concatenate([self(windows[at : at + self.batch]) for at in range(0, len(windows), self.batch)])
        try:
            features: Floats = self._session.run([OUTPUT], {INPUT: np.ascontiguousarray(windows, np.float32)})[0]
        except Exception as error:
            raise ModelError(f"the model's graph failed: {error}") from None
        return features
