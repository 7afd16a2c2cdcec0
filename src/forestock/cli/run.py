from typing import Any

from forestock.cli.terminal import progress_bar, say, show_notes, show_table
from forestock.jobs import workspace
from forestock.messages import count
from forestock.views.text import headline
from forestock.workspace import SETTINGS


def run(folder: str, **options: Any) -> None:
    with progress_bar() as progress:
        result = workspace.run(folder, progress=progress, **options)
    show_notes(SETTINGS, result.notes)
    if result.run and options.get("only") in (None, "orders"):
        if len(scores := result.run.table("scores")):
            say("Earlier runs against what then sold (errors are wMAPE):")
            show_table(scores.tail(6))
        say(f"Run {result.number}. {headline(result.run.history, result.run.demand)}")
        if (orders := result.orders) is not None:
            say(f"{count(int((orders['order'] > 0).sum()), 'order')} to review in: forestock serve")
    if written := [str(options[name]) for name in ("out", "orders") if name in options]:
        say(f"Wrote {', '.join(written)}.")
