"""What one would write without harstream: parse, window and classify, one stream and one packet at a time.

It trusts its input, has no clock, smoother or health, and stops at the graph's features, all of which favours it.
Arguments: the ONNX graph, where to publish, then a UDP port for each stream of 100 Hz.
"""

import select
import socket
import sys
from collections import deque

import numpy as np
import onnxruntime
import zmq

HOP = 50  # Samples.


def main(graph: str, publish: str, *ports: str) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, outlet = onnxruntime.InferenceSession(graph, options), zmq.Context().socket(zmq.PUB)
    outlet.sndhwm = 0
    outlet.bind(publish)
    _, samples, channels = session.get_inputs()[0].shape
    poller, streams = select.epoll(), {}
    for port in ports:
        inlet = socket.socket(type=socket.SOCK_DGRAM)
        inlet.bind(("127.0.0.1", int(port)))
        poller.register(inlet, select.EPOLLIN)
        streams[inlet.fileno()] = inlet, deque(maxlen=2 * samples), [0]
    while True:
        for descriptor, _ in poller.poll():
            inlet, rows, seen = streams[descriptor]
            for line in inlet.recv(2048).splitlines():
                rows.append([float(cell) for cell in line.split(b",")[1:]])
                seen[0] += 1
                if seen[0] >= rows.maxlen and (seen[0] - rows.maxlen) % HOP == 0:
                    window = np.array(rows, np.float32).reshape(1, samples, 2, channels).mean(2)  # To 50 Hz.
                    (features,) = session.run(None, {"windows": window})
                    outlet.send_multipart([b"activity/%d/" % descriptor, b"%d" % features.argmax()])


if __name__ == "__main__":
    main(*sys.argv[1:])
