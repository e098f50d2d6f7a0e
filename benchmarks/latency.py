"""From a hop of Intel 5300 packets on the wire to the subscriber: idle, with pages open, and while learning."""

import json
import multiprocessing
import socket
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import data, pages, rig
from benchmarks.rig import Row, milliseconds
from benchmarks.room import Room
from harstream.protocol.messages import OUTCOMES

HOP = 15  # Packets.


def rows(room: Room) -> Iterator[Row]:
    records = data.as_one_stream([take for (label, _), take in room.new.items() if label == "a9"] * 15)
    hops = (records[start : start + HOP].tobytes() for start in range(0, len(records), HOP))
    port, relay_port = rig.free_ports(2)
    relay_address = f"ipc://{room.work}/relay"
    with (
        rig.daemon(room.work, {"room": {"source": f"udp:127.0.0.1:{port}", "model": room.model()}}) as daemon,
        rig.server(
            [sys.executable, Path(__file__).with_name("relay.py"), relay_port, relay_address], relay_address
        ) as relay,
        socket.socket(type=socket.SOCK_DGRAM) as sensor,
    ):

        def trip(to: rig.Server = daemon.server) -> float:
            datagram = records[:HOP].tobytes() if to is relay else next(hops)
            time.sleep(0.01)
            start = time.perf_counter()
            sensor.sendto(datagram, ("127.0.0.1", relay_port if to is relay else port))
            json.loads(to.news.recv_multipart()[1])
            return time.perf_counter() - start

        for _ in range(30):
            sensor.sendto(next(hops), ("127.0.0.1", port))
            time.sleep(0.02)
        daemon.server.drain()
        idle, bare = (
            np.concatenate(part)
            for part in zip(
                *[([trip() for _ in range(50)], [trip(relay) for _ in range(50)]) for _ in range(10)], strict=True
            )
        )
        browser = multiprocessing.get_context("fork").Process(target=_watch, args=[daemon.client.status().web])
        browser.start()
        watched = [trip() for _ in range(350)][50:]
        assert browser.is_alive()
        browser.kill()
        busy, job = [], daemon.client.learn("new", seconds=60, force=True)
        while daemon.client.job(job).state not in OUTCOMES:
            busy.append(trip())
        busy += [trip() for _ in range(20)]
        assert daemon.client.job(job).state == "done"
        resident_mb = daemon.server.resident_mb()
    (network,) = rig.medians(room.run_reference)
    own, network_is = float(np.median(idle) - np.median(bare)), f"the reference network: {milliseconds(network)}"
    yield Row("Wire to subscriber, less the relay", milliseconds(own), network_is, f"{network / own:.1f}x", "12x")
    yield Row("", "", f"limit, the relay: {milliseconds(np.median(bare))}")
    for what, ours, usual, target in (
        ("Median with three pages open", np.median(watched), np.median(idle), ""),
        ("p95 while learning", np.percentile(busy, 95), np.percentile(idle, 95), "at most 1.5"),
    ):
        yield Row(what, milliseconds(ours), f"idle: {milliseconds(usual)}", f"{ours / usual:.2f}", target)
    yield Row("Worst while learning", milliseconds(max(busy)), network_is, f"{max(busy) / network:.2f}", "at most 5")
    yield Row("Resident memory after a lesson", f"{resident_mb:.0f} MB", target="92 MB")


def _watch(address: str) -> None:
    with pages.pages_open(address, "room", 3):
        time.sleep(60)
