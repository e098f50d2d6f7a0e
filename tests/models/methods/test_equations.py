"""Each equation against a small case that is worked out by hand, with plain loops, or by another library."""

import itertools
import math

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.special import softmax
from torch import nn

from harstream_models.encoders.branches import OUTPUTS, Branches
from harstream_models.encoders.fusion import WIDTH, Fusion
from harstream_models.methods import affar, cosmo, modalities, replay
from harstream_models.settings import Affar


def normal(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).standard_normal(shape, np.float32))


def array(tensor):
    return tensor.detach().numpy().astype(float)


def surprise(scores, labels):
    return -np.log(softmax(scores, 1)[np.arange(len(labels)), labels])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_fisher_information_squares_each_samples_own_gradient():
    model, inputs, labels = nn.Linear(3, 2), normal(5, 3), [0, 1, 1, 0, 1]
    errors = softmax(array(model(inputs)), 1) - np.eye(2)[labels]  # The gradient of -log p by the scores.
    found = replay.fisher(model, inputs, torch.tensor(labels), lambda _: None)
    assert array(found["weight"]) == pytest.approx(errors.T**2 @ array(inputs) ** 2 / 5, rel=1e-4)
    assert array(found["bias"]) == pytest.approx((errors**2).mean(0), rel=1e-4)


def test_the_ewc_penalty_is_half_the_weighted_squared_move():
    model = nn.Linear(2, 1, bias=False)
    model.weight.data = torch.tensor([[3.0, -1.0]])
    anchor, information = {"weight": torch.tensor([[1.0, 0.0]])}, {"weight": torch.tensor([[0.5, 4.0]])}
    assert replay.penalty(model, anchor, information).item() == (0.5 * 2**2 + 4 * 1**2) / 2


def test_the_replay_loss_weighs_the_remembered_rows_by_alpha():
    scores, labels = normal(5, 3), [0, 2, 1, 1, 0]
    each = surprise(array(scores), labels)
    assert replay.replay_loss(scores, torch.tensor(labels), 2, 0.3).item() == pytest.approx(
        each[:2].mean() + 0.3 * each[2:].mean()
    )


def test_a_label_drifts_with_its_own_windows_or_else_with_its_neighbours():
    before = np.repeat([[0.0], [10.0]], 20, axis=0)
    after, labels = before + np.repeat([[1.0], [-2.0]], 20, axis=0), np.repeat([0, 1], 20)
    assert replay.drift(np.array([[0.0], [10.0], [9.0]]), before, after, labels).ravel().tolist() == [1, -2, -2]


def test_mmd_is_within_plus_within_minus_twice_across():
    first, second = normal(4, 3), normal(6, 3, seed=1) + 1
    both = np.r_[first, second]
    scale = cdist(both, both, "sqeuclidean").mean()

    def kernel(a, b):
        return np.mean([np.exp(-cdist(a, b, "sqeuclidean") / scale / width) for width in affar.BANDWIDTHS])

    expected = kernel(first, first) + kernel(second, second) - 2 * kernel(first, second)
    assert affar.mmd(first, second).item() == pytest.approx(expected, rel=1e-4)


def test_coral_compares_covariances():
    first, second = normal(8, 3), 2 * normal(9, 3, seed=1)
    expected = np.linalg.norm(np.cov(first.T) - np.cov(second.T), "fro") ** 2 / (4 * 3**2)
    assert affar.coral(first, second).item() == pytest.approx(expected, rel=1e-4)


def test_the_adversarys_loss_is_least_for_domains_that_it_cannot_tell_apart():
    def settled(shift):
        torch.manual_seed(0)
        adversary, rows = affar.Adversary(3, 3), normal(20, 3)
        return [adversary([rows, rows + shift], [0, 2]).item() for _ in range(30)][-1]

    assert settled(0) == pytest.approx(np.log(2), abs=0.01)
    assert settled(3) > 2 * np.log(2)


def test_affar_mixes_branches_by_the_domain_classifier_and_adds_its_three_losses():
    branches, classifier, inputs = Branches(5, 3), nn.Linear(OUTPUTS, 2), normal(9, 5)
    labels, domains = np.arange(9) % 2, np.arange(9) // 3
    shared = np.maximum(array(branches.shared(inputs)), 0)
    weights, biases = np.split(array(branches.branches.weight), 3), np.split(array(branches.branches.bias), 3)
    each = [shared @ weight.T + bias for weight, bias in zip(weights, biases, strict=True)]
    resemblance = shared @ array(branches.resemblance.weight).T + array(branches.resemblance.bias)
    fused = sum(softmax(resemblance, 1)[:, [k]] * each[k] for k in range(3))
    scores = fused @ array(classifier.weight).T + array(classifier.bias)
    covariances = [np.cov(each[k][domains == k].T) for k in range(3)]
    apart = np.mean([np.sum((a - b) ** 2) / (4 * OUTPUTS**2) for a, b in itertools.combinations(covariances, 2)])
    smoothed = 0.95 * surprise(scores, labels) + 0.05 * surprise(scores, 1 - labels)
    expected = smoothed.mean() + 0.3 * surprise(resemblance, domains).mean() + 1e4 * apart
    batch, settings = (inputs, *map(torch.tensor, (labels, domains))), Affar(domain_weight=0.3, alignment_weight=1e4)
    found = affar.objective(branches, classifier, affar.alignment("coral", OUTPUTS, 3), *batch, settings)
    assert found.item() == pytest.approx(expected, rel=1e-4)


def test_the_contrastive_loss_pulls_a_samples_views_together():
    views = nn.functional.normalize(normal(3, 3, 4), dim=2)
    flat, terms = array(views).reshape(9, 4), []
    for one, other in itertools.permutations(range(9), 2):
        if one // 3 == other // 3:
            everyone = sum(math.exp(flat[one] @ flat[k] / 0.07) for k in range(9) if k != one)
            terms.append(-math.log(math.exp(flat[one] @ flat[other] / 0.07) / everyone))
    assert cosmo.contrastive_loss(views, 0.07).item() == pytest.approx(np.mean(terms), rel=1e-4)


@pytest.mark.parametrize(("alike", "least"), [(True, 0.4), (False, 0.1)])
def test_fused_views_lie_on_the_sphere_with_shares_in_the_papers_range(alike, least):
    views = array(cosmo.mixed(torch.eye(2).expand(5000, 2, 2), alike=alike))
    shares = views[:, 0] / views.sum(1)
    assert np.linalg.norm(views, axis=1) == pytest.approx(1)
    assert (shares.min(), shares.max()) == pytest.approx((least, 1 - least), abs=0.02)


@pytest.mark.parametrize("alike", [True, False])
def test_cosmo_weighs_modalities_by_attention_and_quality(alike):
    fuser, codes = Fusion([4, 4], alike=alike, quality_share=0.25), normal(3, 2, WIDTH)
    fuser.attention.weight.data, fuser.quality = normal(WIDTH, WIDTH, seed=1) / 9, torch.tensor([0.9, 0.1])
    z = array(codes)
    beta = 0.75 * softmax((np.tanh(z @ array(fuser.attention.weight).T) * z).sum(2), 1) + 0.25 * np.array([0.9, 0.1])
    parts = [beta[:, [j]] * z[:, j] for j in range(2)]
    assert array(fuser.fuse(codes)) == pytest.approx(sum(parts) if alike else np.hstack(parts), abs=1e-5)


def test_hopkins_is_a_half_for_even_points_and_near_one_for_clusters():
    assert modalities.hopkins(torch.rand(600, 2)) == pytest.approx(0.5, abs=0.04)
    assert modalities.hopkins(torch.eye(2).repeat(300, 1) + 0.01 * normal(600, 2)) > 0.95


def test_the_silhouette_of_four_points_on_a_line():
    points = torch.tensor([[0.0], [1.0], [5.0], [20.0]])
    by_hand = ((5 - 1) / 5 + (4 - 1) / 4 + 0 + 0) / 4
    assert modalities.silhouette(torch.cdist(points, points), torch.tensor([0, 0, 1, 3])) == pytest.approx(by_hand)


def test_the_best_silhouette_finds_the_number_of_clusters():
    assert modalities.cluster_count(torch.eye(5).repeat(20, 1) + 0.02 * normal(100, 5), labels=4) == 5


def test_steadiness_is_a_correlation():
    lasting = normal(2000, 3)
    assert modalities.steadiness(lasting + normal(2000, 3, seed=1), lasting) == pytest.approx(0.5**0.5, abs=0.03)


def test_quality_is_finite_when_the_clusters_match_the_labels():
    assert modalities.quality(0.9, clusters=4, labels=4, steady=1) == pytest.approx(0.8)
    assert modalities.quality(0.9, clusters=2, labels=4, steady=0.5) == pytest.approx(0.8 * 0.5 / 1.5)
    assert 0 < modalities.quality(0.4, clusters=4, labels=4, steady=-0.1) < 0.01
