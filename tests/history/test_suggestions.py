"""Suggestions, from simulated signals through the pipeline to the history's file and back to a model."""

import asyncio
import shutil
import time
import warnings
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from harness import KNOWN
from harstream import Recognizer
from harstream.config.tables import HistorySettings
from harstream.demo.wearer import COLUMNS, Wearer
from harstream.editing.validation import validate
from harstream.errors import HarstreamError
from harstream.history.database import Database
from harstream.history.models import follow_offline
from harstream.history.recorder import HistoryRecorder
from harstream.history.suggestions import Suggestions, Watcher
from harstream.pipeline.inference import LoadedModel, load_classifier
from harstream.pipeline.pipeline import answers
from harstream.protocol.history import Suggestion
from harstream.store.archive import to_archive
from harstream.store.bundle import new_version
from harstream.store.folder import ModelFolder
from harstream.store.writer import writing
from harstream.teacher import named
from harstream_adapters import Samples
from harstream_models import ModelError, teaching
from harstream_models.recipe import load_recipe
from harstream_models.recurring import MOST_CLUSTERS, MOST_TIMES, Episode, Summary
from models.rooms import ACTIVITIES, RATE_HZ, Room

TWICE = [("resting", 6), ("waving", 12), ("walking", 9), ("waving", 12), ("resting", 6)]
DAY_S = 86_400


def fit(recipe, channels, signals, rate=None, **options):
    with warnings.catch_warnings(action="ignore"):
        recognizer = Recognizer(recipe, channels, rate, method="closed-form", **options)
        return recognizer.fit(list(signals.values()), list(signals))


def worn(activities=KNOWN, **options):
    return fit("imu", COLUMNS, {one: Wearer(seed).signal(one, 20) for seed, one in enumerate(activities)}, **options)


def loaded(bundle):
    return LoadedModel.of(1, load_classifier(bundle))


def acted(script, seed=9):
    """In a model's own units."""
    wearer = Wearer(seed)
    return np.concatenate([wearer.signal(*step) for step in script])[:, 1:] * np.repeat([9.80665, 1], 3)


def streamed(bundle, values):
    model = loaded(bundle)
    samples = Samples(model.metadata.channels, np.float32(values), np.arange(len(values)) / model.recipe.rate_hz)
    return [answer for answer, _ in answers(model, [samples])]


def watched(bundle, values, suggestions=None, start=0):
    suggestions = suggestions or Suggestions()
    watcher = Watcher(suggestions, "wrist")
    for answer in streamed(bundle, values):
        watcher.observe(answer._replace(time=start + answer.time))
    return suggestions


def suggested(bundle, suggestions):
    return suggestions.suggested("wrist", loaded(bundle))


def recognised(bundle, values, label):
    found = streamed(bundle, values)
    return np.mean([one.novelty <= 1 and one.model.labels[np.argmax(one.probabilities)] == label for one in found])


@pytest.fixture(scope="module")
def bundle():
    return worn().bundle_


@pytest.fixture(scope="module")
def waving(bundle):
    (cluster,) = suggested(bundle, watched(bundle, acted(TWICE)))
    return cluster


def test_movements_are_told_apart_counted_and_ranked(bundle):
    script = [*TWICE, *[("stirring", 10), ("resting", 9)] * 3, ("waving", 1), ("walking", 6)]
    stirring, waving = suggested(bundle, watched(bundle, acted(script)))
    assert len(stirring.times) == 3
    assert np.allclose(waving.times, [(8.5, 18), (29.5, 39)], atol=1.5)


def test_a_long_movement_is_one_time(bundle):
    suggestions = watched(bundle, acted([("waving", 130), ("resting", 5)]))
    assert [len(one.times) for one in suggestions.clusters.values()] == [1]
    assert not suggested(bundle, suggestions)


def test_stillness_a_stuck_sensor_and_transitions_are_nothing(bundle):
    rest, walk = acted([("resting", 12)]), acted([("walking", 9)])
    lying, stuck = rest[:, [2, 0, 1, 3, 4, 5]] * -1, np.tile(walk[7], (600, 1))
    values = np.concatenate([lying, walk, stuck, acted([("running", 6), ("walking", 6), ("resting", 6)])] * 3)
    assert np.mean([one.novelty > 1 for one in streamed(bundle, lying)]) == 1
    assert not watched(bundle, values).clusters


@pytest.mark.parametrize("hop", [0.5, 2.56])
def test_one_or_two_windows_are_never_kept(bundle, waving, hop):
    episode = Episode(loaded(bundle).classifier.space, load_recipe("imu", hop_s=hop), waving.summary.mean)
    assert episode.summary() is None
    assert episode.takes(waving.summary.mean, unknown=True)
    assert episode.summary() is None


def test_a_known_event_is_nothing(bundle):
    flicks = acted([("resting", 6), *[("flick", 2)] * 8] * 2 + [("resting", 6)])
    assert suggested(bundle, watched(bundle, flicks))
    recognizer = Recognizer.from_bundle(bundle).set_params(channels=bundle.manifest.metadata.channels, rate=50)
    shown = [acted([("resting", 4), ("flick", 4)], seed) for seed in range(5)]
    knowing = recognizer.partial_fit(shown, ["flick"] * 5, events=["flick"]).bundle_
    assert not suggested(knowing, watched(knowing, flicks))
    with pytest.raises(ModelError, match="is an event"):
        named(knowing, suggested(bundle, watched(bundle, flicks))[0], "flick")


@pytest.mark.parametrize("label", ["waving", "running"])
def test_naming_teaches_a_new_or_a_known_label(bundle, waving, label):
    taught = named(bundle, waving, label).bundle
    assert recognised(taught, acted([("waving", 10)], 3), label) == 1
    assert [recognised(taught, acted([(one, 10)], 3), one) for one in KNOWN] == [1, 1, 1]
    assert not suggested(taught, watched(bundle, acted(TWICE)))


def test_a_named_label_stays_narrow_and_can_be_imported_and_forgotten(bundle, waving):
    taught = named(bundle, waving, "waving").bundle
    assert recognised(taught, acted([("stirring", 10)]), "waving") == 0
    validate(to_archive(taught))
    forgotten = new_version(teaching.forget(taught.version(), "waving"), "forget", {})
    assert recognised(forgotten, acted([("walking", 10)]), "walking") == 1


def test_a_name_that_would_harm_a_label_is_rejected(bundle, waving):
    taught = bundle.version().arrays["taught"]
    twin = replace(waving, summary=Summary(40, taught["means"][1] * 1.001, taught["variances"][1]))
    taught = named(bundle, twin, "strolling")
    assert taught.bundle is None
    assert "'walking' would no longer be recognised" in taught.report.reasons[0]
    assert named(bundle, twin, "strolling", force=True).bundle


def test_a_dismissed_movement_is_a_counter_example_and_stays_away(bundle):
    suggestions = watched(bundle, acted(TWICE))
    (cluster,) = suggested(bundle, suggestions)
    dismissed = named(bundle, cluster, "Unknown").bundle
    assert np.array_equal(dismissed.version().arrays["counter"]["means"], [cluster.summary.mean])
    suggestions.answered("wrist", cluster.id, dismissed=True)
    assert not suggested(dismissed, watched(dismissed, acted(TWICE, 4), suggestions, start=100))


def test_clusters_outlast_a_version_only_where_its_features_agree(bundle, waving):
    suggestions = watched(bundle, acted(TWICE))
    later = Recognizer.from_bundle(bundle).set_params(channels=COLUMNS, method="closed-form")
    assert suggested(later.partial_fit([Wearer(5).signal("stirring", 20)], ["stirring"]).bundle_, suggestions)
    other = worn(window=2).bundle_
    assert not suggested(other, suggestions)
    with pytest.raises(ModelError, match="has been replaced"):
        named(other, waving, "waving")
    assert loaded(bundle).classifier.space.adopted(replace(waving, probe=waving.probe * 1.01)) is None


def test_a_changed_encoder_leaves_the_other_features(trained):
    bundle = ModelFolder(trained).required().bundle
    (cluster,) = suggested(bundle, watched(bundle, acted(TWICE)))
    stale = replace(cluster, probe=np.r_[cluster.probe[:-1], 99])
    stale.summary.mean[-8:] = 1000
    assert len(loaded(bundle).classifier.space.adopted(stale).summary.mean) < len(stale.probe) - 8
    assert recognised(named(bundle, stale, "waving").bundle, acted([("waving", 10)], 3), "waving") == 1


def test_csi():
    room = Room()
    bundle = fit("csi", room.channels, {one: room.signal(ACTIVITIES[one], 30) for one in ("empty", "swaying")}, RATE_HZ)
    script = enumerate([("waving", 20), ("empty", 15), ("waving", 20), ("swaying", 15)], 1)
    values = np.concatenate([room.signal(ACTIVITIES[one], seconds, take) for take, (one, seconds) in script])
    (cluster,) = suggested(bundle.bundle_, watched(bundle.bundle_, values))
    taught = named(bundle.bundle_, cluster, "waving").bundle
    assert all(recognised(taught, room.signal(path, 12, 7), label) > 0.9 for label, path in ACTIVITIES.items())


def test_clusters_and_their_times_are_bounded(bundle, waving):
    suggestions, space, random = Suggestions(), loaded(bundle).classifier.space, np.random.default_rng(0)
    for number in range(MOST_TIMES + 10):
        suggestions.add("wrist", space, waving.summary, (10 * number, 10 * number + 5))
    for number in range(2 * MOST_CLUSTERS):
        stray = Summary(10, np.float32(random.normal(0, 9, space.size)), waving.summary.variance)
        suggestions.add("wrist", space, stray, (1e4 + number, 1e4 + number))
    assert len(suggestions.clusters) == MOST_CLUSTERS
    assert [len(one.times) for one in suggested(bundle, suggestions)] == [MOST_TIMES]


def test_they_follow_the_history(bundle, tmp_path):
    path, folder = tmp_path / "history.sqlite", tmp_path / "wrist"
    with writing(folder) as writer:
        writer.commit(bundle)

    def run(then=lambda _: asyncio.sleep(0), **settings):
        """The counts of the suggestions at the end of one run of a daemon."""

        async def life():
            versions = {folder: ModelFolder(folder).index().current}
            (recorder := HistoryRecorder(path, HistorySettings(**settings), lambda: versions)).start()
            await recorder.catch_up()
            await then(recorder)
            await recorder.close()
            return [len(one.times) for one in suggested(bundle, recorder.suggestions)]

        return asyncio.run(life())

    async def wave(recorder):
        for days in (3, 1):
            watched(bundle, acted(TWICE), recorder.suggestions, time.time() - days * DAY_S)

    assert run(wave) == run() == [4]
    assert path.stat().st_mode & 0o777 == 0o640
    assert run(keep_days=2) == run() == [2]
    assert run(keep_days=0) == run() == []
    assert run(wave) == [4]
    assert run(lambda recorder: recorder.clear()) == run() == []
    assert run(wave) == [4]
    with writing(folder) as writer:
        number = writer.commit(new_version(teaching.forget(bundle.version(), "unknown"), "forget", {}))
    follow_offline(folder, number, forgetting=True)
    assert b"50 Hz of" not in path.read_bytes()
    assert run() == []


def test_stored_suggestions_open_whole(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "fixtures/history1/history.sqlite", path := tmp_path / "history.sqlite")
    with closing(Database(path)) as file:
        one = file.suggestions()["wrist", "c0ffee"]
    assert one.times == ((1.7e9 + 25, 1.7e9 + 35), (1.7e9 + 45, 1.7e9 + 55))
    assert [list(row) for row in (one.summary.mean, one.summary.variance, one.probe)] == [[1, -2], [0.5, 0.25], [3, 4]]


def test_the_question():
    today = datetime.now().replace(hour=14, minute=5)
    first = today - timedelta(days=3)
    question = Suggestion(id="", model="", count=6, first=first.timestamp(), last=today.timestamp()).question
    assert question == f"This happened 6 times since {first:%A}, last at 14:05. What is it?"


def test_in_a_daemon(daemon, sensor):
    client = daemon.client
    for step in [*TWICE, *[("stirring", 12), ("resting", 9)] * 3]:
        daemon.windows(sensor, *step)
    stirring, waving = client.suggestions()
    assert (stirring.count, waving.count) == (3, 2)
    assert waving.question in daemon.cli("suggestions").stdout
    backup = client.backup()

    job = client.learn("waving", suggestion=waving.id)
    assert "version 2" in daemon.cli("learn", "Waving", "--suggestion", waving.id).stdout
    assert client.learn("waving", suggestion=waving.id) == job
    with pytest.raises(HarstreamError, match="answered already"):
        client.dismiss(waving.id)
    assert daemon.windows(sensor, "waving", 8)[-1]["label"] == "waving"
    assert client.suggestions() == [stirring]
    daemon.cli("suggestions", "--dismiss", stirring.id)
    assert not client.suggestions()
    assert [one.summary for one in client.versions()][1:] == ["named a suggestion 'waving'", "dismissed a suggestion"]
    assert "no suggestion" in daemon.cli("learn", "x", "--suggestion", "123", status=2).stderr

    client.restore(backup)
    assert client.suggestions() == [stirring, waving]
    client.wait(client.forget("running"))
    assert not client.suggestions()
