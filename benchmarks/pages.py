"""Open web pages, as the daemon sees them, for measuring latency beside them."""

import http.client
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from urllib.parse import urlencode, urlsplit


@contextmanager
def pages_open(address: str, stream: str, count: int = 3) -> Iterator[list[int]]:
    """Reads `count` live feeds of a stream. `address` is `status.web`. Yields the bytes that each has had so far."""
    url, received, stop = urlsplit(address), [0] * count, threading.Event()
    headers = {"Authorization": f"Bearer {url.fragment.removeprefix('token=')}"}

    def read(page: int, feed: http.client.HTTPResponse) -> None:
        while not stop.is_set() and (piece := feed.read1()):
            received[page] += len(piece)

    with ExitStack() as stack:
        for page in range(count):
            connection = stack.enter_context(closing(http.client.HTTPConnection(url.netloc, timeout=30)))
            connection.request("GET", f"/live?{urlencode({'stream': stream})}", headers=headers)
            if (feed := connection.getresponse()).status != http.HTTPStatus.OK:
                raise ConnectionError(feed.read().decode())
            reader = threading.Thread(target=read, args=(page, feed))
            reader.start()
            stack.callback(reader.join)
            stack.callback(stop.set)
        yield received
