"""The web server of `spilift live`. It answers only its own page."""

import ipaddress
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import uvicorn
from pydantic import Field, TypeAdapter, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import URL, Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketClose, WebSocketDisconnect

from spilift.errors import SpiliftError, explain_invalid
from spilift.live.console import Change, Console
from spilift.live.simulation import Simulation

MAX_UPLOAD_BYTES = 8 * 2**20
_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"
_Share = Annotated[float, Field(ge=-1, le=2)]
"""Of the scene's width or height. A stroke may run over the edge."""
_STROKE: TypeAdapter[list[tuple[float, float]]] = TypeAdapter(list[tuple[_Share, _Share]])


def _is_own_name(name: str) -> bool:
    """Another site can point a name of its own at this machine, but never an address."""
    with suppress(ValueError):
        return bool(ipaddress.ip_address(name))
    return name in ("localhost", socket.gethostname().lower())


class _OwnPageOnly:
    """Refuses what another site makes a browser send, web sockets included."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                # A cached script of another version would misread this server's frames.
                policies = {"Content-Security-Policy": _POLICY, "Cache-Control": "no-cache"}
                MutableHeaders(scope=message).update(policies)
            await send(message)

        headers = Headers(scope=scope)
        own = f"http://{headers.get('host', '')}"
        app, is_socket = self._app, scope["type"] == "websocket"
        if headers.get("origin", own) != own or not _is_own_name(URL(own).hostname or ""):
            app = WebSocketClose() if is_socket else PlainTextResponse("Not from this page.", 403)
        await app(scope, receive, send_with_policy)


async def _body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        if len(body := body + chunk) > MAX_UPLOAD_BYTES:
            raise SpiliftError(f"The limit is {MAX_UPLOAD_BYTES // 2**20} MB. Save it smaller.")
    return bytes(body)


def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, ValidationError):
        return PlainTextResponse(explain_invalid(error), 400)
    return PlainTextResponse(str(error), 400)


def _ignore(_request: Request, _error: Exception) -> Response:
    """A browser that left in the middle of a request is no fault, and nobody reads the answer."""
    return Response(status_code=400)


async def _done(action: Callable[..., None], *arguments: object) -> Response:
    await run_in_threadpool(action, *arguments)
    return Response(status_code=204)


def make_app(console: Console) -> Starlette:
    async def settings(request: Request) -> Response:
        return await _done(console.apply, Change.model_validate_json(await _body(request)))

    async def restart(_: Request) -> Response:
        return await _done(console.restart)

    async def upload(request: Request) -> Response:
        content = await _body(request)
        return await _done(console.change_scene, lambda scene: scene.show_upload(content))

    async def draw(request: Request) -> Response:
        stroke = _STROKE.validate_json(await _body(request))
        return await _done(console.change_scene, lambda scene: scene.draw(stroke))

    async def clear(_: Request) -> Response:
        return await _done(console.change_scene, Simulation.clear)

    async def examples(_: Request) -> Response:
        return await _done(console.change_scene, Simulation.show_examples)

    async def download(request: Request) -> Response:
        content = console.recordings.content(request.path_params["name"])
        return StreamingResponse(content, media_type="text/csv")

    async def frames(connection: WebSocket) -> None:
        """One frame for each request, so that nothing queues up behind a slow browser."""
        await connection.accept()
        with suppress(WebSocketDisconnect):
            async for wish in connection.iter_text():
                view = await run_in_threadpool(console.view, wish == "with backprojection")
                await connection.send_json(view)

    return Starlette(
        routes=[
            Route("/settings", settings, methods=["POST"]),
            Route("/restart", restart, methods=["POST"]),
            Route("/scene", upload, methods=["PUT"]),
            Route("/scene", examples, methods=["DELETE"]),
            Route("/scene/stroke", draw, methods=["POST"]),
            Route("/scene/clear", clear, methods=["POST"]),
            Route("/recordings/{name}", download),
            WebSocketRoute("/frames", frames),
            Mount("/", StaticFiles(directory=Path(__file__).parent / "page", html=True)),
        ],
        middleware=[Middleware(_OwnPageOnly)],
        exception_handlers={
            SpiliftError: _refuse,
            ValidationError: _refuse,
            ClientDisconnect: _ignore,
        },
    )


def listen(host: str, port: int) -> socket.socket:
    """Port 0 takes any free one."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise SpiliftError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --port."
        ) from error


def make_server(console: Console) -> uvicorn.Server:
    config = uvicorn.Config(
        make_app(console),
        lifespan="off",
        log_level="warning",
        ws_max_size=1024,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=2,
    )
    return uvicorn.Server(config)


def serve(console: Console, listener: socket.socket) -> None:
    """Until Ctrl-C."""
    make_server(console).run([listener])
