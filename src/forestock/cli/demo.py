import shlex
from contextlib import chdir

from forestock import cli
from forestock.cli.parser import build_parser
from forestock.cli.terminal import progress_bar, say
from forestock.demo.workspace import make_workspace
from forestock.extras import installed
from forestock.jobs.demo import JOBS, write_files


def run(folder: str) -> None:
    path = write_files(folder)
    say(f"Wrote a synthetic chain of fuel stations with shops to {path}. None of its data is real.")
    say(f"\n$ cd {shlex.quote(str(path))}")
    with chdir(path):
        for command, extras in JOBS.items():
            if missing := [extra for extra in extras if not installed(extra)]:
                say(
                    f"\nLeft out, since the extra {missing[0]} is not installed: forestock {command.partition(' -')[0]}"
                )
                continue
            say(f"\n$ forestock {command}")
            cli.run(vars(build_parser().parse_args(shlex.split(command))))
    with progress_bar() as progress:
        make_workspace(path, progress)
    say(f"\nNow open {path / 'report.html'} in a browser, or see five weeks of planning with:")
    say(f"forestock serve {shlex.quote(str(path))}")
