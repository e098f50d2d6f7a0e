"""Scores a model on labelled recordings."""
