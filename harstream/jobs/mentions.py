"""Takes a forgotten label out of what is remembered of jobs."""

from collections.abc import Collection

from msgspec.structs import replace

from harstream.jobs.job import Job, label_key
from harstream.protocol.messages import Problem

WITHHELD = "this named a label that is no longer kept"


def erase(job: Job, labels: Collection[str]) -> None:
    """A sentence that holds a name goes whole: the name may stand in a path, or inside another word."""
    folded = {label_key(label) for label in labels}
    spellings = folded | {label_key(repr(label)[1:-1]) for label in labels}

    def is_clean(text: str) -> bool:
        return not any(spelling in label_key(text) for spelling in spellings)

    if report := job.report:
        estimates = [
            replace(one, confused_with=None) if label_key(one.confused_with or "") in folded else one
            for one in report.estimates
            if label_key(one.label) not in folded
        ]
        job.report = replace(
            report,
            reasons=list(dict.fromkeys(reason if is_clean(reason) else WITHHELD for reason in report.reasons)),
            notes=list(filter(is_clean, report.notes)),
            estimates=estimates,
            figures={name: share for name, share in report.figures.items() if is_clean(name)},
        )
    if job.problem and not is_clean(job.problem.message):
        job.problem = Problem(job.problem.code, WITHHELD)
