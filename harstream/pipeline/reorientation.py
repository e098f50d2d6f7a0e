"""Turns a worn sensor's windows back before the model sees them, and withholds postures while a turn is unresolved."""

from collections import deque

from harstream.pipeline.inference import Answer, LoadedModel, answered
from harstream.pipeline.windows import Window
from harstream_models.model import Floats
from harstream_models.orientation import Orientation, rotated

IN_DOUBT = 10.0  # The novelty of a posture that may be another one. It is too high for the smoother to linger.


class Reorienter:
    def __init__(self, orientation: Orientation, channels: tuple[str, ...]) -> None:
        self.orientation, self._channels = orientation, channels
        # For each window that waits for its answer: its samples as they came, and the rotations that it was given.
        self._waiting: deque[tuple[Floats, dict[str, Floats]]] = deque()

    @staticmethod
    def following(earlier: "Reorienter | None", model: LoadedModel) -> "Reorienter | None":
        """The one for this model, if it can tell a turn. It keeps the rotations that `earlier` has found."""
        classifier = model.classifier
        if not (classifier and model.labels) or classifier.bearings is None:
            return None
        if earlier:
            earlier.orientation.follow(classifier.bearings, classifier.moves)
            return earlier
        channels = classifier.metadata.channels
        return Reorienter(Orientation(model.recipe, channels, classifier.bearings, classifier.moves), channels)

    def corrected(self, window: Window) -> Window:
        values, rotations = window.values.copy(), self.orientation.rotations
        self._waiting.append((values, rotations))
        return self._turned(window, values)

    def checked(self, reply: Answer | str) -> Answer | str:
        """Takes the reply to each window that `corrected` gave, in order."""
        values, rotations = self._waiting.popleft()
        if isinstance(reply, Answer) and rotations is not self.orientation.rotations:
            # An earlier window of the same batch changed the rotation. The answers must not depend on the batches.
            window = self._turned(reply.window, values)
            (reply,) = answered(reply.model, self._channels, window.values[None].copy(), [(window, reply.time, None)])
        if isinstance(reply, str):
            return reply
        shares = reply.probabilities
        if self.orientation.accepts(reply.window.values, shares.index(max(shares)), reply.novelty, moving=reply.moving):
            return reply
        return reply._replace(probabilities=[share / IN_DOUBT**2 for share in shares], novelty=IN_DOUBT)

    def _turned(self, window: Window, values: Floats) -> Window:
        if rotations := self.orientation.rotations:
            values = rotated(values, self._channels, rotations)
        return Window(values, *window[1:])
