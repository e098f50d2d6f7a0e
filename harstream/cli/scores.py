"""What `evaluate` prints."""

import math
import shlex
from typing import TYPE_CHECKING

from harstream.cli.display import percent, say, say_table

if TYPE_CHECKING:
    from harstream.evaluation.events import EventScores
    from harstream.evaluation.scores import Scores
    from harstream.folds import LeaveOneOut

BAR = 20  # The columns of the longest bar.


def say_scores(scores: "Scores", model: str) -> None:
    if scores.windows:
        _say_activities(scores)
    for label, left in scores.unscored.items():
        extent = "not scored" if left.count == left.of else "only partly scored"
        cause = f"{left.count} of its {left.of} recordings or episodes hold no window" if left.of else "it has no data"
        say(f"note: {label} is {extent}: {cause}; {left.fix}")
    if scores.once:
        say()
        _say_events(scores.once, model)
        _say_events_by("domain", scores.domains)


def say_folds(found: "LeaveOneOut") -> None:
    first = next(iter(found.methods.values()))  # Events are learned alike under every method.
    if first.accuracy is not None:
        _say_accuracies(found)
    for note in found.notes:
        say(f"note: {note}")
    if first.once:
        say()
        _say_events(first.once, "MODEL")
        _say_events_by("left out", first.folds)


def _say_accuracies(found: "LeaveOneOut") -> None:
    def cells(accuracy: float | None, top_accuracy: float | None) -> str:
        return f"{percent(accuracy) or '-'} ({percent(top_accuracy) or '-'})"

    columns = found.methods.values()
    rows: list[tuple[object, ...]] = [
        (
            domain,
            scores.windows,
            *(cells(one.folds[domain].accuracy, one.folds[domain].top_accuracy) for one in columns),
        )
        for domain, scores in next(iter(columns)).folds.items()
    ]
    rows.append(("mean", "", *(cells(one.accuracy, one.top_accuracy) for one in columns)))
    rows.append(("worst", "", *(f"{percent(one.worst_accuracy)}: {one.worst}" for one in columns)))
    say("Accuracy on the windows of each domain that was left out. In brackets, that of the best known label.")
    say()
    say_table(("left out", "windows", *found.methods), rows)


def _say_activities(scores: "Scores") -> None:
    say(f"{scores.windows} windows of {scores.recordings} recordings")
    say(f"accuracy {percent(scores.accuracy)}; unknown {percent(scores.unknown_rate)}")
    if scores.top_accuracy is not None:
        say(f"accuracy of the best known label {percent(scores.top_accuracy)}")
    if scores.untaught:
        say(f"note: the model does not know {', '.join(scores.untaught)}, so `unknown` counts as right for that")
    say()
    *labels, unknown = next(iter(scores.confusion.values()))
    numbers = {label: str(number) for number, label in enumerate(labels, 1)}
    rows = [
        (numbers.get(truth), truth, percent(scores.f1.get(truth)), *(count or "." for count in answers.values()))
        for truth, answers in scores.confusion.items()
    ]
    say_table(("", "true label", "F1", *numbers.values(), unknown), rows)
    _say_trust(scores)
    if events := scores.events:
        say()
        say(f"episodes missed: {events.missed} of {events.episodes}")
        say(f"median delay: {'-' if events.median_delay_s is None else events.median_delay_s} s")
        say(f"false starts: {events.false_events} ({events.false_events_per_hour} an hour)")
        say(f"starts in unlabelled time: {events.unlabelled_events}")
    if scores.domains:
        say()
        by_domain = [
            (name, s.windows, percent(s.accuracy), percent(s.unknown_rate)) for name, s in scores.domains.items()
        ]
        say_table(("domain", "windows", "accuracy", "unknown"), by_domain)


def _say_trust(scores: "Scores") -> None:
    if scores.untaught_refused:
        say()
        refused = [(label, percent(share)) for label, share in scores.untaught_refused.items()]
        say_table(("", "called unknown"), [("taught labels", percent(scores.taught_refused)), *refused])
    say()
    rows = [
        (f"{band.low:.0%} to {band.high:.0%}", band.windows, percent(band.confidence), percent(band.right))
        for band in scores.calibration
    ]
    say_table(("confidence", "windows", "mean", "top label right"), rows)
    say(f"calibration error {100 * scores.calibration_error:.1f} points")
    if not scores.untaught_refused:
        say("note: confidence allows for untaught activities, and this data has none, so it will look too modest")


def _say_events(once: "dict[str, EventScores]", model: str) -> None:
    say_table(
        ("event", "shown", "found", "false", "false an hour", "F1", "median delay, s"),
        [
            (label, one.shown, percent(one.found), one.false, one.false_an_hour, percent(one.f1), one.median_delay_s)
            for label, one in once.items()
        ],
    )
    if (hours := max(one.hours for one in once.values())) < 1:
        say(f"note: the data lasts {60 * hours:.1f} minutes, so one false event counts as {1 / hours:.0f} an hour")
    for label, one in once.items():
        if one.unlabelled:
            say(f"note: {one.unlabelled} false '{label}' lie in unlabelled time; give a span to any that is real")
        if one.repeats:
            say(
                f"note: '{label}' fired {one.repeats} more times in long clips or spans; give each a span to judge them"
            )
    for label, one in once.items():
        say()
        _say_curve(label, one)
        say(f"to choose: harstream tune {shlex.quote(label)} --sensitivity N --model {shlex.quote(model)}")


def _say_events_by(heading: str, domains: "dict[str, Scores]") -> None:
    if rows := [
        (domain, label, one.shown, percent(one.found), one.false_an_hour)
        for domain, scores in domains.items()
        for label, one in scores.once.items()
    ]:
        say()
        say_table((heading, "event", "shown", "found", "false an hour"), rows)


def _say_curve(label: str, scores: "EventScores") -> None:
    def bar(share: float | None) -> str:
        return "#" * math.ceil(BAR * (share or 0))

    most = max(1, *(point.false for point in scores.curve))
    rows = [
        (
            f"{point.sensitivity} (now)" if point.sensitivity == scores.sensitivity else point.sensitivity,
            percent(point.found),
            bar(point.found),
            point.false_an_hour,
            bar(point.false / most),
        )
        for point in scores.curve
    ]
    say_table((f"{label}: sensitivity", "found", "", "false an hour", ""), rows)
