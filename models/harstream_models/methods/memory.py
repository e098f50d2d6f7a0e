"""The windows that Replay + EWC keeps of earlier lessons: bounded, and even over the labels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from harstream_models.model import Floats, Indices, Mask
from harstream_models.training.dataset import Examples, Lesson, Take, choose

MOST_BYTES = 64 << 20  # So that an export with its memory can still be imported.
HELD_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Memory:
    """Its fields are the arrays of a model's part "memory"."""

    windows: Floats
    label: Indices
    held: Mask  # No encoder is ever trained on these, so they can measure one.

    @classmethod
    def of(cls, examples: Examples, old: Self | None = None) -> Self:
        """`old` and a share of the examples. A label with few windows leaves its room to the others."""
        recipe, channels = examples.recipe, examples.lesson.channels
        old = old or cls(examples[:0].windows(), examples.label[:0], np.zeros(0, bool))
        learned, held = split(examples)
        offered = []
        for label in examples.shown:
            rows = np.flatnonzero((examples.label == label) & (learned | held))
            offered.append(_spread(rows, int(np.ceil(recipe.replay.kept_share * np.sum(examples.label == label)))))
        new = np.concatenate(offered)
        labels, held = np.r_[old.label, examples.label[new]], np.r_[old.held, held[new]]
        room = min(recipe.replay.memory_windows, MOST_BYTES // (4 * recipe.window_samples * len(channels)))
        most = quota(np.bincount(labels), room)
        kept = np.sort(np.concatenate([_spread(np.flatnonzero(labels == one), most) for one in np.unique(labels)]))
        known = len(old.label)
        windows = np.concatenate(
            [old.windows[kept[kept < known]], examples[new[kept[kept >= known] - known]].windows()]
        )
        return cls(windows, labels[kept], held[kept])

    def examples(self, like: Examples) -> Examples:
        """The memory as examples, with the recipe and labels of `like`. Each window is a take, in the same order."""
        takes = [
            Take(like.labels[label], window, label) for label, window in zip(self.label, self.windows, strict=True)
        ]
        return choose(Lesson(like.lesson.channels, takes), like.recipe, like.labels)


def quota(counts: Indices, room: int) -> int:
    """The most that any one of `counts` may keep if all are to fit into `room`, and at least 1."""
    totals = np.minimum(counts, np.arange(1, counts.max() + 1)[:, None]).sum(1)
    return max(1, int(np.sum(totals <= room)))


def split(examples: Examples) -> tuple[Mask, Mask]:
    """Rows to train on, and each label's last rows to measure on. The two share no sample."""
    learned, held = np.ones(len(examples), bool), np.zeros(len(examples), bool)
    for label in examples.shown:
        rows = np.flatnonzero(examples.label == label)
        last = rows[len(rows) - int(HELD_SHARE * len(rows)) :]
        if len(last):
            near = examples.start[rows] + examples.recipe.window_samples > examples.start[last[0]]
            apart = (rows < last[0]) & ~(near & (examples.take[rows] == examples.take[last[0]]))
            if apart.any():
                learned[rows], held[last] = apart, True
    return learned, held


def _spread(rows: Indices, count: int) -> Indices:
    """At most `count` of the rows, evenly apart, starting with the first."""
    count = min(count, len(rows))
    return rows[np.arange(count) * len(rows) // count]
