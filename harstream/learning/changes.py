"""What each command does to a model. The daemon's worker and the offline CLI both come here; nothing here writes."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec

from harstream import names, requests
from harstream.errors import HarstreamError
from harstream.learning.dataset import Recording
from harstream.learning.lessons import read_lesson
from harstream.learning.result import Result
from harstream.learning.vetting import vet
from harstream.store.archive import from_archive
from harstream.store.bundle import Manifest, pack
from harstream.store.folder import ModelFolder
from harstream_adapters import SourceSettings
from harstream_models import editing, teaching
from harstream_models.recipe import Recipe
from harstream_models.report import Progress, Report
from harstream_models.version import Version

READING_SHARE = 0.2  # Of a progress bar.


@dataclass(frozen=True)
class Editor:
    folder: ModelFolder
    base: int  # The version to start from; 0 if there is none.
    progress: Progress
    recipe: Recipe | None = None  # For a first version.
    settings: SourceSettings = field(default_factory=SourceSettings)

    def perform(self, request: requests.Change, payload: Sequence[Path | bytes] = ()) -> Result:
        match request:
            case requests.Teach():
                return self._teach(request, list(map(Recording, request.recordings, payload)))
            case requests.Rename():
                return self._rename(request.label, request.to)
            case requests.Forget():
                return self._forget(request.label)
            case requests.Rollback():
                return self._rollback(request.version)
            case requests.Import():
                assert isinstance(payload[0], bytes)
                version = from_archive(payload[0]).version()
                vet(version)
                return Result(bundle=pack(version, self._manifest(version, "import")))

    def train(self, recordings: Sequence[Recording], method: str, unlabelled: Sequence[Path] = ()) -> Result:
        """A first version. The gate only advises."""
        assert self.recipe
        if self.base:
            raise HarstreamError(
                "bad_input", f"{self.folder.path} holds a model; `learn` adds to it, or name a new folder"
            )
        lesson, notes = read_lesson(recordings, self.recipe, self.settings, self._reading, unlabelled)
        outcome = teaching.train(lesson, self.recipe, method=method, progress=self._training)
        return self._judged("train", outcome.version, outcome.report, notes, force=True)

    def _teach(self, request: requests.Learn | requests.Adapt, recordings: list[Recording]) -> Result:
        if isinstance(request, requests.Learn) and self.recipe and not self.base:
            lesson, notes = read_lesson(recordings, self.recipe, self.settings, self._reading)
            outcome = teaching.train(lesson, self.recipe, progress=self._training)
        else:
            base = self._base()
            lesson, notes = read_lesson(recordings, base.card, self.settings, self._reading)
            teach = (
                partial(teaching.learn, method=request.method)
                if isinstance(request, requests.Learn)
                else teaching.adapt
            )
            outcome = teach(base, lesson, force=request.force, progress=self._training)
        return self._judged(requests.command(request), outcome.version, outcome.report, notes, force=request.force)

    def _judged(self, change: str, version: Version | None, report: Report, notes: list[str], *, force: bool) -> Result:
        report = msgspec.structs.replace(report, notes=notes + report.notes)
        if version and (report.accepted or force):
            return Result(bundle=pack(version, self._manifest(version, change)), report=report)
        return Result(report=report)

    def _rename(self, label: str, to: str) -> Result:
        base = self._base()
        old = names.known_label(label, base.card.labels)
        others = set(base.card.labels) - {old}
        if (new := names.label(to, others)) in others:
            raise HarstreamError("bad_input", f"the model already has a label {new!r}")
        version = editing.rename(base, old, new)
        return Result(bundle=pack(version, self._manifest(version, "rename", renamed=(old, new))))

    def _forget(self, label: str) -> Result:
        version = self._base()
        # After a rollback, only other versions may know the label. It must go from those too.
        manifests = filter(None, map(self.folder.manifest, self.folder.index().versions))
        known = dict.fromkeys(name for card in (version.card, *(m.card for m in manifests)) for name in card.labels)
        label = names.known_label(label, known)
        if label in version.card.labels:
            version = editing.forget(version, label)
        return Result(bundle=pack(version, self._manifest(version, "forget")), purge=label)

    def _rollback(self, number: int | None) -> Result:
        kept = self.folder.index().versions
        if number is None:
            manifest = self.folder.manifest(self.base)
            parent = manifest.parent if manifest and manifest.parent in kept else None
            number = parent or max((other for other in kept if other < self.base), default=None)
        if number is None or number not in kept:
            which = "no earlier version" if number is None else f"no version {number}"
            raise HarstreamError("not_found", f"there is {which}; kept are: {', '.join(map(str, kept)) or 'none'}")
        return Result(bundle=self.folder.load(number), existing=number)

    def _base(self) -> Version:
        if not self.base:
            raise HarstreamError("not_found", f"{self.folder.path} holds no model yet; `train` one, or teach a label")
        return self.folder.load(self.base).version()

    def _manifest(self, version: Version, change: str, renamed: tuple[str, str] | None = None) -> Manifest:
        return Manifest(
            card=version.card, change=change, created=time.time(), parent=self.base or None, renamed=renamed
        )

    def _reading(self, share: float) -> None:
        self.progress(READING_SHARE * share)

    def _training(self, share: float) -> None:
        self.progress(READING_SHARE + (1 - READING_SHARE) * share)
