"""Prints each start and end of an activity, with plain pyzmq: python subscribe.py ipc:///run/harstream/events"""

import json
import sys

import zmq

socket = zmq.Context().socket(zmq.SUB)
socket.connect(sys.argv[1])
socket.subscribe("event/")  # Or "event/hall/" for one stream, or "activity/" for every window.
while True:
    topic, body = socket.recv_multipart()
    event = json.loads(body)
    print(event["stream"], event["kind"], event["label"], flush=True)
