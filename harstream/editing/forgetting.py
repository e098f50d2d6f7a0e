"""Plans how each kept version changes when a label is forgotten."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from harstream import names
from harstream.errors import HarstreamError
from harstream.locations import REPLACED
from harstream.protocol.messages import Forgetting
from harstream.store.bundle import Manifest
from harstream.store.folder import ModelFolder
from harstream_models import UNKNOWN


@dataclass(frozen=True)
class Plan:
    label: str
    origins: frozenset[int]  # Its numbers in the manifests' `lineage`.
    names: tuple[str, ...]  # Every name that it has had, except those that another label has now.
    # For each sound version: None for a label that goes, or the later name of another label that once had this name.
    edits: dict[int, dict[str, str | None]]
    emptied: tuple[int, ...]
    deleted: tuple[int, ...]  # Too damaged to be rewritten, and not known to be free of the label.

    def told(self, model: str) -> Forgetting:
        return Forgetting(
            model=model,
            label=self.label,
            other_names=tuple(name for name in self.names if name != self.label),
            rewritten=tuple(self.edits),
            emptied=self.emptied,
            deleted=self.deleted,
        )


def kept_labels(folder: ModelFolder) -> list[str]:
    """The labels of every kept version: after a rollback or an import, the current one may not know them all.

    `unknown` is among them if a version holds counter-examples.
    """
    kept = [manifest.metadata for manifest in folder.manifests().values() if manifest]
    labels = list(dict.fromkeys(chain(*(metadata.all_labels for metadata in kept))))
    return [*labels, UNKNOWN] if any(metadata.counter_examples for metadata in kept) else labels


def plan(folder: ModelFolder, base: int, label: str) -> Plan:
    manifests = folder.manifests()
    readable = {number: manifest for number, manifest in manifests.items() if manifest}
    if names.answer(label) == UNKNOWN:
        return _plan_for_counter_examples(folder, manifests)
    current = readable[base].lineage if base in readable else {}
    label = names.known_label(label, dict.fromkeys(chain(current, kept_labels(folder))))
    # The name that each label has now or, if the current version lacks it, had last.
    latest = {o: name for lineage in (*(m.lineage for m in readable.values()), current) for name, o in lineage.items()}
    ever = {o for m in readable.values() for name, o in m.lineage.items() if name.casefold() == label.casefold()}
    origins = frozenset({origin for origin in ever if latest[origin].casefold() == label.casefold()} or ever)
    if label not in current and (alias := next((name for name in current if current[name] in origins), None)):
        raise HarstreamError("not_found", f"the current version calls {label!r} {alias!r}; forget it by that name")

    def edits_of(manifest: Manifest) -> dict[str, str | None]:
        found: dict[str, str | None] = {name: None for name, origin in manifest.lineage.items() if origin in origins}
        for name in manifest.metadata.all_labels:
            if name not in found and name.casefold() == label.casefold():
                later = latest.get(manifest.lineage.get(name, -1))
                taken = {other.casefold() for other in manifest.metadata.all_labels if other not in found}
                found[name] = later if later and later.casefold() not in taken else None
        return found

    wanted = {number: found for number, manifest in readable.items() if (found := edits_of(manifest))}
    edits = {number: wanted[number] for number in wanted if folder.is_sound(number)}
    others = {name.casefold() for name, origin in current.items() if origin not in origins}
    called = dict.fromkeys(chain([label], *wanted.values()))
    return Plan(
        label=label,
        origins=origins,
        names=tuple(name for name in called if name.casefold() not in others),
        edits=edits,
        emptied=tuple(
            n for n in edits if not any(edits[n].get(name, name) for name in readable[n].metadata.all_labels)
        ),
        deleted=tuple(n for n in manifests if n not in readable or (n in wanted and n not in edits)),
    )


def set_aside(folder: ModelFolder) -> Iterator[ModelFolder]:
    """The folders that this one has replaced in a restore."""
    place = folder.path.resolve()
    return (ModelFolder(path) for path in place.parent.iterdir() if path.name.startswith(place.name + REPLACED))


def name_in(copy: ModelFolder, base: int, original: Plan) -> str:
    """What a copy of the folder calls the label, which may have been renamed there."""
    manifests = copy.manifests()
    lineages = (manifest.lineage for manifest in (manifests[base], *reversed(manifests.values())) if manifest)
    called = (name for lineage in lineages for name, origin in lineage.items() if origin in original.origins)
    return next(called, original.label)


def _plan_for_counter_examples(folder: ModelFolder, manifests: dict[int, Manifest | None]) -> Plan:
    holding = [number for number, manifest in manifests.items() if manifest and manifest.metadata.counter_examples]
    if not holding:
        raise HarstreamError("not_found", f"the model holds no counter-examples; `learn {UNKNOWN}` teaches them")
    sound = [number for number in holding if folder.is_sound(number)]
    return Plan(
        label=UNKNOWN,
        origins=frozenset(),
        names=(UNKNOWN,),
        edits={number: {UNKNOWN: None} for number in sound},
        emptied=(),
        deleted=tuple(n for n, manifest in manifests.items() if not manifest or (n in holding and n not in sound)),
    )
