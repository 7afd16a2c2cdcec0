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

from forestock.messages import InputError, Text

COOKIE = "forestock-token"
SHORTEST_TOKEN = 16  # characters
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
    """Refuses to listen where other machines could ask, unless they need a token that is hard to guess."""
    if token is None and not is_loopback(host):
        raise InputError(
            Text('Listening on "{host}" would let other machines read the sales and approve orders.', host=host),
            Text("Leave out --host, or give --token a secret."),
        )
    if token is not None and len(token) < SHORTEST_TOKEN:
        remedy = Text("Use {least} characters or more.", least=SHORTEST_TOKEN)
        raise InputError(Text("The token is too easy to guess."), remedy)


@dataclass(frozen=True)
class Guard:
    """Middleware that turns away those who may not ask, and puts HEADERS on every answer."""

    app: ASGIApp
    token: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                headers.setdefault("cache-control", "no-cache" if "etag" in headers else "no-store")
            await send(message)

        own_answer = self._intercept(Request(scope)) if scope["type"] == "http" else None
        responder = own_answer or self.app
        await responder(scope, receive, with_headers)

    def _intercept(self, request: Request) -> Response | None:
        """The answer to a request that must not reach the app: a refusal, or the cookie for a right token."""
        host = request.headers.get("host", "")
        if self.token is None:
            # A web site whose name is made to point at this machine still asks under that name.
            without_port = re.sub(r":\d+$", "", host)
            if not is_loopback(without_port):
                return PlainTextResponse("This app answers only to localhost.", 403)
        elif self._is_token(request.query_params.get("token", "")):
            response = RedirectResponse("/", 303)
            response.set_cookie(COOKIE, quote(self.token), httponly=True, samesite="lax")
            return response
        elif not self._is_token(unquote(request.cookies.get(COOKIE, ""))):
            return PlainTextResponse("Add ?token= and the token to the address.", 401)
        # Browsers name the origin of every write. https is for a proxy in front.
        is_write = request.method not in ("GET", "HEAD")
        if is_write and request.headers.get("origin") not in (f"http://{host}", f"https://{host}"):
            return PlainTextResponse("Changes are taken only from this app's own pages.", 403)
        return None

    def _is_token(self, given: str) -> bool:
        return hmac.compare_digest(given.encode(errors="replace"), str(self.token).encode())
