"""Who can reach the daemon's ZeroMQ sockets."""

import os
import socket
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import zmq

from harness import PATIENCE_S, Daemon, eventually, free_port, harstream, json_from
from harstream import Client, HarstreamError, keys
from harstream.config import addresses
from harstream.outputs import zeromq


def test_sockets_are_for_the_user_and_group_whatever_the_umask(tmp_path_factory, model, sensor):
    folder = tmp_path_factory.mktemp("m")
    endpoints = {name: f"ipc://{folder}/run/{name}" for name in ("control", "publish")}
    before = os.umask(0)
    try:
        with Daemon(folder, {"wrist": sensor.stream(model)}, endpoints=endpoints):
            modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (folder / "run", *folder.glob("run/*"))}
    finally:
        os.umask(before)
    assert modes == {"run": 0o750, "control": 0o660, "publish": 0o660, "control.lock": 0o640, "publish.lock": 0o640}


def test_a_path_that_holds_a_file_or_another_programs_socket_is_not_taken_over(tmp_path_factory):
    folder = tmp_path_factory.mktemp("m")
    (folder / "file").write_text("notes")
    with socket.socket(socket.AF_UNIX) as other, zmq.Context() as context:
        other.bind(str(folder / "socket"))
        other.listen()
        for name, cause in (("file", "not a socket"), ("socket", "another program")):
            before = (folder / name).stat()
            with (
                pytest.raises(HarstreamError, match=cause),
                zeromq.bound(context.socket(zmq.ROUTER), f"ipc://{folder / name}", None),
            ):
                pass
            assert (folder / name).stat() == before


@pytest.mark.parametrize(
    "address",
    ["tcp://0.0.0.0:5555", "tcp://*:5555", "tcp://[::]:5555", "tcp://eth0:5555", "tcp://127.0.0.1.example.org:5555"],
)
def test_an_address_beyond_loopback_needs_keys(address):
    with pytest.raises(ValueError, match="harstream keys"):
        addresses.zeromq(address, Path("/"), keys=False)
    assert addresses.zeromq(address, Path("/"), keys=True) == address


@pytest.mark.parametrize(
    "address", ["ipc://@open", "inproc://x", "udp://127.0.0.1:5555", "ipc://a\0b", "tcp://[::1]:*"]
)
def test_other_kinds_of_address_are_refused(address):
    with pytest.raises(ValueError, match=r"abstract|neither|control character|HOST:PORT"):
        addresses.zeromq(address, Path("/"), keys=True)


def test_the_daemon_refuses_to_start_with_no_keys_or_no_allowed_client(tmp_path, model, sensor):
    streams = {"wrist": sensor.stream(model)}
    bare = Daemon(tmp_path, streams, endpoints={"publish": f"tcp://0.0.0.0:{free_port()}"})
    assert "open to the network" in harstream("run", "--config", bare.config, status=2).stderr
    keys.create(tmp_path / "keys", "laptop")
    (tmp_path / "keys/allowed/laptop.pub").unlink()
    endpoints = {"control": f"tcp://127.0.0.1:{free_port()}"}
    lonely = Daemon(tmp_path, streams, endpoints=endpoints, security={"keys": tmp_path / "keys"})
    assert "lists no client" in harstream("run", "--config", lonely.config, status=2).stderr


def handshake(address, kind, pair=None):
    """Whether the daemon lets a peer in, as ZeroMQ itself reports it."""
    outcomes = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
    with zmq.Context.instance().socket(kind) as peer, peer.get_monitor_socket(outcomes) as monitor:
        peer.linger, monitor.rcvtimeo = 0, int(1000 * PATIENCE_S)
        if pair:
            peer.curve_publickey, peer.curve_secretkey, peer.curve_serverkey = (
                key.encode() for key in (pair.public, pair.secret, pair.server)
            )
        peer.connect(address)
        event = int.from_bytes(monitor.recv_multipart()[0][:2], "little")
        peer.disable_monitor()
        return event == zmq.EVENT_HANDSHAKE_SUCCEEDED


class Keyed(Daemon):
    """The harness's own subscriber has no key. What it hears is what a stranger would."""

    def heard(self, topic):
        return super().heard(topic) if topic else True


def test_curve_admits_a_right_key_and_neither_a_wrong_one_nor_none(tmp_path, model, sensor, monkeypatch):
    folder = tmp_path / "keys"
    harstream("keys", folder, "--client", "laptop")
    right, revoked = folder / "laptop.client.key", keys.create(folder, "guest")
    foreign = keys.create(tmp_path / "other keys", "laptop")
    assert {path.stat().st_mode & 0o007 for path in (folder, *folder.rglob("*"))} == {0}
    endpoints = {name: f"tcp://127.0.0.1:{free_port()}" for name in ("control", "publish")}
    monkeypatch.setenv("HARSTREAM_KEY", str(right))
    with Keyed(tmp_path, {"wrist": sensor.stream(model)}, endpoints=endpoints, security={"keys": folder}) as daemon:
        monkeypatch.delenv("HARSTREAM_KEY")
        assert next(daemon.client.subscribe("health/", timeout=PATIENCE_S)).stream == "wrist"
        assert "wrist" in json_from("status", "--control", endpoints["control"], "--key", right)[0]["streams"]
        assert handshake(endpoints["control"], zmq.REQ, keys.read(revoked))
        (folder / "allowed/guest.pub").unlink()
        for address, kind in ((endpoints["control"], zmq.REQ), (endpoints["publish"], zmq.SUB)):
            pairs = keys.read(right), keys.read(revoked), keys.read(foreign), None
            assert [handshake(address, kind, pair) for pair in pairs] == [True, False, False, False]
        for key, hint in ((revoked, "Is the key right"), (None, "give yours with --key")):
            with (
                Client(endpoints["control"], key=key, timeout=0.3) as client,
                pytest.raises(HarstreamError, match=hint),
            ):
                client.forget("walking")
        with ThreadPoolExecutor() as pool:  # Each waits for its time-out.
            refusals = pool.map(lambda key: daemon.cli("status", *key, status=1), (["--key", revoked], []))
            assert all("key" in refusal.stderr for refusal in refusals)
        assert not daemon.heard("health/")
        status = daemon.client.status()
        assert (status.jobs, status.models["wrist"].version) == ([], 1)


def test_a_backup_over_tcp_has_the_configuration_unless_only_an_address_names_the_box(tmp_path, model, sensor):
    address = f"tcp://127.0.0.1:{free_port()}"
    with Daemon(tmp_path, {"wrist": sensor.stream(model)}, endpoints={"control": address}) as daemon:
        by_address, by_config = ["--control", address], ["--config", daemon.config]
        ways = [], by_config, by_address + by_config, by_address
        backups = [json_from("backup", tmp_path / "box.zip", *way, cwd=tmp_path)[0] for way in ways]
    assert [len(backup["left_out"]) for backup in backups] == [0, 0, 0, 1]


def test_bytes_that_a_web_page_could_send_do_not_pass_for_a_request_on_loopback():
    """ZMTP 1.0 has no greeting: it would read `P` as the length of an identity, and then the body as frames."""
    port, request = free_port(), b'{"command": "status"}'
    with zmq.Context() as context:
        router = context.socket(zmq.ROUTER)
        with zeromq.bound(router, f"tcp://127.0.0.1:{port}", None):
            with socket.create_connection(("127.0.0.1", port), PATIENCE_S) as page:
                page.sendall(b"POST /".ljust(1 + ord("P"), b"x") + bytes([1 + len(request), 0]) + request)
                assert eventually(lambda: "heard" if router.poll(0) else closed(page)) == "closed"
            assert handshake(f"tcp://127.0.0.1:{port}", zmq.REQ)


def closed(connection):
    connection.settimeout(0.05)
    try:
        return not connection.recv(100) and "closed"
    except ConnectionResetError:
        return "closed"
    except TimeoutError:
        return False


@pytest.mark.parametrize("content", [b"", b"[" * 5000, b'{"public": "%s", "secret": "%s"}' % ((b"#" * 40,) * 2)])
def test_a_file_that_is_no_key_is_named(tmp_path, content):
    (tmp_path / "key").write_bytes(content)
    with pytest.raises(HarstreamError, match="not a key file"):
        Client(key=tmp_path / "key")


def test_the_daemons_own_key_is_not_taken_for_a_clients(tmp_path):
    keys.create(tmp_path, "laptop")
    with pytest.raises(HarstreamError, match="daemon's own key"):
        Client(key=tmp_path / "server.key")
