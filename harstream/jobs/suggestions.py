"""Turns the answer to a suggestion into a job, and knows a repeated answer."""

from harstream import names
from harstream.errors import HarstreamError
from harstream.history.suggestions import Suggestions
from harstream.jobs.job import Job, label_key
from harstream.jobs.queue import JobQueue
from harstream.protocol import requests
from harstream.protocol.history import Suggestion
from harstream.store import clusters
from harstream.streams.slot import Slot


def listed(suggestions: Suggestions, slots: list[Slot]) -> list[Suggestion]:
    return [
        Suggestion(id=one.id, model=slot.name, count=len(one.times), first=one.times[0][0], last=one.times[-1][1])
        for slot in slots
        for one in suggestions.suggested(slot.name, slot.current)
    ]


def answer(suggestions: Suggestions, jobs: JobQueue, slots: list[Slot], id: str, label: str, *, force: bool) -> Job:
    """A second tap gets the first one's job, unless that failed or was undone."""
    id = id.strip().lower()
    found = ((slot, one) for slot in slots for one in suggestions.suggested(slot.name, slot.current) if one.id == id)
    pair = next(found, None)
    for job in reversed(jobs.remembered):
        is_its = isinstance(job.request, requests.Naming) and job.request.suggestion == id
        if is_its and (job.open or (job.version == job.slot.current.number and not pair)):
            if label_key(label) not in job.labels:
                raise HarstreamError("bad_input", f"suggestion {id} has been answered already, by job {job.id}")
            return job
    if not pair:
        raise HarstreamError("not_found", f"there is no suggestion {id!r}; `suggestions` lists them")
    (slot, cluster), known = pair, pair[0].current.all_labels
    names.check_lesson([label := names.answer(label, known)], known)
    naming = requests.Naming(suggestion=id, recordings=(requests.Attachment(label=label),), force=force)
    jobs.submit(job := Job(naming, slot, [clusters.encode(cluster)], set()))
    return job
