"""The headers that tell a browser what it must not do with an answer."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

_POLICY = b"default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_ALWAYS = {
    b"content-security-policy": _POLICY,
    b"x-content-type-options": b"nosniff",
    b"referrer-policy": b"no-referrer",
    b"cross-origin-opener-policy": b"same-origin",
    b"cross-origin-resource-policy": b"same-origin",
}
_API = _ALWAYS | {b"cache-control": b"no-store"}
# FastAPI starts Swagger UI from an inline script, on a page that holds no text of any user.
_SWAGGER = (
    b"; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'"
    b"; img-src 'self' data:; connect-src 'self'"
)
_REFERENCE = _ALWAYS | {b"content-security-policy": _POLICY + _SWAGGER}


class SecurityHeaders:
    """Adds those that the answer does not set itself, as the dashboard does its policy."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                own, wanted = dict(message["headers"]), _headers_for(scope["path"])
                added = [header for header in wanted.items() if header[0] not in own]
                message["headers"] = [*message["headers"], *added]
            await send(message)

        await self._app(scope, receive, send_guarded)


def _headers_for(path: str) -> dict[bytes, bytes]:
    if path.startswith("/v1/"):
        return _API
    return _REFERENCE if path == "/docs" else _ALWAYS
