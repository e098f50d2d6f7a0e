"""One stream from several sources, each with its own format, clock and rate. See docs/reference/configuration.md.

Samples of each source -> Track (onto the host's clock, by a ClockEstimate) -> Fuser (onto one grid) -> Samples
"""
