"""The routes, and running them."""

import asyncio
import signal
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.http_exceptions import BadHttpMessage
from aiohttp.typedefs import Handler
from yarl import URL

from foveal.errors import FovealError
from foveal.mesh.labels import Classification
from foveal.mesh.overlay import class_colours
from foveal.report.mesh_sections import legend
from foveal.report.page import render
from foveal.serve import answers
from foveal.serve.guard import Guard
from foveal.yaml_files import convert

API_VERSION = 1
# What curl calls any body, and a browser's fetch any text, unless told otherwise.
VAGUE_TYPES = ("application/x-www-form-urlencoded", "text/plain")
HERE = Path(__file__).parent
PICTURES_AT_ONCE = 2  # a decoded one can take hundreds of megabytes
QUICK_BYTES = 1 << 16  # a drawing under this is answered sooner than a thread could be handed it


def _json(value: Any, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")


def _fixed(body: bytes, content_type: str) -> Handler:
    async def respond(_request: web.Request) -> web.Response:
        return web.Response(body=body, content_type=content_type, charset="utf-8")

    return respond


def _describe(model: Any, name: str) -> dict[str, Any]:
    if model.kind == "mesh":
        takes = ["frame"]
    else:
        takes = ["drawing"] * (model.kind == "sketch") + ["picture"] * (model.info.input.get("name") != "points")
    about = {"api_version": API_VERSION, "name": name, "kind": model.kind, "takes": takes, "labels": model.labels}
    if model.kind == "mesh" and isinstance(model.label, Classification):
        about["colours"] = list(legend(model.classes.labels, class_colours(model.label)).values())
    return about


class _Predictions:
    def __init__(self, model: Any, takes: list[str]) -> None:
        # With exact meshes, no client's answer depends on what others have sent.
        self.model, self.takes = model.exact() if model.kind == "mesh" else model, takes
        self.turns = asyncio.Semaphore(PICTURES_AT_ONCE)

    async def respond(self, request: web.Request) -> web.Response:
        query = {key: request.query.getall(key) if key == "classes" else value for key, value in request.query.items()}
        options = convert(query, answers.Options, "the query")
        if await _is_json(request):
            if "drawing" not in self.takes:
                raise FovealError(f"this model takes a {self.takes[0]}, not JSON")
            body = await request.read()
            if len(body) < QUICK_BYTES:
                return _json(answers.for_drawing(self.model, body, options))
            return await self._in_thread(answers.for_drawing, body, options)
        if "frame" in self.takes:
            return await self._in_thread(answers.for_frame, *await _files(request, "image", "lens"), options)
        if "picture" not in self.takes:
            raise FovealError("this model takes only drawings, sent as application/json")
        is_form = request.content_type == "multipart/form-data"
        picture = (await _files(request, "image"))[0] if is_form else await request.read()
        return await self._in_thread(answers.for_picture, picture, options)

    async def _in_thread(self, answer: Callable[..., answers.Record], *arguments: Any) -> web.Response:
        async with self.turns:
            return _json(await asyncio.to_thread(answer, self.model, *arguments))


async def _is_json(request: web.Request) -> bool:
    """No picture format starts with a bracket."""
    if request.content_type in VAGUE_TYPES:
        return (await request.read()).lstrip().startswith((b"{", b"["))
    return request.content_type == "application/json"


async def _files(request: web.Request, *names: str) -> list[bytes]:
    wanted = f"send multipart/form-data with a file for {' and for '.join(names)}"
    try:
        form = await request.post()
    except (ValueError, LookupError, AssertionError, RuntimeError, BadHttpMessage):  # as aiohttp finds it malformed
        raise FovealError(wanted) from None
    files = [field for name in names if isinstance(field := form.get(name), web.FileField)]
    if len(files) < len(names):
        raise FovealError(wanted)
    return [field.file.read() for field in files]


def make_app(
    model: Any, name: str, *, hosts: Sequence[str] = (), origins: Sequence[str] = (), max_megabytes: float = 16
) -> web.Application:
    guard, about, limit = Guard(hosts, origins), _describe(model, name), max(int(max_megabytes * 10**6), 1)

    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            guard.check(request)
            if (request.content_length or 0) > limit:  # aiohttp itself would read up to the limit first
                raise web.HTTPRequestEntityTooLarge(limit, request.content_length or 0)
            return await handler(request)
        except web.HTTPRequestEntityTooLarge:
            return _json({"error": f"a request is limited to {max_megabytes:g} MB; --max-megabytes raises that"}, 413)
        except web.HTTPError as error:
            return _json({"error": (error.text or "").encode(errors="replace").decode()}, error.status)
        except FovealError as error:
            return _json({"error": str(error).encode(errors="replace").decode()}, 400)

    app = web.Application(middlewares=[guarded], client_max_size=limit, handler_args={"auto_decompress": False})
    app.on_response_prepare.append(guard.add_headers)
    app.add_routes(
        [
            web.get("/", _fixed(render(HERE / "page.html", **about), "text/html")),
            web.get("/page.js", _fixed((HERE / "page.js").read_bytes(), "text/javascript")),
            web.get("/api/model", _fixed(msgspec.json.encode(about), "application/json")),
            web.post("/api/predict", _Predictions(model, about["takes"]).respond),
            web.options("/api/predict", _fixed(b"", "text/plain")),
        ]
    )
    return app


def run(app: web.Application, host: str, port: int, on_ready: Callable[[str], None]) -> None:
    """Until the process is interrupted or terminated. `on_ready` gets the page's address, since port 0 means any."""

    async def serve() -> None:
        runner, stop = web.AppRunner(app, access_log=None, shutdown_timeout=2), asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, host, port).start()
            except OSError as error:
                raise FovealError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
            on_ready(str(URL.build(scheme="http", host=host, port=runner.addresses[0][1], path="/")))
            await stop.wait()
        finally:
            await runner.cleanup()

    asyncio.run(serve())
