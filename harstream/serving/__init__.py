"""The daemon: one thread that polls sources, runs models, publishes and answers control, and never blocks."""
