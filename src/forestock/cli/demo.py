import shlex
from contextlib import chdir

from forestock import cli
from forestock.cli.parser import build_parser
from forestock.cli.terminal import say
from forestock.jobs.demo import JOBS, write_files


def run(folder: str) -> None:
    path = write_files(folder)
    say(f"Wrote a synthetic chain of fuel stations with shops to {path}. None of its data is real.")
    say(f"\n$ cd {shlex.quote(str(path))}")
    with chdir(path):
        for command in JOBS:
            say(f"\n$ forestock {command}")
            cli.run(vars(build_parser().parse_args(shlex.split(command))))
    say(f"\nNow open {path / 'report.html'} in a browser.")
