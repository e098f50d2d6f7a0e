"""Formats of motion sensors, and of any other table of numbers."""
