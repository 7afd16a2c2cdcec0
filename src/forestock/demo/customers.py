"""The synthetic chain's depots, and the members, cards and till transactions of its last weeks."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl
from numpy.random import Generator

from forestock.arrays import Bools, Ints
from forestock.demo.chain import CITIES, FUEL_CATEGORIES, LAST_DAY

MEMBERS = 400
VISITS = 6000
DAYS = 60
DIESEL = 3  # its place among the fuels: after three grades of petrol, and before the winter grade
TONNES_IN_A_LITRE = 0.00078


@dataclass(frozen=True)
class Members:
    """Each array has a value for each member."""

    drives_lorry: Bools
    home: Ints  # their usual station
    grade: Ints  # their usual fuel
    has_card: Bools


def with_customers(tables: dict[str, pl.DataFrame], seed: int = 0) -> dict[str, pl.DataFrame]:
    """Adds users, cards, transactions and depots to the chain's tables.

    Each member has a usual grade and stations in one city; lorry drivers buy other things than the rest.
    """
    random = np.random.default_rng(seed)
    stations = tables["stations"]["station"]
    launch = pl.col("launch_date")
    on_sale_throughout = tables["products"].filter(launch.is_null() | (launch < LAST_DAY - timedelta(DAYS)))
    is_fuel = pl.col("category").is_in(FUEL_CATEGORIES)
    fuels = on_sale_throughout.filter(is_fuel)
    goods = on_sale_throughout.filter(~is_fuel)

    members = _draw_members(len(stations), random)
    everyone = np.arange(MEMBERS)
    tiers = random.choice(["basic", "gold"], MEMBERS)
    visitor = random.integers(0, MEMBERS, VISITS)
    visits = _draw_visits(members, visitor, stations, random)
    lines = _draw_lines(visits, members, visitor, fuels["product"], goods["product"], random)
    return tables | {
        "users": pl.DataFrame({"user": _ids("U", everyone), "person": _ids("P", everyone), "tier": tiers}),
        "cards": _cards_table(members, stations),
        "transactions": lines,
        "depots": _depots_table(tables, fuels),
    }


def draw_times(visits: int, days: int, random: Generator) -> np.ndarray:
    """Sorted times from 6:00 to 23:00 on any of so many days, as seconds since the first of them began."""
    day = random.integers(0, days, visits)
    second_of_day = random.integers(6 * 3600, 23 * 3600, visits)
    return np.sort(day * 86_400 + second_of_day).astype("m8[s]")


def _ids(prefix: str, numbers: Ints) -> pl.Series:
    return prefix + pl.Series(numbers + 1).cast(pl.String).str.zfill(4)


def _draw_members(stations: int, random: Generator) -> Members:
    drives_lorry = random.random(MEMBERS) < 0.3
    home = random.integers(0, stations, MEMBERS)
    grade = np.where(drives_lorry, DIESEL, random.choice(3, MEMBERS, p=[0.55, 0.33, 0.12]))
    has_card = drives_lorry | (random.random(MEMBERS) < 0.3)
    return Members(drives_lorry, home, grade, has_card)


def _cards_table(members: Members, stations: pl.Series) -> pl.DataFrame:
    holders = np.flatnonzero(members.has_card)
    columns = {
        "card": _ids("C", holders),
        "card_user": _ids("H", holders),
        "person": _ids("P", holders),
        "user": _ids("U", holders),
        "station": stations[members.home[holders]],
    }
    return pl.DataFrame(columns)


def _draw_visits(members: Members, visitor: Ints, stations: pl.Series, random: Generator) -> pl.DataFrame:
    """A row for each transaction. It names either the user or their card."""
    is_away = random.random(VISITS) < 0.3
    station = (members.home[visitor] + len(CITIES) * is_away) % len(stations)  # the next station of the same city
    times = np.datetime64(LAST_DAY - timedelta(DAYS - 1), "us") + draw_times(VISITS, DAYS, random)
    by_card = members.has_card[visitor] & (random.random(VISITS) < 0.7)
    columns = {
        "transaction": _ids("T", np.arange(VISITS)),
        "time": times,
        "station": stations[station],
        "user": _ids("U", visitor).set(pl.Series(by_card), None),
        "card": _ids("C", visitor).set(pl.Series(~by_card), None),
    }
    return pl.DataFrame(columns)


def _draw_lines(
    visits: pl.DataFrame, members: Members, visitor: Ints, fuels: pl.Series, goods: pl.Series, random: Generator
) -> pl.DataFrame:
    """Every visit has a line of fuel, and half of them one from the shop."""
    by_lorry = members.drives_lorry[visitor]
    takes_winter_grade = by_lorry & (random.random(VISITS) < 0.3)
    fuel = fuels[members.grade[visitor] + takes_winter_grade]
    tastes = random.dirichlet(np.full(len(goods), 0.5), 2)  # the chance of each good, for cars and for lorries
    cumulative_chances = tastes.cumsum(1)[by_lorry.astype(int)]
    good = goods[(random.random((VISITS, 1)) > cumulative_chances).sum(1).clip(0, len(goods) - 1)]
    litres = np.where(by_lorry, 150, 38) * random.uniform(0.5, 1.3, VISITS)

    fuel_lines = visits.with_columns(product=fuel, quantity=litres.round(1))
    shop_lines = visits.with_columns(product=good, quantity=1.0).filter(random.random(VISITS) < 0.5)
    return pl.concat([fuel_lines, shop_lines]).sort("transaction", maintain_order=True)


def _depots_table(tables: dict[str, pl.DataFrame], fuels: pl.DataFrame) -> pl.DataFrame:
    """Each city's depot ships what its stations sell, in tonnes."""
    sold = tables["sales"].join(fuels, "product").join(tables["stations"], "station")
    shipped = sold.group_by("city", "product", "date").agg((pl.sum("quantity") * TONNES_IN_A_LITRE).round(2))
    depot = (pl.col("city") + " depot").alias("depot")
    return shipped.sort("date", "city", "product").select("date", depot, "city", "product", "quantity")
