import sys
from getpass import getpass
from typing import Unpack

from forestock.cli.terminal import say
from forestock.jobs.workspace import account
from forestock.messages import InputError, Text
from forestock.options.workspace import AccountOptions


def run(folder: str, **options: Unpack[AccountOptions]) -> None:
    """A password is never an option, since other users of the machine can see a command line."""
    name = options.get("name")
    is_new = name not in [one.name for one in account(folder)]
    wants_password = name and not options.get("remove") and (is_new or "role" not in options)
    accounts = account(folder, password=_ask_for_password() if wants_password else None, **options)
    for one in accounts:
        say(f"{one.name}: {one.role}")
    if not accounts:
        say("There are no accounts, so nobody needs to log in.")


def _ask_for_password() -> str:
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    password = getpass("Password: ")
    if getpass("Once more: ") != password:
        raise InputError(Text("The two passwords differ."), Text("Try again."))
    return password
