"""Teaches one activity, with plain pyzmq: python teach.py ipc:///run/harstream/control wrist waving"""

import sys
import time

import zmq

address, stream, label = sys.argv[1:]
socket = zmq.Context().socket(zmq.REQ)
socket.rcvtimeo, socket.linger = 30_000, 0
socket.connect(address)


def ask(command, **fields):
    socket.send_json({"command": command, **fields})
    reply = socket.recv_json()
    if not reply["ok"]:
        sys.exit(reply["error"]["message"])
    return reply


job = ask("learn", stream=stream, label=label, seconds=30)["job"]
print(f"Show {label} for 30 seconds.", flush=True)
while (status := ask("job", id=job))["state"] in ("capturing", "queued", "training"):
    time.sleep(0.2)
print(status["state"], *(status["report"]["reasons"] if status["report"] else ()))
