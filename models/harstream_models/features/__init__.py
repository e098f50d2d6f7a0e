"""Fixed functions of a window. `motion` runs in numpy; the others are built into an ONNX graph, without torch."""
