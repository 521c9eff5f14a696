"""What every request passes: the access checks, protective headers and a count."""

from collections.abc import Callable

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streameval.server._access import Access
from streameval.server._replies import Refused

_PUBLIC = ("/", "/healthz")  # these show no data without the read token
_HEADERS = {
    b"content-security-policy": b"frame-ancestors 'none'",
    b"x-content-type-options": b"nosniff",
    b"cross-origin-resource-policy": b"same-origin",
    b"referrer-policy": b"same-origin",
    b"cache-control": b"no-store",
}


class Gate:
    def __init__(self, app: ASGIApp, access: Access, count: Callable[[str, int], None]) -> None:
        self._app = app
        self._access = access
        self._count = count

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_protected(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = list((_HEADERS | dict(message["headers"])).items())
                self._count(getattr(scope.get("route"), "name", "none"), message["status"])
            await send(message)

        try:
            self._admit(scope["method"], scope["path"], Headers(scope=scope))
        except Refused as refused:
            await refused.reply()(scope, receive, send_protected)
        else:
            await self._app(scope, receive, send_protected)

    def _admit(self, method: str, path: str, headers: Headers) -> None:
        self._access.check_site(method, headers)
        if method not in ("GET", "HEAD"):
            self._access.check_writer(headers)
        elif path not in _PUBLIC:
            self._access.check_reader(headers)
