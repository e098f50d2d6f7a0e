"""The tables of a recipe. Each field is a documented key."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

Positive = Annotated[float, Meta(gt=0, le=1e6)]
NotNegative = Annotated[float, Meta(ge=0, le=1e6)]
Share = Annotated[float, Meta(ge=0, le=1)]
Steps = Annotated[int, Meta(ge=0, le=100_000)]


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A table of a recipe. A misspelt key is an error, not a silent default."""


class Smoothing(Section, frozen=True, kw_only=True):
    """How window verdicts become a steady label."""

    sureness: Annotated[float, Meta(ge=0.5, lt=1)] = 0.5  # A probability above this is evidence for its label.
    hold_s: NotNegative = 1.0  # Seconds of evidence that change the label.
    linger_s: NotNegative = 6.0  # The same, for a label that has been seen at rest.


class Knobs(Section, frozen=True, kw_only=True, omit_defaults=True):
    """What users may set for one label. They are kept with the model, and are no part of its recipe."""

    sensitivity: Annotated[int, Meta(ge=1, le=99)] = 50  # More finds it more often, rightly and wrongly.
    cooldown_s: NotNegative = 0.0  # It is not reported again so soon after it happened, or ended.
    least_s: NotNegative = 0.0  # It is reported only if it lasts so long.

    @property
    def lean(self) -> float:
        """The sensitivity, from -1 to 1. Users give it on the scale of a stream's."""
        return (self.sensitivity - 50) / 49


UNTURNED = Knobs()


class Augmentation(Section, frozen=True, kw_only=True):
    """How teaching windows are augmented, to stand in for the days that a lesson cannot show."""

    rotation_deg: Annotated[float, Meta(ge=0, le=180)] = 0.0  # Standard deviation about each of a sensor's axes.
    turned: Share = 0.0  # The share of windows in which a sensor faces any way at all, turned about gravity.
    gain: Share = 0.0  # Standard deviation of the logarithm of the movement's size.
    shift: Share = 0.0  # Standard deviation of a window's position, as a share of its length.


class HeadSettings(Section, frozen=True, kw_only=True):
    shrinkage: Annotated[float, Meta(ge=0.001, le=1)] = 0.2  # How far the covariance is pulled to its diagonal.
    temperature: Positive = 4.0  # Divides the scores, which are overconfident away from the lesson.
    tolerance: Positive = 4.0  # Twice as much lets a window lie twice as far from a label and still be known.
    caution: NotNegative = 0.0  # A label with n takes gets caution / n of its variances on top.


class Adapt(Section, frozen=True, kw_only=True):
    """TrELM's two constants."""

    mu: Positive = 100.0  # How closely the head keeps to what was taught.
    c: Positive = 50.0  # How closely it fits the windows shown.


class ConSense(Section, frozen=True, kw_only=True):
    first_steps: Steps = 200
    steps: Steps = 40
    learning_rate: Positive = 0.003
    weight_decay: NotNegative = 0.01
    prefixes: bool = True
    masks: bool = True
    stable_within: NotNegative = 0.05  # The paper's epsilon.
    steadiness: NotNegative = 0.2  # Weight of the loss that keeps the outputs of old labels where they were.
    doubt: NotNegative = 8.0  # Extra variance of the encoder's outputs, which overfit their own lesson.


class Replay(Section, frozen=True, kw_only=True):
    """Replay + EWC. The first two settings also train every encoder but ConSense's."""

    first_steps: Steps = 200
    first_learning_rate: Positive = 0.001
    steps: Steps = 100
    learning_rate: Positive = 0.001
    replay_weight: NotNegative = 1.0  # Alpha.
    ewc_weight: NotNegative = 100.0  # Lambda.
    fisher_windows: Annotated[int, Meta(ge=1, le=100_000)] = 128
    kept_share: Annotated[float, Meta(gt=0, le=1)] = 0.5  # Of each label's windows, while there is room.
    memory_windows: Annotated[int, Meta(ge=1, le=100_000)] = 2000  # Of all labels together.


class Affar(Section, frozen=True, kw_only=True):
    alignment: Literal["mmd", "coral", "adversarial"] = "mmd"
    steps: Steps = 400
    learning_rate: Positive = 0.003
    domain_weight: NotNegative = 0.1  # Lambda.
    alignment_weight: NotNegative = 0.5  # Beta.
    noise: NotNegative = 0.7  # On the standardised features, in training.
    doubt: NotNegative = 3.0  # Extra variance of the learned features, which overfit their own lesson.


class Modality(Section, frozen=True, kw_only=True):
    name: Annotated[str, Meta(min_length=1, max_length=100)]
    channels: Annotated[tuple[str, ...], Meta(min_length=1)]  # Names, or patterns such as "wrist_*".


class Cosmo(Section, frozen=True, kw_only=True):
    """`run_windows` and `guessing_rounds` set the pseudo-labelling of every method."""

    modalities: tuple[Modality, ...] = ()  # By default each place and sensor is one.
    alike: bool | None = None  # Alike modalities are summed, others concatenated. By default their names tell.
    unlabelled_steps: Steps = 300
    steps: Steps = 320
    learning_rate: Positive = 0.003
    temperature: Positive = 0.07  # Tau.
    quality_share: Share = 0.5  # Lambda.
    run_windows: Annotated[int, Meta(ge=1, le=100)] = 8  # So many windows in a row are taken to show one activity.
    guessing_rounds: Annotated[int, Meta(ge=0, le=100)] = 4  # Rounds of pseudo-labelling.
    noise: NotNegative = 0.5
    doubt: NotNegative = 3.0
