"""Networks, learning methods and recipes. Arrays in, arrays out."""

import os

# ONNX Runtime reports its use to Microsoft unless this is set before it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

UNKNOWN = "unknown"
