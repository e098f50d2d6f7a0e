"""`Recognizer`: a model that learns from arrays or recordings, in the manner of scikit-learn."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from harstream import names
from harstream.datasets.arrays import ArrayLayout, ArrayReader, label_names, label_values, with_truths
from harstream.datasets.inputs import LAYOUT_PART, as_lesson, as_recordings, require_full_features, stored_layout
from harstream.datasets.layouts import DataSet
from harstream.datasets.prediction import Predictor
from harstream.datasets.recordings import Recording
from harstream.errors import HarstreamError
from harstream.estimator import Estimator, NotFittedError, as_input_errors
from harstream.evaluation.recordings import evaluate
from harstream.evaluation.scores import Scores
from harstream.protocol.messages import Activity, Event
from harstream.store.bundle import Bundle
from harstream.store.folder import ModelFolder
from harstream.store.writer import Purge, writing
from harstream.teacher import Command, teach, tuned
from harstream_adapters import SourceSettings
from harstream_adapters.formats.imu.units import check_units
from harstream_models import UNKNOWN, methods
from harstream_models.model import Floats, Model
from harstream_models.plugins import METHODS
from harstream_models.recipe import Recipe, load_recipe
from harstream_models.report import Progress, Report


class Recognizer(Estimator):
    """Recognises activities and events in signals: arrays [time, channel], data frames, or paths of recordings.

    It follows scikit-learn's conventions. After a lesson, `classes_` has the labels and `report_` the gate's verdict.

    Args:
        recipe: imu, imu-gesture, csi, csi-gesture, table, or the path of your own.
        channels: The columns' names, as in a file's header: "acc_x (g)". Stated units are converted.
        rate: The arrays' samples a second. Not needed if a column holds the time.
        method: The learning method. Otherwise the default of `harstream train` and `harstream learn`.
        window: Seconds in a window, instead of the recipe's.
        hop: Seconds between windows, instead of the recipe's.
        seed: For everything random in training.
        open_set: Whether `predict` may answer `unknown_`. Otherwise it gives the best of `classes_`.
        settings: How to read recordings that are given as paths.
    """

    report_: Report
    omissions_: list[str]  # The notes in `report_` that tell of data left out.
    _bundle: Bundle

    def __init__(
        self,
        recipe: str | os.PathLike[str] | Recipe = "imu",
        channels: Sequence[str] | None = None,
        rate: float | None = None,
        *,
        method: str | None = None,
        window: float | None = None,
        hop: float | None = None,
        seed: int | None = None,
        open_set: bool = True,
        settings: SourceSettings | None = None,
    ) -> None:
        self.recipe, self.channels, self.rate, self.method = recipe, channels, rate, method
        self.window, self.hop, self.seed, self.open_set, self.settings = window, hop, seed, open_set, settings

    def fit(self, signals: Any, labels: Any, *, events: Any = (), domains: Any = None, unlabelled: Any = ()) -> Self:
        """Learn a new model. The gate only advises, with a warning.

        `events` lists the labels that happen once, such as a fall. `domains` names each signal's person or room.
        """
        return self._teach_signals("train", signals, labels, events=events, domains=domains, unlabelled=unlabelled)

    def partial_fit(
        self, signals: Any, labels: Any, classes: Any = None, *, events: Any = (), force: bool = False
    ) -> Self:
        """Add labels, or improve known ones. A lesson that the gate rejects warns and changes nothing, unless forced.

        `events` lists the new labels that happen once. `classes` is scikit-learn's argument, and is not needed.
        """
        return self._teach_signals("learn", signals, labels, events=events, force=force)

    def adapt(self, signals: Any, labels: Any, *, force: bool = False) -> Self:
        """Fit known labels to a new person, a moved sensor or a changed room. The gate acts as in `partial_fit`."""
        return self._teach_signals("adapt", signals, labels, force=force)

    def tune(
        self,
        label: Any,
        *,
        sensitivity: int | None = None,
        cooldown_s: float | None = None,
        least_s: float | None = None,
    ) -> Self:
        """Set a label's knobs, which `stream` applies and `save` keeps. Those that are not given stay as they are."""
        with as_input_errors():
            name, given = label_names([label], 1)[0][0], (sensitivity, cooldown_s, least_s)
            self._bundle = tuned(self.bundle_, name, *(np.asarray(one).item() for one in given))
        self._drop_predictor()
        return self

    def predict(self, signals: Any) -> NDArray[Any]:
        """One label for each signal. It is `unknown_` for one that is unlike all that was taught."""
        known = dict(zip(self._labels, self._label_values.tolist(), strict=True))
        unknown = self.unknown_
        found = [known.get(name, unknown) for name in self._answers(signals)]
        return np.array(found) if found else self.classes_[:0]

    def predict_proba(self, signals: Any) -> Floats:
        """Probabilities [signal, class], in the order of `classes_`. A signal that holds no window gets zeros."""
        with as_input_errors():
            return self.predictor.probabilities(self._to_predict(signals))[:, np.argsort(self._label_values)]

    def score(self, signals: Any, labels: Any) -> float:
        """The share of right answers. For a label that was not taught, `unknown_` is right."""
        answers, known = self._answers(signals), self._labels
        with as_input_errors():
            truths = [names.answer(name, known) for name in label_names(labels, len(answers))[0]]
            if not truths:
                raise HarstreamError("bad_input", "there are no signals to score")
        return float(np.mean(np.array(answers) == [truth if truth in known else UNKNOWN for truth in truths]))

    def evaluate(self, signals: Any, labels: Any = None) -> Scores:
        """All that `harstream evaluate` gives: for the activities, and in `once` for each event and sensitivity.

        A signal's label may be a list of spans (start, end, label), in seconds. With no labels, give a data folder.
        """
        with as_input_errors():
            if labels is not None:
                recordings = with_truths(self._to_predict(signals), labels)
            elif isinstance(signals, str | os.PathLike):
                recordings = DataSet(path=Path(signals)).for_model(self.predictor.metadata, self._settings)
            else:
                raise HarstreamError("bad_input", "give the signals' labels, or the path of a data folder")
            return evaluate(self.predictor, recordings)

    def stream(self, chunks: Iterable[Any], name: str = "stream") -> Iterator[Activity | Event]:
        """The messages that a daemon would publish for consecutive chunks [time, channel] of one signal.

        Each comes as soon as its chunk does, and its `time` counts seconds from the first sample.
        """
        with as_input_errors():
            yield from self.predictor.messages(name, self._reader().stream(chunks))

    def save(self, path: str | os.PathLike[str]) -> int:
        """Store the model as the current version of a folder, and return its number. No version is pruned for it."""
        bundle = self.bundle_
        with as_input_errors(), writing(Path(path)) as writer:
            manifest = structs.replace(bundle.manifest, parent=writer.index().current or None, forgot=())
            return writer.commit(Bundle(manifest, bundle.files), Purge())  # A commit with a purge prunes nothing.

    @classmethod
    def load(cls, path: str | os.PathLike[str], **parameters: Any) -> Self:
        """The current version of a model folder, also while a daemon serves it. Keywords go to `set_params`.

        It takes arrays as the one that was saved did. A model from recordings takes its own channels at its own rate.
        """
        with as_input_errors():
            stored = ModelFolder(Path(path)).required()
            if stored.warning:
                warnings.warn(stored.warning, stacklevel=2)
            metadata, layout = stored.bundle.manifest.metadata, stored_layout(stored.bundle)
        own: dict[str, Any]
        if layout and layout.channels:
            own = {"channels": layout.channels, "rate": layout.rate, "settings": SourceSettings(units=layout.units)}
        else:
            own = {"channels": metadata.channels, "rate": metadata.recipe.rate_hz}
        return cls.from_bundle(stored.bundle).set_params(**own | parameters)

    @classmethod
    def from_bundle(cls, bundle: Bundle, settings: SourceSettings | None = None) -> Self:
        recognizer = cls(bundle.manifest.metadata.recipe, settings=settings)
        recognizer._bundle = bundle
        return recognizer

    def teach(
        self,
        command: Command,
        recordings: Sequence[Recording],
        *,
        method: str | None = None,
        force: bool = False,
        unlabelled: Sequence[Recording] = (),
        pretrained: Model | None = None,
        layout: ArrayLayout | None = None,
        progress: Progress = lambda _share: None,
    ) -> bool:
        """Learns from labelled recordings. Returns whether the model changed; `report_` says why not."""
        bundle, self.report_, self.omissions_ = teach(
            command,
            self._recipe_for(command) if self._starts_anew(command) else self.bundle_,
            recordings,
            self._settings,
            method=method,
            force=force,
            unlabelled=unlabelled,
            pretrained=pretrained,
            parts={LAYOUT_PART: layout.to_part()} if layout else None,
            progress=progress,
        )
        if bundle:
            self._bundle = bundle
            self._drop_predictor()
        return bundle is not None

    @property
    def bundle_(self) -> Bundle:
        """The model, as the files of one version."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("not_found", "this Recognizer has no model yet; call `fit` or `Recognizer.load` first")
        return self._bundle

    @property
    def classes_(self) -> NDArray[Any]:
        return np.sort(self._label_values)

    @property
    def unknown_(self) -> Any:
        """The answer for what was not taught: "unknown", or among numbers -1, unless that is taken."""
        classes = self.classes_
        if classes.dtype.kind == "U":
            return UNKNOWN
        return classes.min().item() - 1 if -1 in classes else -1

    @cached_property
    def predictor(self) -> Predictor:
        """Gives the verdicts on whole recordings, and on each of their windows."""
        return Predictor(self.bundle_, self._settings)

    def set_params(self, **parameters: Any) -> Self:
        self._drop_predictor()
        return super().set_params(**parameters)

    def __repr__(self) -> str:
        given = {name: value for name, value in self.get_params().items() if value is not None}
        given["recipe"] = self.recipe.name if isinstance(self.recipe, Recipe) else self.recipe
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in given.items())})"

    def __getstate__(self) -> dict[str, Any]:
        """ONNX Runtime's session cannot be copied to another process, so it is made again there."""
        return {name: value for name, value in vars(self).items() if name != "predictor"}

    def __sklearn_is_fitted__(self) -> bool:
        return "_bundle" in vars(self)

    def _teach_signals(
        self,
        command: Command,
        signals: Any,
        labels: Any,
        *,
        events: Any = (),
        domains: Any = None,
        unlabelled: Any = (),
        force: bool = False,
    ) -> Self:
        with as_input_errors():
            recipe, anew = self._recipe_for(command), self._starts_anew(command)
            reader = ArrayReader(layout := self._layout(anew=anew), recipe)
            found, label_type = as_lesson(as_recordings(signals, reader), labels, events, domains)
            spare = as_recordings(unlabelled, reader, "unlabelled signal")
            if anew:
                require_full_features(recipe, reader.signal_channels)
            layout = structs.replace(
                layout, channels=reader.channels, label_type=label_type if anew else layout.label_type
            )
            changed = self.teach(
                command, found, method=self._method_for(command), force=force, unlabelled=spare, layout=layout
            )
            report = self.report_
            if not report.windows:
                raise HarstreamError("bad_input", "; ".join(self.omissions_ or report.reasons))
        concerns = list(self.omissions_)
        if dropped := reader.stats.damaged:
            concerns.append(f"{dropped} rows were left out: {reader.stats.first_fault}")
        if report.reasons:
            verdict = "advises against this lesson" if changed else "rejected this lesson, so nothing changed"
            concerns.append(f"the gate {verdict}: {'; '.join(report.reasons)}")
        for warning in concerns:
            warnings.warn(warning, stacklevel=3)
        return self

    def _answers(self, signals: Any) -> list[str]:
        with as_input_errors():
            verdicts = self.predictor.files(self._to_predict(signals))
        if unjudged := [verdict for verdict in verdicts if verdict.reason]:
            first = unjudged[0]
            warnings.warn(f"{len(unjudged)} signals cannot be judged; {first.file}: {first.reason}", stacklevel=3)
        return [verdict.label if self.open_set else verdict.top or UNKNOWN for verdict in verdicts]

    def _to_predict(self, signals: Any) -> list[Recording]:
        return as_recordings(signals, self._reader())

    def _reader(self) -> ArrayReader:
        return ArrayReader(self._layout(anew=False), self.bundle_.manifest.metadata.recipe)

    def _layout(self, *, anew: bool) -> ArrayLayout:
        """What the parameters leave open is as in earlier lessons, such as names that a data frame gave."""
        stored = (None if anew else stored_layout(self.bundle_)) or ArrayLayout()
        if isinstance(self.channels, str):
            raise HarstreamError("bad_input", '`channels` is a list of names, as in ["acc_x", "acc_y", "acc_z"]')
        check_units(self._settings.units)
        given = {
            "channels": stored.channels if self.channels is None else tuple(map(str, self.channels)),
            "rate": self.rate.item() if isinstance(self.rate, np.generic) else self.rate,
            "units": self._settings.units,
            "label_type": stored.label_type,
        }
        return msgspec.convert(given, ArrayLayout)

    def _starts_anew(self, command: Command) -> bool:
        return command == "train" or (command == "learn" and not self.__sklearn_is_fitted__())

    def _recipe_for(self, command: Command) -> Recipe:
        if not self._starts_anew(command):
            return self.bundle_.manifest.metadata.recipe
        given = {"window_s": self.window, "hop_s": self.hop, "seed": self.seed}
        # A grid of parameters often holds numpy's numbers, which a recipe does not take.
        overrides = {key: np.asarray(value).item() for key, value in given.items() if value is not None}
        if isinstance(self.recipe, Recipe):
            return msgspec.convert(msgspec.to_builtins(self.recipe) | overrides, Recipe)
        return load_recipe(os.fspath(self.recipe), **overrides)

    def _method_for(self, command: Command) -> str | None:
        """`method` names one way to learn for the model's whole life, though most cover only some of its lessons."""
        if self._starts_anew(command):
            return methods.for_first_lesson(self.method) or self.method
        if self.method is None or self.method in METHODS.built_in:
            return self.method if self.method in methods.COMMANDS["learn"] else None
        return self.method if hasattr(METHODS.load(self.method), "learn") else None

    def _drop_predictor(self) -> None:
        vars(self).pop("predictor", None)

    @property
    def _settings(self) -> SourceSettings:
        settings = self.settings or SourceSettings()
        return structs.replace(settings, rate=settings.rate or self.rate)

    @property
    def _labels(self) -> tuple[str, ...]:
        return self.bundle_.manifest.metadata.all_labels

    @property
    def _label_values(self) -> NDArray[Any]:
        return label_values(self._labels, (stored_layout(self.bundle_) or ArrayLayout()).label_type)
