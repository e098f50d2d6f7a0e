"""Answers each datagram with an empty message: what the sockets alone cost. Arguments: the port, where to publish."""

import socket
import sys

import zmq

if __name__ == "__main__":
    inlet, outlet = socket.socket(type=socket.SOCK_DGRAM), zmq.Context().socket(zmq.PUB)
    inlet.bind(("127.0.0.1", int(sys.argv[1])))
    outlet.bind(sys.argv[2])
    while True:
        inlet.recv(65535)
        outlet.send(b"activity/room/", zmq.SNDMORE)
        outlet.send(b"{}")
