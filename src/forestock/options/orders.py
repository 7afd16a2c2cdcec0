"""The options of the ordering jobs."""

from forestock.options import Fitting


class PlanOptions(Fitting, total=False):
    """These orders"""


class ReplayOptions(Fitting, total=False):
    """This replay"""
