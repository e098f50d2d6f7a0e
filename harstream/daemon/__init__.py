"""The daemon: one thread that reads sources, runs models, publishes and answers control, and never blocks."""
