"""The unknown movements that each model's streams have seen. They are part of the history, whose recorder stores them.

All of this runs on the serving loop. Clusters are immutable, so the recorder's thread is given them as they are.
"""

import math
from dataclasses import replace

from harstream.pipeline.inference import Answer, LoadedModel
from harstream_models.recurring import PAUSE, Cluster, Episode, FeatureSpace, Interval, Summary

Clusters = dict[tuple[str, str], Cluster]  # By the model's name and the cluster's id.


class Suggestions:
    def __init__(self) -> None:
        self.clusters: Clusters = {}  # Every change makes a new one.
        self.clearings = 0

    def suggested(self, name: str, model: LoadedModel) -> list[Cluster]:
        """The most frequent is first. A movement that the model has learned in the meantime is left out."""
        if not ((classifier := model.classifier) and (space := classifier.space)):
            return []
        found = space.suggested(self._adopted(name, space))
        return [one for one in found if len(one.summary.mean) < space.size or not classifier.knows(one.summary.mean)]

    def add(self, name: str, space: FeatureSpace, summary: Summary, time: Interval) -> None:
        clusters = space.with_episode(self._adopted(name, space), space.cluster(summary, time))
        self.clusters = self._without(name) | {(name, one.id): one for one in clusters}

    def answered(self, name: str, id: str, *, dismissed: bool) -> None:
        """A cluster that has been named is deleted, because the model now holds it."""
        self.clusters = dict(self.clusters)
        if (cluster := self.clusters.pop((name, id), None)) and dismissed:
            self.clusters[name, id] = replace(cluster, dismissed=True)

    def clear(self, name: str | None = None) -> None:
        """Those of one model, or all."""
        self.clusters, self.clearings = self._without(name) if name else {}, self.clearings + 1

    def drop_before(self, oldest: float) -> None:
        self.clusters = {key: kept for key, one in self.clusters.items() if (kept := one.since(oldest))}

    def _adopted(self, name: str, space: FeatureSpace) -> list[Cluster]:
        """The model's clusters, without those that were seen in other features."""
        return [own for key, one in self.clusters.items() if key[0] == name and (own := space.adopted(one))]

    def _without(self, name: str) -> Clusters:
        return {key: one for key, one in self.clusters.items() if key[0] != name}


class Watcher:
    """Cuts one stream's answers into episodes of unknown movement. It needs a known one only during an `episode`."""

    def __init__(self, suggestions: Suggestions, name: str) -> None:
        """`name` is that of the stream's model."""
        self._suggestions, self._name = suggestions, name
        self.episode: Episode | None = None
        self._seen_in: tuple[FeatureSpace | None, int] = None, 0
        self._start = 0.0
        # Of this episode's latest window, and of the last one of the episode before: its time, and the sensor's.
        self._end = self._earlier = 0.0, -math.inf

    def observe(self, answer: Answer) -> None:
        model, window, features, unknown = answer.model, answer.window, answer.features, answer.novelty > 1
        if not ((classifier := model.classifier) and (space := classifier.space)) or features is None:
            self.episode = None
            return
        if self._seen_in != (seen_in := (space, self._suggestions.clearings)):
            self.episode, self._seen_in = None, seen_in
        if not answer.moving or window.stuck or window.fading or math.isnan(features.item(0)):
            features = None
        if episode := self.episode:
            if not window.first and episode.takes(features, unknown=unknown):
                self._end, features = (answer.time, window.end), None
            if window.first or episode.over:
                self.episode = None
                # The way into a known activity is unknown, and can begin an episode of it.
                if (summary := episode.summary()) and not classifier.knows(summary.mean):
                    self._suggestions.add(self._name, space, summary, (min(self._start, self._end[0]), self._end[0]))
                    self._earlier = self._end
        if unknown and features is not None and not self.episode:
            # Times that touch count as one, so an episode that follows another at once begins where that one ended.
            follows = 0 <= window.end - self._earlier[1] <= PAUSE * model.recipe.window_s
            self.episode = Episode(space, model.recipe, features)
            self._start, self._end = self._earlier[0] if follows else answer.time, (answer.time, window.end)
