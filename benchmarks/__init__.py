"""Speed and accuracy, measured beside the alternatives in one run. docs/results.md has the figures."""

import os

# Everybody gets one thread. These are read when the libraries load.
os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"))
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
