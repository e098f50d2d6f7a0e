"""The recipe's tables for the methods that must be asked for by name."""

from typing import Annotated, Literal

from msgspec import Meta

from harstream_models.section import NotNegative, Positive, Section, Share, Steps


class Replay(Section, frozen=True, kw_only=True):
    """Replay + EWC. The first two settings also train a network that has no attention."""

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
    noise: NotNegative = 0.7  # On the standardised descriptors, in training.
    doubt: NotNegative = 3.0  # Extra variance of the learned features, which look too tidy on their own lesson.


class Modality(Section, frozen=True, kw_only=True):
    name: Annotated[str, Meta(min_length=1, max_length=100)]
    channels: Annotated[tuple[str, ...], Meta(min_length=1)]  # Names, or patterns such as "wrist_*".


class Cosmo(Section, frozen=True, kw_only=True):
    modalities: tuple[Modality, ...] = ()  # Otherwise each place and sensor is one.
    alike: bool | None = None  # Alike modalities are summed, others concatenated. Otherwise told from their names.
    unlabelled_steps: Steps = 300
    steps: Steps = 320
    learning_rate: Positive = 0.003
    temperature: Positive = 0.07  # Tau.
    quality_share: Share = 0.5  # Lambda.
    run_windows: Annotated[int, Meta(ge=1, le=100)] = 8  # So many windows in a row are taken to show one activity.
    guessing_rounds: Annotated[int, Meta(ge=0, le=100)] = 4  # 0 labels no unlabelled window.
    noise: NotNegative = 0.5
    doubt: NotNegative = 3.0
