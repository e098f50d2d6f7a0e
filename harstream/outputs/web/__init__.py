"""The web page: static files, the control commands, and a live feed."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from http import HTTPStatus
from pathlib import Path

from harstream import limits
from harstream.outputs import Host
from harstream.outputs.access import Auth, listen
from harstream.outputs.web.feed import Feeds
from harstream.protocol.messages import Publish
from harstream_common import http_server as http

PAGE = Path(__file__).with_name("page")
TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@asynccontextmanager
async def serve(host: Host, address: str) -> AsyncIterator[Publish]:
    with listen(address) as listener:
        auth = Auth(address, Path(host.config.state_dir))
        feeds = Feeds(host)
        # Read now, so that no request waits for the disk or names a path.
        files = {
            f"/{path.name}".removesuffix("index.html"): http.Response(HTTPStatus.OK, path.read_bytes(), kind)
            for suffix, kind in TYPES.items()
            for path in PAGE.glob(f"*{suffix}")
        }

        async def route(request: http.Request) -> http.Response:
            if refusal := auth.refusal(request, needs_token=request.path not in files):
                return refusal
            match request.method, request.path:
                case "GET" | "HEAD", path if path in files:
                    return files[path]
                case "GET", "/live":
                    return http.Response(HTTPStatus.OK, feeds.follow(request.query.get("stream")), "application/jsonl")
                case "POST", "/control":
                    if (body := await request.read(limits.REQUEST_BYTES)) is None:
                        return http.Response(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, b"the request is too long\n")
                    reply = await host.answer([body])
                    return http.Response(HTTPStatus.OK, bytes(reply[0]), "application/json")
            return http.Response(HTTPStatus.NOT_FOUND, b"there is nothing here\n")

        async def respond(request: http.Request) -> http.Response:
            response = await route(request)
            return replace(response, headers={**HEADERS, **response.headers})

        host.set_web_address(auth.address)
        async with http.serving(listener, respond):
            yield feeds.publish
