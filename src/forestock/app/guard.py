"""Who may ask: this machine's browser, on our own pages. Anyone else needs the token."""

import hmac
import ipaddress
import re
from dataclasses import dataclass
from urllib.parse import quote, unquote

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from forestock.messages import InputError

COOKIE, SHORTEST = "forestock-token", 16
HEADERS = {
    # plotly.js styles its charts inline.
    "content-security-policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_address(host: str, token: str | None) -> None:
    if token is None and not is_loopback(host):
        raise InputError(
            f'Listening on "{host}" would let other machines read the sales and approve orders.',
            "Leave out --host, or give --token a secret.",
        )
    if token is not None and len(token) < SHORTEST:
        raise InputError("The token is too easy to guess.", f"Use {SHORTEST} characters or more.")


@dataclass(frozen=True)
class Guard:
    app: ASGIApp
    token: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                headers.setdefault("cache-control", "no-cache" if "etag" in headers else "no-store")
            await send(message)

        stop = self._stop(Request(scope)) if scope["type"] == "http" else None
        await (stop or self.app)(scope, receive, with_headers)

    def _stop(self, request: Request) -> Response | None:
        host = request.headers.get("host", "")
        if self.token is None:
            # A web site whose name is made to point at this machine still asks under that name.
            if not is_loopback(re.sub(r":\d+$", "", host)):
                return PlainTextResponse("This app answers only to localhost.", 403)
        elif self._is_token(request.query_params.get("token", "")):
            response = RedirectResponse("/", 303)
            response.set_cookie(COOKIE, quote(self.token), httponly=True, samesite="lax")
            return response
        elif not self._is_token(unquote(request.cookies.get(COOKIE, ""))):
            return PlainTextResponse("Add ?token= and the token to the address.", 401)
        # Browsers name the origin of every write. https is for a proxy in front.
        if request.method not in ("GET", "HEAD") and request.headers.get("origin") not in (
            f"http://{host}",
            f"https://{host}",
        ):
            return PlainTextResponse("Changes are taken only from this app's own pages.", 403)
        return None

    def _is_token(self, given: str) -> bool:
        return hmac.compare_digest(given.encode(errors="replace"), str(self.token).encode())
