"""Which requests a server answers.

Binding to loopback keeps other machines out, but not the other sites that are open in the user's own browser.
"""

import ipaddress
from collections.abc import Sequence
from contextlib import suppress

from aiohttp import web
from yarl import URL

from foveal.errors import FovealError


def _origin(text: str) -> str:
    """As a browser would send it."""
    with suppress(ValueError):
        if (url := URL(text)).scheme and url.host and url.path == "/":
            return str(url.origin())
    raise FovealError(f"an origin is a scheme, a host and perhaps a port, like http://localhost:5173; not {text!r}")


class Guard:
    def __init__(self, hosts: Sequence[str], origins: Sequence[str]) -> None:
        self.hosts = {"localhost", *(host.lower() for host in hosts)}
        self.origins = {origin if origin == "*" else _origin(origin) for origin in origins}

    def check(self, request: web.Request) -> None:
        if not self._is_ours(request.host):
            raise web.HTTPForbidden(text=f"this server is not {request.host}; to use that name, pass --allow-host")
        origin = request.headers.get("Origin")
        if origin and origin.partition("://")[2] != request.host and not self._allows(origin):
            raise web.HTTPForbidden(
                text=f"pages from {origin} may not use this server; to let them, pass --allow-origin"
            )

    def _is_ours(self, host: str) -> bool:
        """In DNS rebinding another site points its own name at this machine. No site can do so with an address."""
        with suppress(ValueError):
            name = URL(f"//{host}").raw_host or ""
            return name in self.hosts or bool(ipaddress.ip_address(name))
        return False

    def _allows(self, origin: str) -> bool:
        return origin in self.origins or "*" in self.origins

    async def add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(
            {
                "X-Content-Type-Options": "nosniff",
                "X-Frame-Options": "DENY",
                "Cross-Origin-Resource-Policy": "same-origin",
                "Cache-Control": "no-store",
            }
        )
        if (origin := request.headers.get("Origin")) and self._allows(origin):
            response.headers.update(
                {"Access-Control-Allow-Origin": origin, "Access-Control-Allow-Headers": "Content-Type"}
            )
