"""One 9 s CSI window, from samples to label."""

from collections.abc import Callable, Iterator

import numpy as np
from aeon.transformations.collection.convolution_based import MiniRocket
from sklearn.linear_model import RidgeClassifier

from benchmarks.rig import Row, medians, milliseconds
from benchmarks.room import Room
from harstream.pipeline.inference import load_classifier


def rows(room: Room) -> Iterator[Row]:
    classifier, (windows, classes) = load_classifier(room.bundle), room.windows(room.known)
    window, scratch = windows[:1].copy(), windows[0].copy()
    rocket = _minirocket(room.amplitudes(windows).transpose(0, 2, 1).copy(), classes)
    calls = lambda: classifier.classify(window), room.run_reference, rocket, lambda: np.copyto(scratch, window[0])
    ours, network, minirocket, copy = medians(*calls)
    for peer, name, target in ((network, "the reference network", 25), (minirocket, "MiniRocket", 5)):
        against = f"{name}: {milliseconds(peer)}"
        yield Row("One 9 s CSI window", milliseconds(ours), against, f"{peer / ours:.1f}x", f"{target}x")
    yield Row("", "", f"limit, one copy of the window: {milliseconds(copy)}")


def _minirocket(series: np.ndarray, classes: np.ndarray) -> Callable[[], object]:
    """Its fastest form: the compiled transform without input checks, then the ridge head as one product."""
    rocket = MiniRocket(n_jobs=1, random_state=0)
    ridge = RidgeClassifier().fit(rocket.fit_transform(series), classes)
    weights, bias, one = ridge.coef_.T.astype(np.float32), ridge.intercept_, series[:1]
    return lambda: (rocket._transform(one) @ weights + bias).argmax()
