from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from harstream_models import teaching
from harstream_models.classifier import GraphRunner
from harstream_models.encoders.attention import MOST_PREFIXES, OUTPUTS, PREFIX_WIDTH
from harstream_models.encoders.network import Network, weights_of
from harstream_models.head.statistics import ClassStatistics
from harstream_models.methods import consense
from harstream_models.recipe import load_recipe
from harstream_models.training.dataset import choose
from harstream_models.windows import cut
from models.movements import (
    KNOWN,
    arrays_of,
    base,
    holds_samples,
    invented,
    learned,
    lesson,
    quick,
    separation,
    share,
    signal,
    turned,
    with_settings,
)

PREFIXES = ("attention.down", "attention.up_keys", "attention.up_values")


@pytest.fixture(scope="module")
def tasks():
    """The weights before and after two tasks under harsh decay, and which neurons each task found stable."""
    versions, stable, plastic = (
        [with_settings(base(), "consense", weight_decay=5.0, stable_within=0.2)],
        [],
        consense.plastic,
    )

    def watched(network, *arguments):
        masks = plastic(network, *arguments)
        stable.append({name: ~masks[network.get_submodule(name).bias].numpy() for name in ("hidden", "output")})
        return masks

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(consense, "plastic", watched)
        for activity in ("waving", "stirring"):
            versions.append(teaching.learn(versions[-1], lesson(activity)).model)
    return versions, [version.arrays["network"] for version in versions], stable


def test_attention_and_encoding_are_frozen_after_the_first_task(tasks):
    first, _, last = tasks[1]
    frozen = [name for name in first if name not in PREFIXES and not name.startswith(("hidden", "output"))]
    assert {"attention.queries", "attention.keys", "attention.values", "ranges.vectors"} <= set(frozen)
    assert all(first[name].tobytes() == last[name].tobytes() for name in frozen)


@pytest.mark.parametrize("name", PREFIXES)
def test_each_task_changes_its_own_prefix_and_no_other(tasks, name):
    for task, (before, after) in enumerate(zip(tasks[1], tasks[1][1:], strict=False)):
        changed = np.argwhere(before[name].view(np.int32) != after[name].view(np.int32))[:, 1]
        assert set(changed // PREFIX_WIDTH) == {task}


@pytest.mark.parametrize("layer", ["hidden", "output"])
def test_stable_neurons_keep_every_bit_and_the_others_learn(tasks, layer):
    for before, after, stable in zip(tasks[1], tasks[1][1:], tasks[2], strict=False):
        old, new = (np.vstack([each[f"{layer}.weight"], each[f"{layer}.bias"]]) for each in (before, after))
        assert 0 < stable[layer].sum() < len(stable[layer])
        assert np.array_equal((old.view(np.int32) == new.view(np.int32)).all(0), stable[layer])


def test_a_first_task_with_one_label_still_trains_attention():
    version = teaching.train(lesson("walking"), quick(weight_decay=0.0)).model
    untrained = weights_of(Network.new(choose(lesson("walking"), version.metadata.recipe)).encoder)
    for name in ("attention.queries", "attention.keys", "attention.values"):
        assert np.abs(version.arrays["network"][name] - untrained[name]).mean() > 1e-3


def test_the_served_graph_agrees_with_torch_after_every_task(tasks):
    windows = np.concatenate([cut(signal(name, 4, seed=9), quick()) for name in ("resting", "waving")])
    outputs = []
    for version in tasks[0]:
        network = Network.restored(version)
        expected = network.encoder(network.inputs(windows)).detach()
        outputs.append(GraphRunner(version.graph)(windows)[:, -OUTPUTS:])
        np.testing.assert_allclose(outputs[-1], expected, atol=0.01)
    assert np.abs(outputs[0] - outputs[-1]).max() > 0.05


def test_harsh_steps_do_not_spoil_what_the_head_recognises(tasks):
    version = tasks[0][-1]
    assert version.metadata.labels == (*KNOWN, "waving", "stirring")
    assert all(share(version, signal(name, seed=7), name) > 0.9 for name in version.metadata.labels)
    assert share(base(), signal("waving"), "unknown") == 1


def test_a_version_holds_no_sample_and_does_not_grow_with_the_lesson():
    values = signal("waving", 60)
    short, long = (teaching.learn(base(), lesson(waving=part)).model for part in (values[:600], values))
    assert not holds_samples(long, values)
    assert holds_samples(replace(long, arrays={"leak": {"window": values[:128]}}), values)
    assert [array.shape for array in arrays_of(short).values()] == [array.shape for array in arrays_of(long).values()]


def test_the_same_lesson_gives_the_same_version():
    one, other = (teaching.learn(base(), lesson("waving")).model for _ in range(2))
    assert one.graph == other.graph
    np.testing.assert_equal(one.arrays, other.arrays)


def test_fifty_lessons_at_most_double_the_size_and_leave_the_graph_as_it_was():
    def size(version):
        return len(version.graph) + sum(array.nbytes for array in arrays_of(version).values())

    first = version = teaching.train(lesson(m0=invented(0)), quick()).model
    for number in range(1, 51):
        method = "consense" if number <= MOST_PREFIXES + 2 else "closed-form"
        version = teaching.learn(version, lesson(**{f"m{number}": invented(number)}), method=method).model
    assert size(version) <= 2 * size(first)
    assert len(version.graph) == len(first.graph)
    assert Network.restored(version).encoder.attention.prefixes_used() == MOST_PREFIXES
    assert np.mean([share(version, invented(number, 4, seed=1), f"m{number}") for number in range(0, 51, 5)]) > 0.95


def test_the_first_task_teaches_the_encoder_to_separate_the_labels():
    def apart(first_steps):
        recipe = load_recipe("imu", consense={"first_steps": first_steps})
        model = teaching.train(lesson(**{f"m{number}": invented(number) for number in range(4)}), recipe).model
        return separation([learned(model, invented(number, seed=1), OUTPUTS) for number in range(4)])

    assert apart(60) > 3 * apart(0)


def test_a_later_task_sets_the_new_label_apart_in_the_encoders_outputs():
    def nearest(steps, number):
        model = teaching.learn(with_settings(base(), "consense", steps=steps), lesson(new=invented(number))).model
        shown = invented(number, seed=7), *(signal(name, seed=7) for name in KNOWN)
        new, *old = (learned(model, values, OUTPUTS).mean(0) for values in shown)
        return np.linalg.norm(old - new, axis=1).min()

    # How far apart a label starts out is luck, so several are tried.
    assert np.mean([nearest(40, number) / nearest(0, number) for number in (1, 2, 3)]) > 1.1


def test_steadiness_holds_the_outputs_of_old_labels():
    def moved(steadiness):
        after = teaching.learn(
            with_settings(base(), "consense", steps=40, steadiness=steadiness), lesson("waving")
        ).model
        old = np.concatenate([signal(name, 5) for name in KNOWN])
        return np.abs(learned(after, old, OUTPUTS) - learned(base(), old, OUTPUTS)).mean()

    assert moved(5) < moved(0) / 2


def test_a_model_begun_in_closed_form_gains_an_encoder_that_its_statistics_describe():
    plain = teaching.train(lesson(*KNOWN), load_recipe("imu", consense={"first_steps": 60}), method="closed-form").model
    plain = teaching.adapt(plain, lesson(walking=turned(signal("walking"), [10, 0, 0]))).model
    outcome = teaching.learn(plain, lesson("waving"))
    model, statistics = outcome.model, ClassStatistics.from_parts(outcome.model.arrays)
    assert (outcome.report.method, outcome.report.accepted) == ("consense", True)
    assert np.array_equal(statistics.taught.means[:3, :-OUTPUTS], plain.arrays["taught"]["means"])
    for moments in (statistics.taught, statistics.adapted):
        spread = np.sqrt(moments.pooled_variances())
        assert np.linalg.eigvalsh(moments.covariance / np.outer(spread, spread)).min() > -1e-3
    real = np.array([learned(model, signal(name, seed=7), OUTPUTS).mean(0) for name in model.metadata.labels])
    distances = np.linalg.norm(real[:, None] - statistics.taught.means[:, -OUTPUTS:], axis=2)
    assert distances.diagonal().max() < distances[~np.eye(4, dtype=bool)].min() / 3
    later = teaching.learn(model, lesson("stirring")).model
    assert Network.restored(later).encoder.attention.prefixes_used() == 1
    assert all(share(later, signal(name, seed=7), name) > 0.9 for name in later.metadata.labels)


def test_a_closed_form_model_that_forgot_everything_gains_an_encoder():
    plain = teaching.forget(teaching.train(lesson("resting"), quick(), method="closed-form").model, "resting")
    model = teaching.learn(plain, lesson("walking", "running")).model
    assert "network" in model.arrays and share(model, signal("running", seed=7), "running") > 0.9


def test_a_stored_model_whose_plain_names_were_not_read_as_triads_goes_on_learning():
    model = teaching.train(replace(lesson(*KNOWN), channels=tuple("abcdef")), quick()).model
    channels = ("ax", "ay", "az", "gx", "gy", "gz")
    model = replace(model, metadata=structs.replace(model.metadata, channels=channels))
    outcome = teaching.learn(model, replace(lesson("waving"), channels=channels))
    assert outcome.report.method == "consense" and share(outcome.model, signal("waving", seed=7), "waving") > 0.9
