"""Recordings on disk: `containers` opens what holds them, and `recording` reads their samples."""
