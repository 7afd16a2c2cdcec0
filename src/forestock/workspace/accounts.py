"""Who may use a workspace, in which role, and who is logged in. A workspace without accounts needs no login."""

import hashlib
import secrets
import time
from functools import cache
from typing import NamedTuple

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from forestock.messages import InputError, Text, unknown
from forestock.workspace import Workspace, log
from forestock.workspace.log import NO_PLAN

VIEWER = "viewer"
PLANNER = "planner"
APPROVER = "approver"
ROLES = (VIEWER, PLANNER, APPROVER)  # each may do all that those before it may
SHORTEST_PASSWORD = 12  # characters
LONGEST_NAME = 80
LOGIN_SECONDS = 12 * 3600
COMMAND_LINE = "forestock account"  # who changes accounts, as far as the log can know

_HASHER = PasswordHasher()


class Account(NamedTuple):
    name: str
    role: str

    def may(self, role: str) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)


def all_accounts(space: Workspace) -> list[Account]:
    return [Account(*row) for row in log.select(space, "SELECT name, role FROM accounts ORDER BY name")]


def are_used(space: Workspace) -> bool:
    return bool(log.select(space, "SELECT 1 FROM accounts LIMIT 1"))


def save(space: Workspace, name: str, role: str | None, password: str | None) -> None:
    """Adds an account, or changes what is given of one. A new password ends its logins."""
    if not 0 < len(name) <= LONGEST_NAME or name != name.strip() or not name.isprintable():
        raise InputError(
            Text("That is no name for an account."), Text("Use up to {most} characters.", most=LONGEST_NAME)
        )
    if role not in (None, *ROLES):
        raise unknown("role", role, ROLES)
    if password is not None and len(password) < SHORTEST_PASSWORD:
        remedy = Text("Use {least} characters or more.", least=SHORTEST_PASSWORD)
        raise InputError(Text("The password is too easy to guess."), remedy)
    hashed = None if password is None else _HASHER.hash(password)
    with log.transaction(space, write=True) as db:
        query = (
            "UPDATE accounts SET role = coalesce(?, role), password_hash = coalesce(?, password_hash) WHERE name = ?"
        )
        if not db.execute(query, (role, hashed, name)).rowcount:
            if role is None or hashed is None:
                raise InputError(Text("A new account needs a role and a password."), Text("Give it --role."))
            db.execute("INSERT INTO accounts VALUES (?, ?, ?)", (name, role, hashed))
        if hashed:
            db.execute("DELETE FROM logins WHERE name = ?", (name,))
        log.record(db, COMMAND_LINE, "account saved", NO_PLAN, subject=name)


def remove(space: Workspace, name: str) -> None:
    """Its decisions keep its name."""
    with log.transaction(space, write=True) as db:
        if not db.execute("DELETE FROM accounts WHERE name = ?", (name,)).rowcount:
            raise unknown("account", name, [known for (known,) in db.execute("SELECT name FROM accounts")])
        db.execute("DELETE FROM logins WHERE name = ?", (name,))
        log.record(db, COMMAND_LINE, "account removed", NO_PLAN, subject=name)


def log_in(space: Workspace, name: str, password: str) -> str | None:
    """The secret of a new login, of which only a hash is stored. None if the name or the password is wrong."""
    found = log.select(space, "SELECT name, password_hash FROM accounts WHERE name = ?", name)
    # An unknown name takes as long as a wrong password, so that names cannot be found out.
    name, hashed = found[0] if found else (name, _hash_of_nobody())
    try:
        _HASHER.verify(hashed, password)
    except VerificationError:
        return None
    secret = secrets.token_urlsafe(32)
    with log.transaction(space, write=True) as db:
        db.execute("DELETE FROM logins WHERE expires < ?", (time.time(),))
        query = "INSERT INTO logins SELECT ?, name, ? FROM accounts WHERE name = ? AND password_hash = ?"
        return (
            secret if db.execute(query, (_hashed(secret), time.time() + LOGIN_SECONDS, name, hashed)).rowcount else None
        )


@cache
def _hash_of_nobody() -> str:
    return _HASHER.hash(secrets.token_urlsafe())


def logged_in(space: Workspace, secret: str) -> Account | None:
    query = "SELECT a.name, role FROM logins l JOIN accounts a ON a.name = l.name WHERE token_hash = ? AND expires > ?"
    found = log.select(space, query, _hashed(secret), time.time())
    return Account(*found[0]) if found else None


def log_out(space: Workspace, secret: str) -> None:
    with log.transaction(space, write=True) as db:
        db.execute("DELETE FROM logins WHERE token_hash = ?", (_hashed(secret),))


def _hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
