"""From timed samples to activities and events, for the daemon and for recordings alike.

`pipeline.Pipeline` joins the stages: `resampler`, `windows`, `reorientation`, `inference` and `events`.
"""
