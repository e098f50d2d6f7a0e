"""From timed samples to windows: the one path behind serving, training, `predict` and live capture."""
