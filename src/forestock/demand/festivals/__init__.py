"""A country's holidays and the user's events: their dates, and their places on a calendar of periods."""

from forestock.demand.festivals.festival import Festival
from forestock.demand.festivals.placing import Holidays, place_holidays, working_days
from forestock.demand.festivals.public import public_holidays

__all__ = ["Festival", "Holidays", "place_holidays", "public_holidays", "working_days"]
