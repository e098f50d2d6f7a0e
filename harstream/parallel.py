"""Shares out the recordings of one command among the processor's cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")
R = TypeVar("R")

MOST_PROCESSES = 8


def cores() -> int:
    return min(len(os.sched_getaffinity(0)), MOST_PROCESSES)


def in_order(function: Callable[[T], R], items: Sequence[T], kind: Any, processes: int) -> Iterator[R]:
    """`map`, by forked processes. Their results come back as MessagePack of this `kind`, and an iterator as a list.

    An item that fails there is done again here, so an error is raised where it would be without them.
    """
    if (processes := min(processes, len(items))) < 2:
        yield from map(function, items)
        return
    from multiprocessing import get_context

    context, decoder = get_context("fork"), msgspec.msgpack.Decoder(kind)
    inlets: list[Any] = []

    def work(share: Sequence[T], outlet: Any) -> None:
        for inlet in inlets:  # So that sending fails once the command has gone.
            inlet.close()
        with suppress(KeyboardInterrupt, BrokenPipeError):
            for item in share:
                encoded = b""
                with suppress(Exception):
                    encoded = msgspec.msgpack.encode(function(item), enc_hook=list)
                outlet.send_bytes(encoded)

    with ExitStack() as stack:
        for first in range(processes):
            inlet, outlet = context.Pipe(duplex=False)
            inlets.append(stack.enter_context(inlet))
            with outlet, suppress(OSError):  # A process that cannot start is one that sends nothing.
                (process := context.Process(target=work, args=(items[first::processes], outlet), daemon=True)).start()
                stack.callback(process.join)
                stack.callback(process.kill)
        for number, item in enumerate(items):
            encoded = b""
            with suppress(EOFError, OSError):
                encoded = inlets[number % processes].recv_bytes()
            yield decoder.decode(encoded) if encoded else function(item)
