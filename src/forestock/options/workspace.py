"""The options of the jobs on a workspace."""

from typing import Annotated, Any, TypedDict

from forestock.options import File, Modelling, Sources
from forestock.options.orders import PlanOptions, ReplayOptions, Terms


class Settings(PlanOptions, ReplayOptions, total=False):
    """What forestock.toml may hold: these two, and the options of `plan` and `replay` other than their outputs."""

    sales: Annotated[Sources, "FILE", "CSV, Excel or Parquet: files, a folder or a glob"]
    overrides: Annotated[Any, "FILE", "planners' overrides, beside those entered in the app"]


class InitOptions(Modelling, Terms, total=False):
    """This draft; every option but --force becomes a setting"""

    force: Annotated[bool, "", "replace a forestock.toml that is there"]


class RunOptions(TypedDict, total=False):
    """This run"""

    out: Annotated[File, "FILE", "also write the forecast, with the overrides, as .csv, .parquet or .xlsx"]
    orders: Annotated[File, "FILE", "also write the proposed orders; .xlsx has a sheet for each supplier"]
    approved: Annotated[File, "FILE", "also write every line that has been approved, with its order's number and state"]
    keep: Annotated[int, "N", "then remove all but the last N runs, at least 2 (default: keep all)"]
    only: Annotated[str, "TASK", "make no new run: check the inputs, plan the orders again, or replay"]
    forget_decisions: Annotated[bool, "", "go on without a decisions.sqlite that is lost, and its orders"]


class AccountOptions(TypedDict, total=False):
    """This account; without a name, all are listed"""

    name: Annotated[str, "NAME", "to add or change; its password is asked for, unless only its role changes"]
    role: Annotated[str, "ROLE", "viewer, planner or approver"]
    remove: Annotated[bool, "", "remove it, and end its logins"]


class ServeOptions(TypedDict, total=False):
    """This server"""

    port: Annotated[int, "N", "to listen on (default: 8765; 0 takes a free one)"]
    host: Annotated[str, "ADDRESS", "to listen on (default: 127.0.0.1); any other needs accounts or a token"]
    token: Annotated[str, "SECRET", "of 16 characters or more, which every visitor must give (or set FORESTOCK_TOKEN)"]
    max_upload: Annotated[float, "MB", "the largest file that may be uploaded (default: 500)"]
