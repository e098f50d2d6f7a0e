"""Whether an untaught movement is suggested, and recognised once it is named.

A model knows five of HAPT's six activities, and walking, going upstairs or going downstairs is left out in turn. A
person's first recording is streamed whole. Of the first three suggestions, the first that is mostly that movement is
named, and the person's last recording is then streamed.

    python -m benchmarks.suggestions DATA [--test]

Without --test, these are the people that the settings were chosen on.
"""

import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import data
from harstream import Recognizer
from harstream.history.suggestions import Suggestions, Watcher
from harstream.pipeline.inference import Answer, LoadedModel, load_classifier
from harstream.pipeline.pipeline import answers
from harstream.store.bundle import Bundle
from harstream.teacher import named
from harstream_adapters import Samples
from harstream_models.recurring import Cluster

RATE_HZ, ACTIVITIES, MOVEMENTS, FIRST = 50, 6, 3, 3
OWN, OTHERS = "The streamed recording", "Other people"
COLUMNS = ("suggested", "pure", "pure with unlabelled", "recognised", "other movements taken for it")


class Recording:
    def __init__(self, segments: list[data.Segment], channels: tuple[str, ...]) -> None:
        self.segments, signal = segments, np.concatenate([one.signal for one in segments])
        self._samples = Samples(channels, signal, np.arange(len(signal)) / RATE_HZ)
        self._labels = np.concatenate([np.full(len(one.signal), one.label) for one in segments])

    def streamed(self, bundle: Bundle) -> tuple[LoadedModel, list[Answer]]:
        model = LoadedModel.of(1, load_classifier(bundle))
        return model, [answer for answer, _ in answers(model, [self._samples])]

    def suggested(self, bundle: Bundle) -> list[tuple[Cluster, np.ndarray]]:
        """Each suggestion, with the label at the middle of each window within its times."""
        (model, found), suggestions = self.streamed(bundle), Suggestions()
        watcher = Watcher(suggestions, "")
        for answer in found:
            watcher.observe(answer)
        times, middles = np.array([(one.time, np.take(shown := self.labels(one), len(shown) // 2)) for one in found]).T
        return [
            (one, np.concatenate([middles[(start <= times) & (times <= end)] for start, end in one.times]))
            for one in suggestions.suggested("", model)
        ]

    def labels(self, answer: Answer) -> np.ndarray:
        end = round(answer.window.end * RATE_HZ)
        return self._labels[max(0, end - answer.model.recipe.window_samples) : end]


def scores(bundle: Bundle, first: Recording, last: Recording, untaught: int) -> dict[str, float]:
    hits = [(one, truth) for one, truth in first.suggested(bundle)[:FIRST] if np.mean(truth == untaught) > 0.5]
    if not hits:
        return {"suggested": 0}
    (cluster, truth), taken = hits[0], defaultdict(list)
    model, found = last.streamed(named(bundle, cluster, "named").bundle or bundle)
    for answer in found:
        if len(labels := np.unique(last.labels(answer))) == 1 and 0 <= labels[0] < MOVEMENTS:
            is_named = answer.novelty <= 1 and model.labels[np.argmax(answer.probabilities)] == "named"
            taken[labels[0] == untaught].append(is_named)
    shares = truth[truth >= 0] == untaught, truth == untaught, taken[True], taken[False]
    return dict(zip(COLUMNS, (1, *map(np.mean, shares)), strict=True))


def trials(folder: Path, *, test: bool) -> Iterator[tuple[str, int | None, Bundle, Recording, Recording]]:
    """Who taught the model, the movement that it lacks if any, the model, and a person's first and last recording."""
    channels, people = data.channels_of(folder, "hapt"), {}
    for person in range(1, 31):
        segments = data.segments(folder, "hapt", person)
        numbers = sorted({one.recording for one in segments})
        people[person] = [Recording([one for one in segments if one.recording == n], channels) for n in numbers]
    rest = [person for person in people if person not in data.HAPT_TEST_PEOPLE]

    def taught(recordings: list[Recording], untaught: int | None) -> Bundle:
        shown = [one for own in recordings for one in own.segments if one.label in set(range(ACTIVITIES)) - {untaught}]
        with warnings.catch_warnings(action="ignore"):
            recognizer = Recognizer("imu", channels, RATE_HZ, method="closed-form")
            return recognizer.fit([one.signal for one in shown], [str(one.label) for one in shown]).bundle_

    for scored in [data.HAPT_TEST_PEOPLE] if test else [rest[::2], rest[1::2]]:
        for untaught in (*range(MOVEMENTS), None):
            general = taught([one for person in rest if person not in scored for one in people[person]], untaught)
            for first, *_, last in (people[person] for person in scored):
                yield OWN, untaught, taught([first], untaught), first, last
                yield OTHERS, untaught, general, first, last


def main(folder: Path, *, test: bool) -> None:
    found, needless, names = defaultdict(list), defaultdict(list), data.about(folder, "hapt")["classes"]
    for teacher, untaught, bundle, first, last in trials(folder, test=test):
        if untaught is None:
            needless[teacher].append(len(last.suggested(bundle)))
            continue
        for column, share in scores(bundle, first, last, untaught).items():
            for row in (names[untaught], "all three"):
                found[teacher, row, column].append(share)
    print(f"| taught by | untaught | {' | '.join(f'{column}, %' for column in COLUMNS)} |\n{'|---' * 7}|")
    for teacher in (OWN, OTHERS):
        for row in (*names[:MOVEMENTS], "all three"):
            cells = (f"{100 * np.mean(found[teacher, row, column]):.1f}" for column in COLUMNS)
            print(f"| {teacher} | {row} | {' | '.join(cells)} |")
    for teacher, counts in needless.items():
        print(f"{teacher}, with all six taught: {sum(counts)} suggestions in {len(counts)} last recordings")


if __name__ == "__main__":
    main(Path(sys.argv[1]), test="--test" in sys.argv)
