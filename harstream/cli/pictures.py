"""Pictures of a signal and of a confusion matrix."""

import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from harstream.cli.display import complain
from harstream.errors import HarstreamError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from harstream.evaluation import Scores
    from harstream_adapters.survey import Survey

SUFFIXES = (".png", ".svg", ".pdf")
MOST_PANELS = 6


def check(path: Path | None) -> None:
    """Called before the work whose result is to be drawn."""
    if path and path.suffix.lower() not in SUFFIXES:
        raise HarstreamError("bad_request", f"{path}: a picture's name ends in one of {', '.join(SUFFIXES)}")
    if path and not find_spec("matplotlib"):
        raise HarstreamError("failed", "pictures need matplotlib; install harstream with its `plot` extra")


def confusion(scores: "Scores", path: Path) -> None:
    truths, answers = list(scores.confusion), list(next(iter(scores.confusion.values())))
    counts = np.array([list(row.values()) for row in scores.confusion.values()])
    shares = counts / counts.sum(1, keepdims=True)
    figure = _figure(3 + 0.5 * len(answers), 2.5 + 0.45 * len(truths))
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(answers)), answers, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(truths)), truths)
    axes.set(xlabel="answer", ylabel="true label", title=f"{scores.accuracy:.1%} of {scores.windows} windows right")
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, size=8)
    _save(figure, path)


def signal(survey: "Survey", path: Path) -> None:
    if not survey.excerpt:
        raise HarstreamError("failed", "there are no samples to draw")
    time, values = np.array(survey.excerpt.time), np.array(survey.excerpt.values)
    panels: dict[str, list[int]] = {}
    for column, name in enumerate(survey.channels):
        stem, _, unit = name.partition(" (")
        quantity = "CSI" if "_tone" in stem else stem[:-2] if stem[-2:] in ("_x", "_y", "_z") else "other"
        panels.setdefault(quantity + (f" ({unit}" if unit else ""), []).append(column)
    shown = list(panels.items())[:MOST_PANELS]
    figure = _figure(10, 1 + 2.2 * len(shown))
    figure.suptitle(f"{Path(survey.source).name}: {survey.format}")
    for axes, (title, columns) in zip(figure.subplots(len(shown), sharex=True, squeeze=False).flat, shown, strict=True):
        if title.startswith("CSI"):
            change = values[:, columns] - values[:, columns].mean(0)
            edge = np.percentile(np.abs(change), 99) or 1
            mesh = axes.pcolormesh(time, range(len(columns)), change.T, cmap="RdBu_r", vmin=-edge, vmax=edge)
            figure.colorbar(mesh, label="dB from the tone's mean")
            axes.set_ylabel("antenna and tone")
        else:
            lines = axes.plot(time, values[:, columns], linewidth=0.8)
            axes.legend(
                lines[:6], [survey.channels[column].partition(" (")[0] for column in columns[:6]], loc="upper right"
            )
            axes.set_ylabel(title.removeprefix("other "))
    figure.supxlabel("seconds" if survey.excerpt.timed else "samples")
    _save(figure, path)


def _figure(width: float, height: float) -> "Figure":
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams["text.parse_math"] = False  # A label with a $ in it is text.
    matplotlib.rcParams["font.family"] = _installed("DejaVu Sans", "Noto Sans CJK SC", "WenQuanYi Zen Hei", "Noto Sans")
    return Figure((width, height), layout="constrained")


def _installed(*families: str) -> list[str]:
    from matplotlib.font_manager import get_font_names

    return [family for family in families if family in get_font_names()]


def _save(figure: "Figure", path: Path) -> None:
    with warnings.catch_warnings(record=True) as caught:
        figure.savefig(path, dpi=120)
    if any("missing from font" in str(warning.message) for warning in caught):
        complain("warning: no installed font has some of these characters; install Noto Sans CJK, or draw an .svg")
