"""Pictures of a signal, a confusion matrix, the folds of an evaluation, and events' curves."""

import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from harstream.cli.display import complain
from harstream.errors import HarstreamError
from harstream_common.schema import Schema, schema_of, stem_and_unit
from harstream_models.extras import how_to_install

if TYPE_CHECKING:
    from matplotlib.figure import Figure, SubFigure

    from harstream.evaluation.events import EventScores
    from harstream.evaluation.scores import Scores
    from harstream.folds import LeaveOneOut
    from harstream_adapters.diagnostics.survey import Survey

SUFFIXES = (".png", ".svg", ".pdf")
MOST_PANELS, MOST_NAMED = 18, 6
CURVES_INCHES = 6, 4.5


def check(path: Path | None) -> None:
    """Called before the work whose result is to be drawn."""
    if path and path.suffix.lower() not in SUFFIXES:
        raise HarstreamError("bad_request", f"{path}: a picture's name ends in one of {', '.join(SUFFIXES)}")
    if path and not find_spec("matplotlib"):
        raise HarstreamError("failed", f"pictures need matplotlib; {how_to_install('plot')}")


def scores(found: "Scores", path: Path) -> None:
    answers = len(next(iter(found.confusion.values()), ()))
    size = 3 + 0.5 * answers, 2.5 + 0.45 * len(found.confusion)
    _with_curves(partial(_confusion, found) if found.windows else None, size, found.once, path)


def folds(found: "LeaveOneOut", path: Path) -> None:
    first, methods = next(iter(found.methods.values())), len(found.methods)
    size = 7, 1.6 + 0.25 * methods + (0.2 + 0.06 * methods) * len(first.folds)
    _with_curves(partial(_accuracies, found) if first.worst else None, size, first.once, path)


def _with_curves(
    activities: "Callable[[SubFigure], None] | None",
    size: tuple[float, float],
    once: "dict[str, EventScores]",
    path: Path,
) -> None:
    """The picture of the activities, with that of the events beside it. A model may lack either."""
    parts = [(activities, *size)] if activities else []
    if once:
        parts.append((partial(_curves, once), *CURVES_INCHES))
    painters, widths, heights = zip(*parts, strict=True)
    figure = _figure(sum(widths), max(heights))
    for paint, part in zip(painters, figure.subfigures(1, len(parts), False, width_ratios=widths)[0], strict=True):
        paint(part)
    _save(figure, path)


def _curves(once: "dict[str, EventScores]", figure: "SubFigure") -> None:
    axes, lines = figure.subplots(), []
    for (label, own), marker in zip(once.items(), cycle("osD^v")):
        # Of the sensitivities that give one point, the nearest to the present one is named.
        curve = sorted(own.curve, key=lambda point: -abs(point.sensitivity - own.sensitivity))
        named = {(point.false_an_hour, 100 * (point.found or 0)): point.sensitivity for point in curve}
        title = label if own.shown else f"{label} (not in the data)"
        lines += axes.plot(*zip(*sorted(named), strict=True), marker=marker, markersize=4, label=title, clip_on=False)
        colour = lines[-1].get_color()
        axes.plot(own.false_an_hour, 100 * (own.found or 0), "o", markersize=11, mfc="none", c=colour, clip_on=False)
        for place, sensitivity in named.items():
            axes.annotate(str(sensitivity), place, (5, -10), textcoords="offset points", size=7, color=colour)
    axes.set_xscale("symlog", linthresh=1)
    axes.xaxis.set_major_formatter("{x:g}")
    most = max(point.false_an_hour for own in once.values() for point in own.curve)
    axes.set(xlabel="false an hour", ylabel="found, %", xlim=(0, max(1, 1.5 * most)), ylim=(0, 103))
    axes.set_title("Events by sensitivity (ringed: now)")
    axes.grid(alpha=0.3)
    axes.legend(lines, [str(line.get_label()) for line in lines], loc="lower right", frameon=False)


def _confusion(scores: "Scores", figure: "SubFigure") -> None:
    truths, answers = list(scores.confusion), list(next(iter(scores.confusion.values())))
    counts = np.array([list(row.values()) for row in scores.confusion.values()])
    shares = counts / counts.sum(1, keepdims=True)
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(answers)), answers, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(truths)), truths)
    axes.set(xlabel="answer", ylabel="true label", title=f"{scores.accuracy:.1%} of {scores.windows} windows right")
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, size=8)


def _accuracies(found: "LeaveOneOut", figure: "SubFigure") -> None:
    """A row for each domain, with the worst at the top."""
    methods = found.methods
    domains = [domain for domain, one in next(iter(methods.values())).folds.items() if one.windows]
    domains.sort(key=lambda domain: min(one.folds[domain].accuracy or 0 for one in methods.values()))
    axes = figure.subplots()
    for number, ((name, scores), marker) in enumerate(zip(methods.items(), cycle("osD^v"))):
        rows = np.arange(len(domains)) + 0.6 * (number - (len(methods) - 1) / 2) / len(methods)
        label = f"{name}: mean {scores.accuracy:.1%}, worst {scores.worst_accuracy:.1%} ({scores.worst})"
        shares = [100 * (scores.folds[domain].accuracy or 0) for domain in domains]
        axes.plot(shares, rows, marker, color=f"C{number}", label=label, clip_on=False)
        axes.axvline(100 * (scores.accuracy or 0), color=f"C{number}", linestyle="--", linewidth=1)
    axes.set_yticks(range(len(domains)), domains)
    axes.set(xlabel="windows right, % (dashed: the mean)", ylabel="left out", ylim=(len(domains) - 0.5, -0.5))
    axes.set_xlim(min(axes.get_xlim()[0], 80), 100)
    axes.set_title(f"Leave one out, recipe {found.recipe}")
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside lower center", frameon=False)


def signal(survey: "Survey", path: Path) -> None:
    if not survey.excerpt:
        raise HarstreamError("failed", "there are no samples to draw")
    time, values = survey.excerpt.time, survey.excerpt.values
    # A row of NaN in each gap leaves it blank, where a line across would look like signal.
    steps = np.diff(time)
    gaps = np.flatnonzero(steps > max(1, 5 * np.median(steps) if len(steps) else 0)) + 1
    time, values = np.insert(time, gaps, time[gaps - 1] + 1e-3), np.insert(values, gaps, np.nan, axis=0)
    shown = list(_panels(schema_of(tuple(survey.channels))).items())[:MOST_PANELS]
    figure = _figure(10, 1 + max(1.3, 4.4 / len(shown)) * len(shown))
    figure.suptitle(f"{Path(survey.source).name}: {survey.format}")
    for axes, (title, columns) in zip(figure.subplots(len(shown), sharex=True, squeeze=False).flat, shown, strict=True):
        axes.set_title(title, loc="left", size=10)
        if title.endswith("CSI"):
            change = values[:, columns] - np.nanmean(values[:, columns], axis=0)
            edge = np.nanpercentile(np.abs(change), 99) or 1
            edges = np.append(time, time[-1] + 1e-3), range(len(columns) + 1)
            mesh = axes.pcolormesh(*edges, change.T, cmap="RdBu_r", vmin=-edge, vmax=edge, rasterized=True)
            figure.colorbar(mesh, axes.inset_axes((1.01, 0, 0.015, 1)), label="dB from mean")
            axes.set_ylabel("antenna, subcarrier")
        else:
            lines = axes.plot(time, values[:, columns], linewidth=0.8)
            labels = [stem_and_unit(survey.channels[column])[0] for column in columns[:MOST_NAMED]]
            axes.legend(lines[:MOST_NAMED], labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
    figure.supxlabel("seconds" if survey.excerpt.timed else "samples", size=10)
    _save(figure, path)


def _panels(schema: Schema) -> dict[str, list[int]]:
    """The columns under each title: a panel for each receiver, each sensor, and each unit among the rest."""
    titles: dict[int, str] = {}
    for receiver in schema.receivers:
        titles |= dict.fromkeys(receiver.subcarriers, f"{receiver.name} CSI".strip())
    for triad in schema.triads:
        titles |= dict.fromkeys(triad.columns, f"{triad.place}_{triad.sensor}".lstrip("_") + triad.unit_suffix)
    panels: dict[str, list[int]] = {}
    for column, name in enumerate(schema.channels):
        panels.setdefault(titles.get(column) or stem_and_unit(name)[1], []).append(column)
    return panels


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
