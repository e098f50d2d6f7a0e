"""One stream from several sources, each with its own format, clock and rate. docs/fusion.md explains it.

Samples of each source -> Track (onto the host's clock, by a ClockEstimate) -> Fuser (onto one grid) -> Samples
"""
