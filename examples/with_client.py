"""Teaches one activity with the client, then waits until it is recognised: python with_client.py wrist waving"""

import sys

from harstream import Client

stream, label = sys.argv[1:]
with Client() as client:
    started = client.learn(label, stream=stream, seconds=30)
    print(f"Show {label} for 30 seconds.", flush=True)
    job = client.wait(started)
    if job.state != "done":
        sys.exit(f"{job.state}: {job.problem or job.report}")
    for activity in client.subscribe(f"activity/{stream}/"):
        if activity.label == label:
            print(f"Version {activity.model_version} recognises {label}.")
            break
