"""A synthetic chain of fuel stations with shops, whose true effects are known.

A seed gives the same chain only as long as the random numbers are drawn in the same order.
"""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl
from numpy.random import Generator

from forestock.arrays import Bools, Floats, Ints
from forestock.demand.festivals import place_holidays
from forestock.tables.calendar import ONE_DAY, Calendar, day_of_year, weekday

LAST_DAY = date(2026, 1, 31)  # so that the horizon holds the Spring Festival
CITIES = {"Northport": 4.0, "Lakeside": 15.0, "Southbay": 22.0}  # invented, with their mean temperatures

# Units a day at an average station, price, elasticity, lift from a promotion, lift from 10 degrees more, launch.
PRODUCTS = pl.DataFrame(
    [
        ("92 petrol", "petrol", 5200, 7.6, -0.8, 0.12, 0.02, None),
        ("95 petrol", "petrol", 2900, 8.1, -1.0, 0.15, 0.03, None),
        ("98 petrol", "petrol", 520, 9.2, -1.2, 0.2, 0.03, None),
        ("0 diesel", "diesel", 4100, 7.3, -1.2, 0.08, 0.15, None),
        ("-10 diesel", "diesel", 260, 7.7, -0.8, 0.0, -0.9, None),
        ("Still water 550 ml", "drinks", 62, 2.0, -1.5, 0.4, 0.35, None),
        ("Iced tea 500 ml", "drinks", 24, 3.5, -2.0, 0.5, 0.45, None),
        ("Energy drink 250 ml", "drinks", 31, 6.0, -1.8, 0.45, 0.1, None),
        ("Hot coffee", "drinks", 18, 12.0, -1.5, 0.3, -0.25, None),
        ("Sparkling water 330 ml", "drinks", 16, 4.0, -2.0, 0.5, 0.3, -330),
        ("Cold brew coffee", "drinks", 11, 14.0, -1.8, 0.4, 0.25, -45),
        ("Instant noodles", "snacks", 14, 5.5, -1.2, 0.35, -0.1, None),
        ("Potato crisps", "snacks", 9, 7.0, -2.2, 0.6, 0.0, None),
        ("Chocolate bar", "snacks", 6, 8.0, -2.0, 0.5, -0.15, None),
        ("Beef jerky", "snacks", 4, 19.0, -1.6, 0.4, 0.0, -200),
        ("Mixed nuts", "snacks", 5, 15.0, -1.6, 0.4, 0.0, 9),
        ("Screen wash 2 l", "car care", 3.5, 15.0, -1.0, 0.3, -0.2, None),
        ("Antifreeze 4 l", "car care", 0.5, 68.0, -0.8, 0.2, -0.8, None),
        ("Engine oil 1 l", "car care", 0.3, 89.0, -0.6, 0.2, 0.0, None),
    ],
    ["product", "category", "units", "price", "elasticity", "promotion", "warmth", "launch"],
    orient="row",
    strict=False,
)
FUEL_CATEGORIES = ["petrol", "diesel"]
IS_FUEL = PRODUCTS["category"].is_in(FUEL_CATEGORIES).to_numpy()[:, None]
IS_DIESEL = (PRODUCTS["category"] == "diesel").to_numpy()[:, None]
USUAL_OIL_PRICE = 78
LONG_AGO = -1e6  # days, for the launch of a product that has always been sold


@dataclass(frozen=True)
class Chain:
    tables: dict[str, pl.DataFrame]
    truth: dict[str, Floats]  # stations by products by days, history and horizon: each factor of the expected demand


@dataclass(frozen=True)
class World:
    """What all stations share. The last axis is the days of the history and the horizon."""

    calendar: Calendar
    days: int  # of history
    span: int  # with the horizon
    temperature: Floats  # cities by days
    rain: Bools  # cities by days
    cases: Ints  # of an epidemic, cities by days
    oil: Floats  # its spot price
    list_price: Floats  # products by days
    price: Floats  # products by days
    promoted: Bools  # products by days
    age: Floats  # days since the launch, products by days

    @property
    def dates(self) -> pl.Series:
        return self.calendar.dates(np.arange(self.span))


@dataclass(frozen=True)
class Stations:
    names: pl.Series
    city: Ints
    on_highway: Bools


def generate(stations: int = 9, days: int = 1100, ahead: int = 28, seed: int = 0, first: int = 0) -> Chain:
    """A large chain comes in parts, each numbering its stations on from `first`. They share all that is not theirs."""
    random = np.random.default_rng(seed)
    world = _draw_world(days, days + ahead, random)
    if first:
        random = np.random.default_rng([seed, first])
    numbers = first + np.arange(stations)
    sites = Stations(
        names=pl.Series([f"Station {number + 1:02}" for number in numbers]),
        city=numbers % len(CITIES),
        on_highway=numbers % 4 == 0,
    )
    truth = _draw_factors(world, sites, random)
    expected = np.prod(list(truth.values()), 0)[..., :days]
    tables = {
        "sales": _draw_sales(world, sites, expected, random),
        "prices": _prices_table(world),
        "weather": _by_city(world, temperature=world.temperature.round(1), rain=world.rain.astype(int)),
        "oil": _draw_oil_table(world, random),
        "epidemic": _by_city(world, cases=world.cases).filter(pl.col("date") <= LAST_DAY),
        "products": _products_table(),
        "scenario": _scenario_table(world),
        "stations": _stations_table(sites),
    }
    return Chain(tables, truth)


def _of_products(column: str) -> Floats:
    """A row for each product, to broadcast over days."""
    return PRODUCTS[column].to_numpy()[:, None]


def _wander(random: Generator, rows: int, span: int, memory: float, deviation: float) -> Floats:
    """Rows by days of noise around zero, in which each day keeps the share `memory` of the day before."""
    values = random.normal(0, deviation * (1 - memory**2) ** 0.5, (span, rows))
    for day in range(1, span):
        values[day] += memory * values[day - 1]
    return values.T


def _spells(random: Generator, shape: tuple[int, ...], length: int, chance: float) -> Bools:
    """Cuts the last axis into spells of so many days, each of which is true by this chance."""
    *rows, days = shape
    return (random.random((*rows, days // length + 1)) < chance).repeat(length, -1)[..., :days]


def _draw_world(days: int, span: int, random: Generator) -> World:
    calendar = Calendar("day", (np.datetime64(LAST_DAY) - (days - 1) * ONE_DAY).astype("M8[h]"))
    day = np.arange(span)
    cities = len(CITIES)
    products = len(PRODUCTS)

    summer = -np.cos(2 * np.pi * (day_of_year(calendar.starts(day)) - 15) / 365)  # -1 in the middle of January
    usual_temperature = np.array(list(CITIES.values()))[:, None] + 11 * summer
    temperature = usual_temperature + _wander(random, cities, span, memory=0.75, deviation=3.5)
    rain = _wander(random, cities, span, memory=0.4, deviation=1) > 0.9
    oil = USUAL_OIL_PRICE * np.exp(_wander(random, 1, span, memory=0.995, deviation=0.15)[0])
    outbreaks = _spells(random, (cities, span), length=30, chance=0.08)
    rise_and_fall = np.sin(np.pi * (day % 30) / 30) ** 2
    cases = random.poisson(outbreaks * 120 * rise_and_fall * (day < days))

    # Pump prices follow oil, and are reset every two weeks.
    oil_at_last_reset = oil[day // 14 * 14]
    list_price = (_of_products("price") * np.where(IS_FUEL, (oil_at_last_reset / USUAL_OIL_PRICE) ** 0.4, 1)).round(2)
    promoted = _spells(random, (products, span), length=7, chance=0.1) & (_of_products("promotion") > 0)
    weekly_discount = random.choice([0, 0.1, 0.2, 0.3], (products, span // 7 + 1))
    discount = weekly_discount.repeat(7, 1)[:, :span] * np.where(IS_FUEL, 0.15, 1)
    price = (list_price * (1 - promoted * discount)).round(2)

    launch_day = np.nan_to_num(_of_products("launch").astype(float), nan=LONG_AGO) + days
    return World(calendar, days, span, temperature, rain, cases, oil, list_price, price, promoted, age=day - launch_day)


def _draw_factors(world: World, sites: Stations, random: Generator) -> dict[str, Floats]:
    """Their product is the expected demand, stations by products by days."""
    level = _draw_level(world, len(sites.names), random)
    is_weekend = weekday(world.calendar.starts(np.arange(world.span))) >= 5
    weekend_lift = np.where(IS_DIESEL, -0.3, np.where(sites.on_highway, 0.3, 0.1)[:, None, None])
    factors = {
        "level": level,
        "weekday": np.exp(weekend_lift * is_weekend),
        "holiday": _holiday_factor(world),
        "price": (world.price / _of_products("price")) ** _of_products("elasticity"),
        "promotion": 1 + _of_products("promotion") * world.promoted,
        "temperature": np.exp(_of_products("warmth") * (world.temperature[sites.city][:, None] - 14) / 10),
        "epidemic": np.exp(-world.cases[sites.city][:, None] / 500),
        "rain": np.where(world.rain[sites.city][:, None], 0.9, 1),
    }
    return {name: np.broadcast_to(factor, level.shape) for name, factor in factors.items()}


def _draw_level(world: World, stations: int, random: Generator) -> Floats:
    """Each series has its own size, drifts alone and with its station, and grows by 3% a year."""
    products = len(PRODUCTS)
    size = random.lognormal(0, 0.35, (stations, 1, 1)) * random.lognormal(0, 0.15, (stations, products, 1))
    own_drift = _wander(random, stations * products, world.span, memory=0.99, deviation=0.07)
    station_drift = _wander(random, stations, world.span, memory=0.9, deviation=0.04)
    drift = own_drift.reshape(stations, products, world.span) + station_drift[:, None]
    growth = 0.03 * np.arange(world.span) / 365
    is_launched = world.age >= 0
    ramp_up = 1 - 0.6 * np.exp(-world.age.clip(0) / 12)
    return np.asarray(size * _of_products("units") * np.exp(drift + growth) * is_launched * ramp_up)


def _holiday_factor(world: World) -> Floats:
    """Cars travel before the Spring Festival and on other days off, when lorries do not. In its week, both rest."""
    holidays = place_holidays(world.calendar, world.span, "CN")
    is_spring = holidays.festival == holidays.names.index("Spring Festival")
    offset = holidays.offset
    going_home = np.where(is_spring & (offset >= -10) & (offset < 0), 0.04 * (offset + 11), 0)
    travel = going_home + 0.2 * holidays.days_off * ~is_spring
    rest = is_spring & (offset >= 0) & (offset < 7)
    return np.asarray(np.exp(np.where(IS_DIESEL, -0.5 * travel - 0.9 * rest, travel - 0.35 * rest)))


def _draw_sales(world: World, sites: Stations, expected: Floats, random: Generator) -> pl.DataFrame:
    """Fuel sells in litres and the rest in whole units. Now and then a product is sold out for three days."""
    steadiness = np.where(IS_FUEL, 150, 25)
    noisy = expected * random.gamma(steadiness, 1 / steadiness, expected.shape)
    demand = np.where(IS_FUEL, noisy.round(1), random.poisson(noisy))
    sold_out = _spells(random, demand.shape, length=3, chance=0.008)
    share_served = random.uniform(-0.5, 0.8, demand.shape).clip(0)
    sold = np.where(sold_out, np.floor(demand * share_served), demand)

    is_launched: Bools = np.broadcast_to(world.age[:, : world.days] >= 0, sold.shape)
    station, product, day = np.nonzero(is_launched)
    columns = {
        "date": world.dates[day],
        "station": sites.names[station],
        "product": PRODUCTS["product"][product],
        "quantity": sold[station, product, day],
        "in_stock": ~sold_out[station, product, day],
    }
    return pl.DataFrame(columns).sort("date", maintain_order=True)


def _prices_table(world: World) -> pl.DataFrame:
    product, day = np.nonzero(world.age >= 0)
    columns = {
        "date": world.dates[day],
        "product": PRODUCTS["product"][product],
        "price": world.price[product, day],
        "list_price": world.list_price[product, day],
        "promotion": world.promoted[product, day].astype(int),
    }
    return pl.DataFrame(columns)


def _by_city(world: World, **matrices: Floats | Ints) -> pl.DataFrame:
    """A row for each city and day, with a column for each matrix."""
    city, day = np.indices((len(CITIES), world.span)).reshape(2, -1)
    columns = {name: matrix[city, day] for name, matrix in matrices.items()}
    return pl.DataFrame({"date": world.dates[day], "city": pl.Series(list(CITIES))[city], **columns})


def _draw_oil_table(world: World, random: Generator) -> pl.DataFrame:
    futures = world.oil + _wander(random, 1, world.span, memory=0.9, deviation=1.5)[0]
    columns = {"date": world.dates, "spot_price": world.oil.round(2), "futures_price": futures.round(2)}
    return pl.DataFrame(columns).head(world.days)


def _products_table() -> pl.DataFrame:
    launch_date = pl.lit(LAST_DAY) + pl.duration(days=pl.col("launch") + 1)
    return PRODUCTS.select("product", "category", launch_date=launch_date)


def _scenario_table(world: World) -> pl.DataFrame:
    """A week of lower prices within the horizon, for a what-if."""
    columns = {
        "product": ["Hot coffee", "Potato crisps"],
        "start": world.dates[world.days + 3],
        "end": world.dates[world.days + 9],
        "price": [9.0, 5.0],
    }
    return pl.DataFrame(columns)


def _stations_table(sites: Stations) -> pl.DataFrame:
    columns = {
        "station": sites.names,
        "city": pl.Series(list(CITIES))[sites.city],
        "type": np.where(sites.on_highway, "highway", "town"),
    }
    return pl.DataFrame(columns)
