"""The options of the jobs on a workspace."""

from typing import TypedDict


class InitOptions(TypedDict, total=False):
    """This draft"""


class RunOptions(TypedDict, total=False):
    """This run"""


class ServeOptions(TypedDict, total=False):
    """This server"""
