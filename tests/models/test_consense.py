import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from msgspec import structs

from harstream_models import teaching
from harstream_models.lesson import cut
from harstream_models.methods import consense
from harstream_models.networks import export
from harstream_models.networks.attention import MOST_PREFIXES, PREFIX_WIDTH
from harstream_models.networks.optimiser import MaskedAdamW
from harstream_models.runtime import Extractor
from models.movements import CHANNELS, KNOWN, arrays_of, base, holds_samples, invented, lesson, quick, share, signal

PREFIXES = ("attention.down", "attention.up_keys", "attention.up_values")


def with_settings(version, **settings):
    return replace(version, card=structs.replace(version.card, recipe=quick(**settings)))


@pytest.fixture(scope="module")
def tasks():
    """The weights before and after two tasks under harsh decay, and which neurons each task found stable."""
    versions, stable, plastic = [with_settings(base(), weight_decay=5.0, stable_within=0.2)], [], consense.plastic

    def watched(network, *arguments):
        masks = plastic(network, *arguments)
        stable.append({name: ~masks[network.get_submodule(name).bias].numpy() for name in ("hidden", "output")})
        return masks

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(consense, "plastic", watched)
        for activity in ("waving", "stirring"):
            versions.append(teaching.learn(versions[-1], lesson(activity)).version)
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


def test_the_optimiser_is_adamw_where_it_may_move():
    ours, theirs = (torch.nn.Parameter(torch.tensor([1.0, -2.0, 3.0])) for _ in range(2))
    masked = MaskedAdamW({ours: torch.tensor([True, False, True])}, weight_decay=0.3)
    reference = torch.optim.AdamW([theirs], lr=0.05, betas=(0.9, 0.99), weight_decay=0.3)
    for _ in range(20):
        masked.step((ours - 5).square().sum(), 0.05)
        reference.zero_grad()
        (theirs - 5).square().sum().backward()
        reference.step()
    assert ours.tolist() == pytest.approx([theirs[0].item(), -2.0, theirs[2].item()], abs=1e-4)


def test_a_first_task_with_one_label_still_trains_attention():
    version = teaching.train(lesson("walking"), quick(weight_decay=0.0)).version
    untrained = export.weights_of(export.build(version.card.recipe, CHANNELS))
    for name in ("attention.queries", "attention.keys", "attention.values"):
        assert np.abs(version.arrays["network"][name] - untrained[name]).mean() > 1e-3


def test_the_served_graph_agrees_with_torch_after_every_task(tasks):
    windows = np.concatenate([cut(signal(name, 4, seed=9), quick()) for name in ("resting", "waving")])
    outputs = []
    for version in tasks[0]:
        with torch.no_grad():
            expected = export.build(quick(), CHANNELS, version.arrays["network"])(torch.from_numpy(windows)).numpy()
        outputs.append(Extractor(version.graph)(windows))
        np.testing.assert_allclose(outputs[-1], expected, atol=0.01)
    assert np.abs(outputs[0] - outputs[-1]).max() > 0.05


def test_old_and_new_labels_are_recognised_and_others_are_unknown(tasks):
    version = tasks[0][-1]
    assert version.card.labels == (*KNOWN, "waving", "stirring")
    assert all(share(version, signal(name, seed=7), name) > 0.9 for name in version.card.labels)
    assert share(base(), signal("waving"), "unknown") == 1


def test_a_version_holds_no_sample_and_does_not_grow_with_the_lesson():
    values = signal("waving", 60)
    short, long = (teaching.learn(base(), lesson(waving=part)).version for part in (values[:600], values))
    assert not holds_samples(long, values)
    assert holds_samples(replace(long, arrays={"leak": {"window": values[:128]}}), values)
    assert [array.shape for array in arrays_of(short).values()] == [array.shape for array in arrays_of(long).values()]


def test_the_same_lesson_gives_the_same_version():
    one, other = (teaching.learn(base(), lesson("waving")).version for _ in range(2))
    assert one.graph == other.graph
    np.testing.assert_equal(one.arrays, other.arrays)


def test_fifty_lessons_at_most_double_the_size_and_leave_the_graph_as_it_was():
    def size(version):
        return len(version.graph) + sum(array.nbytes for array in arrays_of(version).values())

    first = version = teaching.train(lesson(m0=invented(0)), quick()).version
    for number in range(1, 51):
        method = "consense" if number <= MOST_PREFIXES + 2 else "closed-form"
        version = teaching.learn(version, lesson(**{f"m{number}": invented(number)}), method=method).version
    assert size(version) <= 2 * size(first)
    assert len(version.graph) == len(first.graph)
    assert export.build(quick(), CHANNELS, version.arrays["network"]).attention.prefixes_used() == MOST_PREFIXES
    assert np.mean([share(version, invented(number, 4, seed=1), f"m{number}") for number in range(0, 51, 5)]) > 0.95


def test_serving_and_closed_form_learning_import_no_heavy_library():
    code = """
import sys
from harstream_models import absence, classifier, editing, teaching
teaching.prepare(teaching.Card(recipe=None, channels=(), labels=(), method=""), "closed-form")
print({"torch", "onnx", "scipy"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
