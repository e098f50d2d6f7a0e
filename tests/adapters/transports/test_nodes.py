"""Several simulated RuView nodes send to one port."""

from adapters.firmware import band, ruview
from harstream_adapters.transports import senders


def sending(board, node):
    return lambda: board.send(ruview(band(), node=node, rssi=-node))


def nodes_in(listener):
    return {-round(rssi) for run in listener.runs for rssi in run.values[:, -1].tolist()}


def test_each_stream_keeps_to_its_node(listen, source, device):
    boards = [sending(device(f"127.0.0.{node}"), node) for node in (1, 2)]
    streams = [listen(source, node=node) for node in (1, "2")]
    streams[0].until(lambda: all(len(one.runs) > 5 for one in streams), lambda: [send() for send in boards])
    assert [(nodes_in(one), one.source.problem) for one in streams] == [({1}, None), ({2}, None)]


def test_another_node_never_takes_over_from_a_silent_one(listen, source, device, monkeypatch):
    first, second, stream = sending(device(), 1), sending(device("127.0.0.2"), 2), listen(source)
    stream.until(lambda: stream.runs, first)
    monkeypatch.setattr(senders, "_HOST_QUIET_S", 0)
    stream.until_problem('set `node = "1"`', while_doing=second)
    assert nodes_in(stream) == {1}
