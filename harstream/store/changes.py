"""Says how one version differs from another."""

from collections.abc import Sequence

from harstream.store.bundle import Manifest
from harstream_models import UNKNOWN

MOST_NAMED = 3
LIFE = "added ordinary life"
# Where the label has been forgotten, or the parent pruned.
VAGUE = {"learn": "had a lesson", "adapt": "adapted a label", "rename": "renamed a label", "knobs": "tuned a label"}


def later_names(earlier: Manifest, later: Manifest) -> dict[str, str]:
    """The later name of each label that both versions know."""
    names = {origin: name for name, origin in later.lineage.items()}
    return {name: names[origin] for name, origin in earlier.lineage.items() if origin in names}


def summary(manifest: Manifest, parent: Manifest | None) -> str:
    """What made a version, as in "added 'waving'". A pruned parent leaves less to say."""
    labels = manifest.metadata.all_labels
    taught = [name for name, origin in manifest.lineage.items() if origin in manifest.taught]
    if manifest.change == "forget":
        return "forgot a label"
    if manifest.change == "import":
        return f"imported {_listed(labels)}"
    if manifest.parent is None:
        return f"began with {_listed(labels)}"
    if manifest.change == "adapt" and taught:
        return f"adapted {_listed(taught)}"
    answer = _listed(taught) if taught else "(forgotten)"
    if manifest.change == "correct":
        return f"corrected a mistake to {answer if manifest.taught else _listed([UNKNOWN])}"
    if manifest.change == "suggestion":
        return f"named a suggestion {answer}" if manifest.taught else "dismissed a suggestion"
    if manifest.change == "learn" and manifest.metadata.counter_examples and not manifest.taught:
        return LIFE
    vague = VAGUE.get(manifest.change, manifest.change)
    if parent is None:
        return f"taught {_listed(taught)}" if taught else vague
    kept = later_names(parent, manifest)
    parts = [f"renamed '{old}' to '{new}'" for old, new in kept.items() if old != new]
    if added := [name for name in labels if name not in kept.values()]:
        parts.append(f"added {_listed(added)}")
    knobs, before = manifest.metadata.knobs, parent.metadata.knobs
    if tuned := [new for old, new in kept.items() if knobs.get(new) != before.get(old)]:
        parts.append(f"tuned {_listed(tuned)}")
    if again := [name for name in taught if name not in added]:
        parts.append(f"improved {_listed(again)}")
    if manifest.metadata.counter_examples and not parent.metadata.counter_examples:
        parts.append(LIFE)
    return "; ".join(parts) or vague


def _listed(labels: Sequence[str]) -> str:
    named = ", ".join(f"'{label}'" for label in labels[:MOST_NAMED]) or "no label"
    return f"{named} and {len(labels) - MOST_NAMED} more" if len(labels) > MOST_NAMED else named
