"""scikit-learn's conventions for a classifier of signals, without importing it: parameters, tags and errors."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from harstream.errors import USERS_OWN, HarstreamError


class InputError(HarstreamError, ValueError):
    """Bad input is a ValueError too, as scikit-learn's users expect."""

    def __reduce__(self) -> tuple[Any, ...]:
        """So that it can leave one of scikit-learn's worker processes."""
        return type(self), (self.code, self.message)


class NotFittedError(InputError, AttributeError):
    """It is an AttributeError too, so that `hasattr(recognizer, "classes_")` is false before `fit`."""


class Estimator:
    """A subclass keeps each argument of `__init__`, unchanged, in an attribute of the same name."""

    _estimator_type = "classifier"  # For scikit-learn before 1.6, which has no tags.

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **parameters: Any) -> Self:
        if wrong := parameters.keys() - (known := self.get_params()):
            raise InputError("bad_request", f"there is no parameter {min(wrong)!r}; choose from {', '.join(known)}")
        vars(self).update(parameters)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags  # Only scikit-learn calls this.

        inputs = InputTags(two_d_array=False, three_d_array=True, allow_nan=True)
        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags(), input_tags=inputs)


@contextmanager
def as_input_errors() -> Iterator[None]:
    try:
        yield
    except HarstreamError as error:
        if isinstance(error, InputError) or error.code not in USERS_OWN:
            raise
        raise InputError(error.code, error.message) from None
