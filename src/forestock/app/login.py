"""Logging in and out, in a workspace that has accounts."""

import re

from starlette.responses import Response

from forestock.app.context import RequestContext
from forestock.app.guard import is_secure
from forestock.language import t
from forestock.messages import InputError, Text
from forestock.workspace import accounts

COOKIE = "forestock-login"


class NotLoggedIn(InputError):
    def __init__(self) -> None:
        remedy = Text("Log in again in another tab, and then try again here. What you typed is still on this page.")
        super().__init__(Text("You are not logged in, or your login has expired."), remedy)


def show(context: RequestContext) -> Response:
    return context.page("login.html")


def log_in(context: RequestContext) -> Response:
    name = context.text("account")[: accounts.LONGEST_NAME]
    with context.state.attempts.trying(name) as succeeded:
        secret = accounts.log_in(context.state.space, name, context.params.get("password", ""))
        if secret is None:
            raise InputError(Text("The name or the password is wrong."), Text("Try again."))
        succeeded()
    wanted = context.text("next")
    response = context.done(go=wanted if re.fullmatch(r"/([a-z][!-~]*)?(\?[!-~]*)?", wanted) else "/")  # a page of ours
    secure = is_secure(context.request)
    response.set_cookie(COOKIE, secret, accounts.LOGIN_SECONDS, httponly=True, samesite="lax", secure=secure)
    return response


def log_out(context: RequestContext) -> Response:
    accounts.log_out(context.state.space, context.request.cookies.get(COOKIE, ""))
    response = context.done(t("You are logged out."), go="/login")
    response.delete_cookie(COOKIE)
    return response
