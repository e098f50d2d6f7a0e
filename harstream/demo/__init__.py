"""The demo, and the simulated sensor behind it."""
