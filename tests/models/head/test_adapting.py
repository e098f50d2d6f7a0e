from functools import cache

import numpy as np
import pytest
from scipy.optimize import minimize

from harstream_models import ModelError, teaching
from harstream_models.head import trelm
from harstream_models.settings import Adapt
from models.movements import holds_samples, invented, lesson, quick, share, signal, taught, turned

LABELS = [f"m{number}" for number in range(8)]


def moved(label, seconds=10, seed=1, degrees=(0, 80, 60)):
    """The movement at another pace, from a sensor that is now worn quite differently."""
    return turned(
        invented(int(label[1:]), 2 * seconds, seed)[::2] if any(degrees) else invented(int(label[1:]), seconds, seed),
        degrees,
    )


@cache
def general():
    return teaching.train(lesson(**{label: invented(int(label[1:])) for label in LABELS}), quick()).model


def adapted(labels, version=None, **how):
    return teaching.adapt(version or general(), lesson(**{label: moved(label, 6, **how) for label in labels}))


def accuracy(version, labels, **how):
    return np.mean([share(version, moved(label, seed=2, **how), label) for label in labels])


def test_the_solution_is_the_minimum_of_the_papers_objective():
    rng, settings = np.random.default_rng(0), Adapt(mu=0.4, c=2.0**10)
    hidden, targets, source = rng.normal(size=(4, 6)), np.eye(3)[[0, 1, 2, 0]], rng.normal(size=(6, 3))

    def objective(flat):
        beta = flat.reshape(source.shape)
        errors = beta, np.sqrt(settings.mu) * (beta - source), np.sqrt(settings.c) * (hidden @ beta - targets)
        return sum(np.square(error).sum() for error in errors) / 2

    found = minimize(objective, np.zeros(source.size), jac="3-point").x.reshape(source.shape)
    ours = trelm.solve(hidden.T @ hidden, hidden.T @ targets, source, np.eye(6), settings)
    np.testing.assert_allclose(ours, found, atol=1e-4)


def test_statistics_give_the_same_fit_as_the_whitened_windows_themselves():
    rng, settings, labels = np.random.default_rng(0), Adapt(mu=3.0, c=2.0), np.arange(30) % 3
    features, wanted, source = rng.normal(size=(30, 5)) + labels[:, None], rng.normal(size=(3, 3)), np.ones((5, 3))
    root, means = np.tril(rng.uniform(0.5, 1, (5, 5))), np.array([features[labels == k].mean(0) for k in range(3)])
    within = np.cov(features - means[labels], rowvar=False, bias=True)

    def objective(flat):
        weights, bias = flat[:15].reshape(5, 3), flat[15:]
        misfit = np.square(features @ weights + bias - wanted[labels]).sum(1).mean()
        pull = np.square(root.T @ (weights - source)).sum()
        return np.square(root.T @ weights).sum() + settings.mu * pull + settings.c * misfit

    weights, bias = trelm.fitted(source, wanted, means, within, root @ root.T, settings)
    np.testing.assert_allclose(np.r_[weights.ravel(), bias], minimize(objective, np.zeros(18)).x, atol=1e-3)


def test_a_few_seconds_of_each_label_cure_a_moved_sensor():
    outcome = adapted(LABELS)
    assert outcome.report.accepted
    assert outcome.model.graph == general().graph
    assert accuracy(general(), LABELS) < 0.6
    assert accuracy(outcome.model, LABELS) > 0.95


def test_labels_that_were_not_shown_keep_working():
    version = adapted(LABELS[:4]).model
    assert accuracy(version, LABELS[:4]) > 0.95
    assert accuracy(version, LABELS[4:], degrees=(0, 0, 0)) > 0.95


@pytest.mark.parametrize("method", ["consense", "closed-form"])
def test_an_adaptation_survives_later_lessons_and_forgetting(method):
    version = teaching.learn(adapted(LABELS).model, lesson("waving"), method=method).model
    version = teaching.forget(version, LABELS[0])
    assert accuracy(version, LABELS[1:]) > 0.95
    assert share(version, signal("waving", seed=4), "waving") > 0.95


def test_the_latest_adaptation_wins():
    version = adapted(LABELS, adapted(LABELS).model, degrees=(90, -70, 0)).model
    assert accuracy(version, LABELS, degrees=(90, -70, 0)) > 0.95


def test_an_adaptation_keeps_no_recording():
    assert not holds_samples(adapted(LABELS[:1]).model, moved(LABELS[0], 6))


def test_only_known_labels_can_be_adapted():
    with pytest.raises(ModelError, match="does not know 'waving'; it knows m0, m1"):
        teaching.adapt(general(), lesson("waving"))
    assert taught(general(), waving=signal("waving")).report.accepted
