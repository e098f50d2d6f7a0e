"""Where the accuracy comes from: `python -m benchmarks.ablation DATA`. See `benchmarks/data.py` for the folder.

Every row learns the same tasks from the same features, with the built-in recipe, and answers through the same head.
Each is scored twice: as served, and from the network's learned features alone, where the fixed ones cannot hide it.
"""

import os

from harstream_models.encoders.network import Network
from harstream_models.methods.descent import MaskedAdamW, all_of

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from msgspec import structs
from torch.nn import functional

from benchmarks.ablation_tasks import Problem, hapt, wiar
from harstream_models import teaching
from harstream_models.classifier import GraphRunner
from harstream_models.encoders.attention import OUTPUTS
from harstream_models.head.statistics import ENDLESS_DOUBT, ClassStatistics
from harstream_models.methods.descent import descend
from harstream_models.model import Model
from harstream_models.training.dataset import Lesson, choose
from harstream_models.training.feature_set import FeatureSet

FULL = "ConSense in full"
ESTIMATE_EDGES = (0, 0.7, 0.85, 0.95, 1.001)


def fine_tuned(base: Model, lesson: Lesson) -> Model:
    """Every weight follows the new labels' cross-entropy, and nothing allows for what that does to the old ones."""
    recipe, settings = base.metadata.recipe, base.metadata.recipe.consense
    network = Network.restored(base)
    features = FeatureSet.of(choose(lesson, recipe), GraphRunner(base.graph))
    views, labels = torch.from_numpy(features.views[:, :-OUTPUTS]), torch.from_numpy(features.view_labels)
    outputs = torch.nn.Linear(OUTPUTS, len(lesson.labels))

    def loss() -> torch.Tensor:
        rows = torch.randint(len(views), (64,))
        return functional.cross_entropy(outputs(network.encoder(views[rows])), labels[rows])

    parameters = [*network.encoder.parameters(), *outputs.parameters()]
    descend(loss, settings.steps, lambda _: None, MaskedAdamW(all_of(parameters), settings.learning_rate))
    arrays = base.arrays | network.parts()
    return learner("closed-form")(Model(base.metadata, network.trained_graph(features.examples), arrays), lesson)


def learner(method: str, **consense: bool) -> Callable[[Model, Lesson], Model]:
    def learn(base: Model, lesson: Lesson) -> Model:
        recipe = structs.replace(
            base.metadata.recipe, consense=structs.replace(base.metadata.recipe.consense, **consense)
        )
        base = replace(base, metadata=structs.replace(base.metadata, recipe=recipe))
        return teaching.learn(base, lesson, method=method, force=True).model

    return learn


def final_versions(problem: Problem, seed: int) -> Iterator[tuple[str, Model]]:
    recipe, (first, *later) = structs.replace(problem.recipe, seed=seed), problem.lessons
    supervised = teaching.train(first, recipe).model
    for name, version, learn in [
        ("Naive fine-tuning", supervised, fine_tuned),
        ("Frozen network", supervised, learner("closed-form")),
        ("ConSense without prefixes", supervised, learner("consense", prefixes=False)),
        ("ConSense without masks", supervised, learner("consense", masks=False)),
        (FULL, supervised, learner("consense")),
        ("Replay + EWC", teaching.train(first, recipe, method="replay-ewc").model, learner("replay-ewc")),
    ]:
        for lesson in later:
            version = learn(version, lesson)
        yield name, version
    everything = Lesson(first.channels, [take for lesson in problem.lessons for take in lesson.takes])
    yield "Joint training", teaching.train(everything, recipe).model


def hits(version: Model, problem: Problem) -> dict[str, np.ndarray]:
    """Which test windows are right, from all features and from each kind alone."""
    statistics, features = ClassStatistics.from_parts(version.arrays), GraphRunner(version.graph)(problem.windows)
    learned = np.arange(features.shape[1]) >= features.shape[1] - OUTPUTS
    doubts = {"served": statistics.doubt, "learned": ENDLESS_DOUBT * ~learned, "fixed": ENDLESS_DOUBT * learned}
    heads = {kind: replace(statistics, doubt=doubt).head(version.metadata.recipe) for kind, doubt in doubts.items()}
    labels = np.array(version.metadata.labels)
    return {kind: labels[head.scores(features).argmax(1)] == problem.truth for kind, head in heads.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    sets = {"WiAR": [wiar(arguments.data, height) for height in (60, 90)], "HAPT": [hapt(arguments.data)]}
    scores, estimates = defaultdict(lambda: defaultdict(list)), defaultdict(list)
    for title, problems in sets.items():
        for seed in range(arguments.seeds):
            for problem in problems:
                for name, version in final_versions(problem, seed):
                    right = hits(version, problem)
                    scores[name][title, "served"].append(right["served"].mean())
                    scores[name][title, "learned"].append(right["learned"].mean())
                    if name == FULL:
                        scores["Closed form alone"][title, "served"].append(right["fixed"].mean())
                        measured = [right["served"][problem.truth == label].mean() for label in version.metadata.labels]
                        estimates[title] += zip(
                            ClassStatistics.from_parts(version.arrays).recall, measured, strict=True
                        )
    print_accuracies(scores, [(title, kind) for kind in ("served", "learned") for title in sets], arguments.seeds)
    print_estimates(estimates)


def print_accuracies(scores: dict[str, dict], columns: list[tuple[str, str]], seeds: int) -> None:
    """The mean and the standard deviation over the seeds."""
    print("| final accuracy, % |", " | ".join(map(", ".join, columns)), "|\n" + "|---" * (len(columns) + 1) + "|")
    for name, row in scores.items():
        by_seed = (100 * np.reshape(row[key], (seeds, -1)).mean(1) if key in row else None for key in columns)
        cells = ("" if runs is None else f"{runs.mean():.1f} ± {runs.std():.1f}" for runs in by_seed)
        print(f"| {name} |", " | ".join(cells), "|")


def print_estimates(estimates: dict[str, list[tuple[float, float]]]) -> None:
    """What the gate expected of each label after the last task, against its share of test windows that were right."""
    print("\n| data | estimates | labels x runs | mean estimate | mean measured | mean error |\n" + "|---" * 6 + "|")
    for title, pairs in estimates.items():
        expected, measured = 100 * np.array(pairs).T
        groups = np.digitize(expected / 100, ESTIMATE_EDGES)
        for group in np.unique(groups):
            own, (low, high) = groups == group, ESTIMATE_EDGES[group - 1 : group + 1]
            means = (f"{values[own].mean():.1f}" for values in (expected, measured, np.abs(expected - measured)))
            print(f"| {title} | {100 * low:.0f}-{high:.0%} | {own.sum()} |", " | ".join(means), "|")


if __name__ == "__main__":
    main()
