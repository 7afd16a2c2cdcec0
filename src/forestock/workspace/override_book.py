from datetime import date

from forestock.workspace import Workspace
from forestock.workspace.decisions import Decisions
from forestock.workspace.overrides import Override


def in_force(space: Workspace, since: date, event: int) -> list[Override]:
    return Decisions(space).overrides(since, event)
