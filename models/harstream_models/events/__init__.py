"""Events: brief movements, taught from a few demonstrations and found once each on a stream.

A candidate is a peak of movement or, for gestures, a point of a grid. It is described by the stretches of signal around
it, at one of a few time scales, and scored against the Gaussian statistics of an event and of all else that was taught.
`learning` gives the `statistics`, each event's `detector` follows from them, and `spotting` runs those on a stream.
"""
