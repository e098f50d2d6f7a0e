import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harstream_models import ModelError, teaching
from harstream_models.head.moments import Moments
from harstream_models.head.statistics import ClassStatistics
from harstream_models.windows import cut
from models.movements import KNOWN, arrays_of, base, classifier, lesson, quick, share, signal, taught


def rows(seed, count=40):
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=count)
    return (rng.normal(size=(count, 4)) * (1 + labels[:, None]) + 3 * labels[:, None]).astype(np.float32), labels


@given(st.integers(0, 1000), st.integers(0, 40))
def test_statistics_add_up_as_if_seen_together(seed, split):
    features, labels = rows(seed)
    added = Moments.of(features[:split], labels[:split], 3) + Moments.of(features[split:], labels[split:], 3)
    for name, expected in vars(Moments.of(features, labels, 3)).items():
        if name != "takes":
            np.testing.assert_allclose(getattr(added, name), expected, atol=1e-4)


def test_the_head_gives_the_gaussians_log_odds():
    features, labels = rows(0, 400)
    statistics, settings = Moments.of(features, labels, 3), quick().head
    head = ClassStatistics.empty(np.zeros(4)).for_labels(np.arange(3)).with_lesson(statistics).head(quick())
    away = features[:, None] - statistics.means
    expected = -np.einsum("nkd,de,nke->nk", away, np.linalg.inv(statistics.covariance), away) / 2
    np.testing.assert_allclose(np.diff(head.scores(features)) * settings.temperature, np.diff(expected), 0.1, 0.1)


@pytest.mark.parametrize("order", [("waving", "walking"), ("walking", "waving")])
def test_after_forget_no_array_holds_the_labels_statistics(order):
    version = teaching.learn(teaching.train(lesson(order[0]), quick()).model, lesson(order[1])).model
    version = teaching.adapt(version, lesson(waving=signal("waving", seed=3))).model
    own = [
        version.arrays[part][name][order.index("waving")]
        for part in ("taught", "adapted")
        for name in ("means", "variances")
    ]

    def holders(version):
        """The arrays with a row or a column in which most values match, of the descriptors at least."""
        lines = [(name, line) for name, array in arrays_of(version).items() for line in lines_of(array)]
        return {name for name, line in lines for row in own if np.isclose(line[:400], row[:400], 0.02).mean() > 0.5}

    def lines_of(array):
        tables = (np.atleast_2d(array), array.T, array.diagonal()[None]) if array.ndim == 2 else (array.reshape(1, -1),)
        return [line for table in tables for line in table if len(line) >= 400]

    forgotten = teaching.forget(version, "waving")
    assert holders(version) >= {"taught.means", "adapted.variances"}
    assert not holders(forgotten)
    left = forgotten.arrays["taught"]
    np.testing.assert_allclose(left["covariance"].diagonal(), left["variances"][0], rtol=1e-3)
    assert not forgotten.arrays["adapted"]["covariance"].any()
    assert share(forgotten, signal("waving", seed=4), "unknown") == 1
    assert share(forgotten, signal("walking", seed=4), "walking") == 1


def test_a_model_that_forgot_everything_answers_unknown_and_can_learn_again():
    version = base()
    for label in KNOWN:
        version = teaching.forget(version, label)
    assert not classifier(version).classify(cut(signal("walking"), quick())).known.any()
    assert not any(array.any() for array in version.arrays["taught"].values())
    outcome = teaching.learn(version, lesson("waving"))
    assert outcome.report.accepted
    assert share(outcome.model, signal("waving", seed=2), "waving") == 1


def test_forgetting_the_latest_label_restores_the_answers():
    windows = np.concatenate([cut(signal(name, 5, seed=6), quick()) for name in (*KNOWN, "waving")])
    before, after = base(), teaching.forget(taught(waving=signal("waving")).model, "waving")
    one, other = (classifier(version).classify(windows) for version in (before, after))
    assert np.array_equal(one.known, other.known)
    np.testing.assert_allclose(one.probabilities[one.known], other.probabilities[one.known], atol=0.01)


def test_rename_changes_the_name_alone():
    renamed = teaching.rename(base(), "walking", "strolling")
    assert share(renamed, signal("walking", seed=2), "strolling") == 1
    with pytest.raises(ModelError, match="already knows 'running'"):
        teaching.rename(base(), "walking", "running")


def test_a_window_gets_the_same_answer_alone_and_in_a_batch():
    windows, model = cut(signal("walking", 50), quick()), classifier(base())
    together = model.classify(windows)
    for at in (0, 70):
        for alone, column in zip(model.classify(windows[at : at + 1]), together, strict=True):
            np.testing.assert_allclose(alone[0], column[at], atol=1e-4)
    recordings = [windows[:10], windows[:0], cut(signal("resting"), quick()), windows[10:]]
    judged = model.judge(recordings)
    assert [one[:2] for one in judged] == [("walking", True), (None, False), ("resting", True), ("walking", True)]
    np.testing.assert_allclose([one[2] for one in judged], [model.judge([one])[0][2] for one in recordings], atol=1e-4)
