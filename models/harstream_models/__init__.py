"""Recognition models: features, an optional encoder, and a head. Arrays in, arrays out.

`teaching` turns a lesson into a `Model`, and `classifier` answers with one.
"""

import os

# ONNX Runtime reports its use to Microsoft unless this is set before it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

UNKNOWN = "unknown"
NO_LABEL_YET = "the model has no label yet, so all is `unknown` already; teach an activity first"


class ModelError(ValueError):
    """Bad input, with a message for users. It is the one error that this package raises on purpose."""
