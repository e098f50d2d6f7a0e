"""What each command does to a model. The daemon's worker and the offline CLI both come here; nothing here writes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from msgspec import structs

from harstream import names
from harstream.datasets.recordings import Content, Recording
from harstream.editing import forgetting
from harstream.editing.result import Result
from harstream.errors import HarstreamError
from harstream.protocol import requests
from harstream.store import clusters
from harstream.store.archive import from_archive
from harstream.store.bundle import Bundle, DamagedError, new_version, pack
from harstream.store.folder import ModelFolder
from harstream.store.writer import Purge
from harstream.teacher import Command, named, teach, tuned
from harstream_adapters import SourceSettings
from harstream_models import teaching
from harstream_models.model import Model, without_plugins
from harstream_models.plugins import CLOSED_FORM
from harstream_models.recipe import Recipe
from harstream_models.report import Progress


@dataclass(frozen=True)
class Editor:
    folder: ModelFolder
    base: int  # The version to start from; 0 if there is none.
    progress: Progress
    recipe: Recipe | None = None  # For a first version.
    settings: SourceSettings = field(default_factory=SourceSettings)

    def perform(self, request: requests.Work, payload: Sequence[Content] = ()) -> Result:
        match request:
            case requests.Learn():
                recordings = list(map(Recording, request.recordings, payload))
                return self._teach("learn", recordings, method=request.method, force=request.force)
            case requests.Adapt():
                return self._teach("adapt", list(map(Recording, request.recordings, payload)), force=request.force)
            case requests.Correction():
                recordings = list(map(Recording, request.recordings, payload))
                return self._teach("correct", recordings, method=CLOSED_FORM, force=request.force, correction=request)
            case requests.Naming():
                assert isinstance(payload[0], bytes)
                cluster, label = clusters.decode(payload[0]), str(request.recordings[0].label)
                taught = named(self._base(), cluster, label, force=request.force)
                return Result(bundle=taught.bundle and self._descendant(taught.bundle), report=taught.report)
            case requests.Rename():
                return self._rename(request.label, request.to)
            case requests.SetKnobs():
                bundle = tuned(self._base(), request.label, request.sensitivity, request.cooldown_s, request.least_s)
                return Result(bundle=self._descendant(bundle))
            case requests.Forget():
                return self._forget(request.label)
            case requests.Rollback():
                return self._rollback(request.version)
            case requests.Import():
                assert isinstance(payload[0], bytes)
                return self._import(payload[0])

    def train(
        self,
        recordings: Sequence[Recording],
        method: str | None,
        unlabelled: Sequence[Recording] = (),
        pretrained: Model | None = None,
    ) -> Result:
        """A first version. The gate only advises."""
        if self.base:
            raise HarstreamError(
                "bad_input", f"{self.folder.path} holds a model; `learn` adds to it, or name a new folder"
            )
        return self._teach("train", recordings, method=method, unlabelled=unlabelled, pretrained=pretrained)

    def _teach(self, command: Command, recordings: Sequence[Recording], **options: Any) -> Result:
        base = self.recipe if self.recipe and not self.base and command != "adapt" else self._base()
        bundle, report, _ = teach(command, base, recordings, self.settings, progress=self.progress, **options)
        return Result(bundle=bundle and self._descendant(bundle), report=report)

    def _import(self, archive: bytes) -> Result:
        from harstream.editing.validation import validate  # It imports onnx, which a lesson should not wait for.

        validate(archive)
        bundle = from_archive(archive)
        model = bundle.version()
        model = replace(model, metadata=without_plugins(model.metadata))
        return Result(bundle=self._descendant(new_version(model, "import", bundle.manifest.lineage)))

    def _rename(self, label: str, to: str) -> Result:
        base = self._base()
        old = names.known_label(label, base.manifest.metadata.all_labels)
        others = set(base.manifest.metadata.all_labels) - {old}
        if (new := names.label(to, others)) in others:
            raise HarstreamError("bad_input", f"the model already has a label {new!r}")
        lineage = {new if name == old else name: origin for name, origin in base.manifest.lineage.items()}
        bundle = new_version(teaching.rename(base.version(), old, new), "rename", lineage)
        return Result(bundle=self._descendant(bundle), renamed={old: new})

    def _forget(self, label: str) -> Result:
        base = self._base()
        plan = forgetting.plan(self.folder, self.base, label)
        rewritten = {number: self._rewritten(number, edits) for number, edits in plan.edits.items()}
        model = _edited(base.version(), plan.edits.get(self.base, {}))
        bundle = self._descendant(new_version(model, "forget", base.manifest.lineage), sorted(plan.origins))
        purge, copies = Purge(rewritten, plan.deleted), dict[str, Result]()
        for copy in forgetting.set_aside(self.folder):
            with suppress(HarstreamError):  # It lacks the label, or has no version that can be read.
                editor = replace(self, folder=copy, base=copy.required().number)
                copies[str(copy.path)] = editor._forget(forgetting.name_in(copy, editor.base, plan))
        return Result(bundle=bundle, purge=purge, renamed=dict.fromkeys(plan.names), copies=copies)

    def _rewritten(self, number: int, edits: dict[str, str | None]) -> Bundle:
        old = self.folder.load(number)
        version = _edited(old.version(), edits)
        lineage = {new: origin for name, origin in old.manifest.lineage.items() if (new := edits.get(name, name))}
        bundle = pack(version, structs.replace(old.manifest, metadata=version.metadata, lineage=lineage))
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

    def _base(self) -> Bundle:
        if not self.base:
            raise HarstreamError("not_found", f"{self.folder.path} holds no model yet; `train` one, or teach a label")
        try:
            return self.folder.load(self.base)
        except DamagedError as error:  # The version was sound when the daemon loaded it.
            raise DamagedError(f"{error}; `rollback` to a sound version, or `import` a model") from None

    def _descendant(self, bundle: Bundle, forgot: Sequence[int] = ()) -> Bundle:
        """The bundle, with the base version recorded as its parent."""
        return Bundle(structs.replace(bundle.manifest, parent=self.base or None, forgot=tuple(forgot)), bundle.files)


def _edited(version: Model, edits: dict[str, str | None]) -> Model:
    for name, new in edits.items():
        version = teaching.rename(version, name, new) if new else teaching.forget(version, name)
    return version
