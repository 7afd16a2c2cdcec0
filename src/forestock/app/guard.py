"""Who may ask: this machine's browser, on our own pages. Anyone else needs an account or the token."""

import hmac
import ipaddress
import re
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import quote, unquote, urlencode

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from forestock.messages import InputError, Text

COOKIE = "forestock-token"
OF_A_PROXY = ("forwarded", "x-forwarded-for", "x-forwarded-proto", "x-forwarded-host", "x-real-ip")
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


def is_secure(request: Request) -> bool:
    """Whether the visitor's browser speaks TLS, to a proxy in front."""
    return request.headers.get("x-forwarded-proto") == "https" or request.headers.get("origin", "").startswith("https:")


def check_address(host: str, token: str | None, has_accounts: bool) -> None:
    """Refuses to listen where other machines could ask, unless they need a login or a token that is hard to guess."""
    if token is None and not has_accounts and not is_loopback(host):
        raise InputError(
            Text('Listening on "{host}" would let other machines read the sales and approve orders.', host=host),
            Text("Leave out --host, add an account with forestock account, or give --token a secret."),
        )
    if token is not None and len(token) < SHORTEST_TOKEN:
        remedy = Text("Use {least} characters or more.", least=SHORTEST_TOKEN)
        raise InputError(Text("The token is too easy to guess."), remedy)


@dataclass(frozen=True)
class Guard:
    """Middleware that turns away those who may not ask, and puts HEADERS on every answer."""

    app: ASGIApp
    token: str | None
    needs_login: Callable[[], bool]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                headers.setdefault("cache-control", "no-cache" if "etag" in headers else "no-store")
            await send(message)

        own_answer = await run_in_threadpool(self._intercept, Request(scope)) if scope["type"] == "http" else None
        responder = own_answer or self.app
        await responder(scope, receive, with_headers)

    def _intercept(self, request: Request) -> Response | None:
        """The answer to a request that must not reach the app: a refusal, or the cookie for a right token."""
        host = request.headers.get("host", "")
        is_for_a_team = self.token is not None or self._has_accounts()
        if not is_for_a_team:
            # A web site whose name is made to point at this machine still asks under that name.
            if not is_loopback(re.sub(r":\d+$", "", host)) or any(name in request.headers for name in OF_A_PROXY):
                return PlainTextResponse("Without accounts or a token, this app answers only to localhost.", 403)
        elif self.token is not None:
            if self._is_in_address(request):
                return self._remember_token(request, self.token)
            if not self._is_token(unquote(request.cookies.get(COOKIE, ""))):
                return PlainTextResponse("Add ?token= and the token to the address.", 401)
        # Browsers name the origin of every write. A proxy may rewrite the host, but over TLS they also vouch for it.
        is_own = request.headers.get("origin") in (f"http://{host}", f"https://{host}")
        is_vouched_for = is_for_a_team and request.headers.get("sec-fetch-site") == "same-origin"
        if request.method not in ("GET", "HEAD") and not is_own and not is_vouched_for:
            return PlainTextResponse("Changes are taken only from this app's own pages.", 403)
        return None

    def _has_accounts(self) -> bool:
        try:
            return self.needs_login()
        except InputError:  # the log is lost or damaged, which every page will say
            return False

    def _is_in_address(self, request: Request) -> bool:
        """A token that was pasted as it is may hold a +, which an address would otherwise take for a space."""
        as_pasted = re.search(r"(?:^|&)token=([^&]*)", request.scope["query_string"].decode(errors="replace"))
        return as_pasted is not None and (
            self._is_token(request.query_params["token"]) or self._is_token(unquote(as_pasted[1]))
        )

    def _remember_token(self, request: Request, token: str) -> Response:
        """Leads on to the same page, without the token in its address."""
        rest = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
        path = "/" + quote(request.scope["path"].lstrip("/"))
        response = RedirectResponse(f"{path}?{rest}" if rest else path, 303)
        response.set_cookie(COOKIE, quote(token), httponly=True, samesite="lax", secure=is_secure(request))
        return response

    def _is_token(self, given: str) -> bool:
        return hmac.compare_digest(given.encode(errors="replace"), str(self.token).encode())
