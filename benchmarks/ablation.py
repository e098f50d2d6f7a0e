"""What the network adds: `python -m benchmarks.ablation DATA`. See `benchmarks/data.py` for the folder.

Every method learns the same lessons from the same features, with the built-in recipe, and answers through the same
head. The first table sets the default method against closed form. The second takes ConSense apart. The third
takes the event detector apart.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import argparse
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from msgspec import structs
from torch.nn import functional

from benchmarks.ablation_events import take_events_apart
from benchmarks.ablation_tasks import CLOSED, OPEN, Problem, Sides
from benchmarks.tables import print_heading, print_row
from harstream_models import UNKNOWN, teaching
from harstream_models.classifier import Classifier, GraphRunner
from harstream_models.encoders.attention import OUTPUTS
from harstream_models.encoders.network import Network
from harstream_models.head.statistics import ENDLESS_DOUBT, ClassStatistics
from harstream_models.methods.descent import MaskedAdamW, all_of, descend
from harstream_models.model import Model
from harstream_models.plugins import CLOSED_FORM
from harstream_models.training.dataset import Lesson, choose
from harstream_models.training.feature_set import FeatureSet
from harstream_models.windows import cut

IN_TASKS = ("WiAR, in tasks", "HAPT, in tasks")


def taught(problem: Problem, seed: int, method: str | None) -> Model:
    """With no method, the product's default."""
    first, *later = problem.lessons
    model = teaching.train(first, structs.replace(problem.recipe, seed=seed), method=method).model
    for lesson in later:
        model = teaching.learn(model, lesson, method=method, force=True).model
    return model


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


def variants(problem: Problem) -> Iterator[tuple[str, Model]]:
    recipe, (first, *later) = problem.recipe, problem.lessons
    supervised = teaching.train(first, recipe).model
    for name, learn in [
        ("Naive fine-tuning", fine_tuned),
        ("Frozen network", learner(CLOSED_FORM)),
        ("ConSense without prefixes", learner("consense", prefixes=False)),
        ("ConSense without masks", learner("consense", masks=False)),
        ("ConSense in full", learner("consense")),
    ]:
        model = supervised
        for lesson in later:
            model = learn(model, lesson)
        yield name, model
    yield "Replay + EWC", taught(problem, recipe.seed, "replay-ewc")
    everything = Lesson(first.channels, [take for lesson in problem.lessons for take in lesson.takes])
    yield "Joint training", teaching.train(everything, recipe).model


def learned_alone(model: Model) -> Model:
    """With a head that sees only the encoder's outputs, so that the fixed features cannot hide them."""
    statistics = ClassStatistics.from_parts(model.arrays)
    doubt = np.r_[np.full(len(statistics.doubt) - OUTPUTS, ENDLESS_DOUBT), np.zeros(OUTPUTS)]
    head = replace(statistics, doubt=doubt).head(model.metadata.recipe)
    return replace(model, arrays=model.arrays | {"head": head.arrays()})


def answers(model: Model, problem: Problem, *, open_world: bool = False) -> np.ndarray:
    """For each clip, the right answer and the one given, which is judged as `harstream predict` judges a file."""
    classifier, rows = Classifier(model.metadata, model.graph, model.arrays["head"]), []
    for clip in problem.clips:
        [(best, known, _)] = classifier.judge([cut(clip.signal, problem.recipe)])
        truth = clip.label if clip.label in model.metadata.labels else UNKNOWN
        rows.append((truth, UNKNOWN if open_world and not known else best))
    return np.array(rows)


def errors(parts: Iterable[np.ndarray]) -> list[float]:
    """Percentages that are answered wrongly: of all clips, of the untaught ones, and of the taught ones."""
    truth, said = np.concatenate(list(parts)).T
    wrong, untaught = truth != said, truth == UNKNOWN
    return [100 * own.mean() if len(own) else np.nan for own in (wrong, wrong[untaught], wrong[~untaught])]


def compare_with_closed_form(problems: dict[str, list[Problem]], seeds: int) -> None:
    print_heading("errors, %", "clips", "closed form", "default", "untaught accepted", "taught refused or wrong")
    for title, own in problems.items():
        runs = defaultdict(list)
        for method in (CLOSED_FORM, None):
            for seed in range(seeds):
                parts = (answers(taught(one, seed, method), one, open_world=title in OPEN) for one in own)
                runs[method].append(errors(parts))
        means, deviations = np.mean(list(runs.values()), 1), np.std(list(runs.values()), 1)
        overall = (f"{mean:.1f} ± {spread:.1f}" for mean, spread in zip(means[:, 0], deviations[:, 0], strict=True))
        apart = ("" if np.isnan(means).any() else "{:.1f}, {:.1f}".format(*both) for both in means.T[1:])
        print_row(title, sum(len(problem.clips) for problem in own), *overall, *apart)


def take_consense_apart(problems: dict[str, list[Problem]]) -> None:
    print_heading("errors, %", *problems, *(f"{title}, learned features alone" for title in problems))
    served, learned = defaultdict(lambda: defaultdict(list)), defaultdict(lambda: defaultdict(list))
    for title, own in problems.items():
        for problem in own:
            for name, model in variants(problem):
                served[name][title].append(answers(model, problem))
                learned[name][title].append(answers(learned_alone(model), problem))
    for name in served:
        print_row(name, *(f"{errors(parts)[0]:.1f}" for parts in (*served[name].values(), *learned[name].values())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=2, help="for the first table")
    parser.add_argument("--validation", action="store_true", help="use no test person or take, to choose settings")
    parser.add_argument("--only-events", action="store_true", help="print only the third table")
    arguments = parser.parse_args()
    sides = Sides(arguments.data, arguments.validation)
    if not arguments.only_events:
        problems = {title: list(protocol(sides)) for title, protocol in (OPEN | CLOSED).items()}
        compare_with_closed_form(problems, arguments.seeds)
        take_consense_apart({title: problems[title] for title in IN_TASKS})
    take_events_apart(sides)
    print(f"\nThat took {time.process_time() / 60:.1f} minutes of one core.")


if __name__ == "__main__":
    main()
