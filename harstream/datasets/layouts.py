"""A data set's recordings, wherever it keeps their labels and people: in folders, in paths or in columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from harstream import limits, names
from harstream.datasets import columns, folders, patterns
from harstream.datasets.recordings import Decoded, Recording, for_channels, naming, with_columns_decided
from harstream.errors import HarstreamError
from harstream_adapters import Reader, SourceSettings
from harstream_adapters.files.columns import decided
from harstream_adapters.files.tagged import Stretch, stretches
from harstream_models import UNKNOWN
from harstream_models.model import ModelMetadata


@dataclass(frozen=True, kw_only=True)
class DataSet:
    path: Path  # A folder, a file or a pattern.
    domains: bool = False  # The folder's first level names people or rooms.
    label_column: str | None = None
    domain_column: str | None = None
    skip_label: Sequence[str] = ()
    unknown_label: Sequence[str] = ()

    @property
    def has_domains(self) -> bool:
        return self.domains or bool(self.domain_column) or self._has("{domain}")

    def labelled(self, settings: SourceSettings, *, clocked: bool, besides: Path | None = None) -> list[Recording]:
        """`clocked` says that the model counts seconds, and not rows. `besides` is a folder to pass over."""
        if (self.label_column and self._has("{label}")) or (self.domain_column and self._has("{domain}")):
            raise HarstreamError("bad_request", "give a label or a domain by its column or by the pattern, not both")
        found = self._files(besides)
        if self.label_column or self.domain_column:
            files, found = found, list(self._divided(found, settings, clocked))
            if found and isinstance(first := found[0].content, Decoded):
                self._note_columns(files, settings, first.notes.append)
        else:
            found = [one for one in map(self._relabelled, found) if one.about.label or one.about.spans]
        if not found:
            raise HarstreamError("bad_input", f"no row of {self.path} has a label that is not skipped")
        return found

    def for_model(self, model: ModelMetadata, settings: SourceSettings) -> list[Recording]:
        return self.labelled(for_channels(model.channels, settings), clocked=model.recipe.sensor.clocked)

    def unlabelled(self, path: Path, settings: SourceSettings) -> list[Recording]:
        """Recordings whose labels are not used. Those of another folder need not have this data set's columns."""
        found = folders.unlabelled_in(path)
        if not (self.label_column or self.domain_column):
            return found
        try:
            parts = list(self._stretches(found, settings))
        except HarstreamError as error:
            if path == self.path or error.code == "limit":
                raise
            return found  # Any fault but a missing column is met again when they are read.
        return [whole._replace(content=columns.decoded(one.samples, 0, len(one.labels))) for whole, one in parts]

    def empty_labels(self, found: list[Recording]) -> list[str]:
        if self.label_column or not self.path.is_dir():
            return []
        return folders.empty_labels(self.path, found, domains=self._domain_folders)

    @property
    def _domain_folders(self) -> bool:
        return self.domains and not self.domain_column

    def _has(self, field: str) -> bool:
        return field in str(self.path) and patterns.is_pattern(self.path)

    def _files(self, besides: Path | None) -> list[Recording]:
        if patterns.is_pattern(self.path):
            if self._domain_folders and not self._has("{domain}"):
                raise HarstreamError("bad_request", "with a pattern, {domain} or --domain-column gives the domains")
            return folders.matching(self.path, need_label=not self.label_column)
        if self.label_column:
            return folders.unlabelled_in(self.path, domains=self._domain_folders, besides=besides)
        return folders.labelled(self.path, domains=self._domain_folders, besides=besides)

    def _divided(self, files: list[Recording], settings: SourceSettings, clocked: bool) -> Iterator[Recording]:
        for whole, stretch in self._stretches(files, settings):
            with naming(whole.about.name):
                if whole.about.spans and not self.label_column:
                    raise HarstreamError("bad_input", "a labels file cannot tell people apart; use --label-column")
                if stretch.person or not self.domain_column:
                    yield from columns.divided(whole, stretch, self._label, clocked)

    def _stretches(self, files: list[Recording], settings: SourceSettings) -> Iterator[tuple[Recording, Stretch]]:
        settings, size = with_columns_decided((one.content for one in files), settings), 0
        for whole in files:
            assert isinstance(whole.content, Path | tuple)
            with naming(whole.about.name):
                found = stretches(whole.content, settings, self.label_column, self.domain_column)
            if (size := size + sum(one.samples.values.nbytes for one in found)) > limits.TABLE_BYTES:
                held = f"data with a label or domain column is held in memory, up to {limits.TABLE_BYTES >> 20} MB"
                raise HarstreamError("limit", f'{held}; give fewer files, or skip columns with "-" in --columns')
            yield from ((whole, one) for one in found)

    def _note_columns(self, files: list[Recording], settings: SourceSettings, on_note: Callable[[str], None]) -> None:
        """The label's and the domain's columns are in no doubt, so they are set aside."""
        reader = partial(Reader, tags=tuple(filter(None, (self.label_column, self.domain_column))))
        decided((one.content for one in files if isinstance(one.content, Path)), settings, reader, on_note)

    def _relabelled(self, recording: Recording) -> Recording:
        about = recording.about
        spans = tuple(replace(span, label=label) for span in about.spans if (label := self._label(span.label)))
        return recording._replace(about=replace(about, label=self._label(about.label or "") or None, spans=spans))

    def _label(self, given: str) -> str:
        """Empty if it stands for no label."""
        if not given or _among(given, self.skip_label):
            return ""
        return UNKNOWN if _among(given, self.unknown_label) else names.answer(given)


def _among(label: str, labels: Sequence[str]) -> bool:
    return label.casefold() in map(str.casefold, labels)
