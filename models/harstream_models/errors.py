"""The one error that this package raises on purpose."""


class ModelError(ValueError):
    """Bad input, with a message for users."""
