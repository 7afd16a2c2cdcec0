import shlex
from typing import Unpack

from forestock.cli.terminal import say
from forestock.jobs import workspace
from forestock.messages import InputError
from forestock.options import sources
from forestock.options.workspace import InitOptions
from forestock.workspace import SETTINGS
from forestock.workspace.settings import FILES, flag


def run(folder: str, **options: Unpack[InitOptions]) -> None:
    found = workspace.init(folder, **options)
    say(f"Wrote {SETTINGS}.")
    for name in filter(found.settings.__contains__, FILES):
        say(f"  {flag(name)}: {', '.join(map(str, sources(found.settings[name])))}")
    for file, why in sorted(found.unused.items()):
        say(f"  left out: {file}. {why}")
    place = "" if folder == "." else f" {shlex.quote(folder)}"
    try:
        workspace.run(folder, only="check")
        say(f"\nNext: forestock run{place}, then forestock serve{place}")
    except InputError as error:
        say(f"\nStill to settle, in {SETTINGS} or on the Start page of forestock serve{place}:\n{error}")
