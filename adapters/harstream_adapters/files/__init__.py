"""Recordings on disk: `containers` and `whole` open what holds them, and `recording` reads their samples."""
