"""Keeps apart the nodes of a firmware whose packets name the node that sent them."""

from harstream_adapters.samples import DecodeStats

MAX_NODES = 256  # Further nodes are left out like any other, but are not counted by name.


class NodeFilter:
    """Follows the node that is wanted, or else the first that is heard. No other ever takes its place."""

    def __init__(self, wanted: str | int | None, stats: DecodeStats) -> None:
        self._stats = stats
        stats.node = stats.following = None if wanted is None else str(wanted).strip().upper()

    def keeps(self, node: str, packets: int) -> bool:
        stats = self._stats
        if not stats.node:
            stats.node = stats.following = node
        if node == stats.node:
            if node not in stats.senders and stats.senders:
                stats.first_fault = None
            stats.senders[node] += packets
            return True
        if node in stats.senders or len(stats.senders) < MAX_NODES:
            stats.senders[node] += packets
        if stats.node in stats.senders:
            stats.note(f"Only node {stats.node} is used. Choose another with `node` (--node).")
        else:
            stats.first_fault = f"no packets come from `node` {stats.node}; heard: {', '.join(list(stats.senders)[:8])}"
        return False
