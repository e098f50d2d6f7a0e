"""What each command does to a model. The daemon's worker and the offline CLI both come here; nothing here writes."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import msgspec

from harstream import names
from harstream.datasets.lessons import read_lesson
from harstream.datasets.recordings import Recording, csi_senders
from harstream.editing import forgetting
from harstream.editing.result import Result
from harstream.editing.validation import validate
from harstream.errors import HarstreamError
from harstream.protocol import requests
from harstream.store.archive import from_archive
from harstream.store.bundle import Bundle, DamagedError, Manifest, pack
from harstream.store.folder import ModelFolder
from harstream.store.writer import Purge
from harstream_adapters import SourceSettings
from harstream_models import methods, teaching
from harstream_models.model import Model, without_plugins
from harstream_models.recipe import Recipe
from harstream_models.report import Outcome, Progress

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
                validate(payload[0])
                bundle = from_archive(payload[0])
                version = bundle.version()
                version = replace(version, metadata=without_plugins(version.metadata))
                return Result(bundle=self._pack(version, "import", bundle.manifest.lineage))

    def train(
        self,
        recordings: Sequence[Recording],
        method: str | None,
        unlabelled: Sequence[Path] = (),
        pretrained: Model | None = None,
    ) -> Result:
        """A first version. The gate only advises."""
        assert self.recipe
        if self.base:
            raise HarstreamError(
                "bad_input", f"{self.folder.path} holds a model; `learn` adds to it, or name a new folder"
            )
        start = pretrained.metadata if pretrained else self.recipe
        senders: list[str] = []
        lesson, notes = read_lesson(recordings, start, self.settings, self._reading, unlabelled, senders.append)
        outcome = teaching.train(lesson, self.recipe, method=method, pretrained=pretrained, progress=self._training)
        return self._judged("train", outcome, notes, senders, force=True)

    def _teach(self, request: requests.Learn | requests.Adapt, recordings: list[Recording]) -> Result:
        senders: list[str] = []
        if isinstance(request, requests.Learn) and self.recipe and not self.base:
            lesson, notes = read_lesson(recordings, self.recipe, self.settings, self._reading, (), senders.append)
            method = methods.for_first_lesson(request.method)
            outcome = teaching.train(lesson, self.recipe, method=method, progress=self._training)
        else:
            base = self._base()
            senders += base.metadata.senders
            lesson, notes = read_lesson(recordings, base.metadata, self.settings, self._reading, (), senders.append)
            teach = (
                partial(teaching.learn, method=request.method)
                if isinstance(request, requests.Learn)
                else teaching.adapt
            )
            outcome = teach(base, lesson, force=request.force, progress=self._training)
        return self._judged(requests.command(request), outcome, notes, senders, force=request.force)

    def _judged(self, change: str, outcome: Outcome, notes: list[str], senders: list[str], *, force: bool) -> Result:
        report = msgspec.structs.replace(outcome.report, notes=notes + outcome.report.notes)
        if (version := outcome.model) and (report.accepted or force):
            version = replace(
                version, metadata=msgspec.structs.replace(version.metadata, senders=csi_senders(*senders))
            )
            return Result(bundle=self._pack(version, change, self._lineage()), report=report)
        return Result(report=report)

    def _rename(self, label: str, to: str) -> Result:
        base = self._base()
        old = names.known_label(label, base.metadata.labels)
        others = set(base.metadata.labels) - {old}
        if (new := names.label(to, others)) in others:
            raise HarstreamError("bad_input", f"the model already has a label {new!r}")
        lineage = {new if name == old else name: origin for name, origin in self._lineage().items()}
        return Result(bundle=self._pack(teaching.rename(base, old, new), "rename", lineage), renamed={old: new})

    def _forget(self, label: str) -> Result:
        version, lineage = self._base(), self._lineage()
        plan = forgetting.plan(self.folder, self.base, label)
        rewritten = {number: self._rewritten(number, edits) for number, edits in plan.edits.items()}
        bundle = self._pack(_edited(version, plan.edits.get(self.base, {})), "forget", lineage, sorted(plan.origins))
        return Result(bundle=bundle, purge=Purge(rewritten, plan.deleted), renamed=dict.fromkeys(plan.names))

    def _rewritten(self, number: int, edits: dict[str, str | None]) -> Bundle:
        old = self.folder.load(number)
        version = _edited(old.version(), edits)
        lineage = {new: origin for name, origin in old.manifest.lineage.items() if (new := edits.get(name, name))}
        bundle = pack(version, msgspec.structs.replace(old.manifest, metadata=version.metadata, lineage=lineage))
        return Bundle(bundle.manifest, {name: new for name, new in bundle.files.items() if new != old.files.get(name)})

    def _rollback(self, number: int | None) -> Result:
        index = self.folder.index()
        kept = index.versions
        if number is None:
            manifest = self.folder.manifest(self.base)
            parent = manifest.parent if manifest and manifest.parent in kept else None
            number = parent or max((other for other in kept if other < self.base), default=None)
        if number is None or number not in (*kept, *index.damaged):  # A damaged one may have been restored.
            which = "no earlier version" if number is None else f"no version {number}"
            raise HarstreamError("not_found", f"there is {which}; kept are: {', '.join(map(str, kept)) or 'none'}")
        return Result(bundle=self.folder.load(number), existing=number)

    def _base(self) -> Model:
        if not self.base:
            raise HarstreamError("not_found", f"{self.folder.path} holds no model yet; `train` one, or teach a label")
        try:
            return self.folder.load(self.base).version()
        except DamagedError as error:  # Since the daemon loaded it.
            raise DamagedError(f"{error}; `rollback` to a sound version, or `import` a model") from None

    def _lineage(self) -> dict[str, int]:
        manifest = self.folder.manifest(self.base)
        return manifest.lineage if manifest else {}

    def _pack(self, version: Model, change: str, inherited: dict[str, int], forgot: Sequence[int] = ()) -> Bundle:
        metadata, parent = version.metadata, self.base or None
        lineage = {label: inherited.get(label, secrets.randbits(48)) for label in metadata.labels}
        manifest = Manifest(
            metadata=metadata, change=change, created=time.time(), parent=parent, lineage=lineage, forgot=tuple(forgot)
        )
        return pack(version, manifest)

    def _reading(self, share: float) -> None:
        self.progress(READING_SHARE * share)

    def _training(self, share: float) -> None:
        self.progress(READING_SHARE + (1 - READING_SHARE) * share)


def _edited(version: Model, edits: dict[str, str | None]) -> Model:
    for name, new in edits.items():
        version = teaching.rename(version, name, new) if new else teaching.forget(version, name)
    return version
