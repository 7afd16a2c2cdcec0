"""A synthetic chain of fuel stations with shops, whose true effects are known."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from forestock.arrays import Floats
from forestock.demand.festivals import place_holidays
from forestock.tables.calendar import Calendar, day_of_year, weekday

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


@dataclass(frozen=True)
class Chain:
    tables: dict[str, pl.DataFrame]
    truth: dict[str, Floats]  # stations by products by days, history and horizon: each factor of the expected demand


def generate(stations: int = 9, days: int = 1100, ahead: int = 28, seed: int = 0, first: int = 0) -> Chain:
    """A large chain comes in parts, each numbering its stations on from `first`. They share all that is not theirs."""
    random, span, products = np.random.default_rng(seed), days + ahead, PRODUCTS.height
    calendar = Calendar("day", (np.datetime64(LAST_DAY) - days + 1).astype("M8[h]"))
    times, dates = calendar.starts(np.arange(span)), calendar.dates(np.arange(span))
    numbers = first + np.arange(stations)
    city, highway = numbers % len(CITIES), numbers % 4 == 0
    of = {name: PRODUCTS[name].to_numpy()[:, None] for name in PRODUCTS.columns}
    fuel, diesel = np.isin(of["category"], ["petrol", "diesel"]), of["category"] == "diesel"

    def wave(rows: int, keep: float, size: float) -> Floats:
        values = random.normal(0, size * (1 - keep**2) ** 0.5, (span, rows))
        for day in range(1, span):
            values[day] += keep * values[day - 1]
        return values.T

    summer = -np.cos(2 * np.pi * (day_of_year(times) - 15) / 365)
    temperature = np.array(list(CITIES.values()))[:, None] + 11 * summer + wave(len(CITIES), 0.75, 3.5)
    rain = wave(len(CITIES), 0.4, 1) > 0.9
    oil = 78 * np.exp(wave(1, 0.995, 0.15)[0])
    outbreaks = (random.random((len(CITIES), span // 30 + 1)) < 0.08).repeat(30, 1)[:, :span]
    cases = random.poisson(
        outbreaks * 120 * np.sin(np.pi * (np.arange(span) % 30) / 30) ** 2 * (np.arange(span) < days)
    )
    # Pump prices follow oil, and are reset every two weeks.
    list_price = (of["price"] * np.where(fuel, (oil[np.arange(span) // 14 * 14] / 78) ** 0.4, 1)).round(2)
    promoted = (random.random((products, span // 7 + 1)) < 0.1).repeat(7, 1)[:, :span] & (of["promotion"] > 0)
    cut = random.choice([0, 0.1, 0.2, 0.3], (products, span // 7 + 1)).repeat(7, 1)[:, :span] * np.where(fuel, 0.15, 1)
    price = (list_price * (1 - promoted * cut)).round(2)

    holidays = place_holidays(calendar, span, "CN")
    spring, offset = holidays.festival == holidays.names.index("Spring Festival"), holidays.offset
    travel = (
        np.where(spring & (offset >= -10) & (offset < 0), 0.04 * (offset + 11), 0) + 0.2 * holidays.days_off * ~spring
    )
    rest = spring & (offset >= 0) & (offset < 7)
    launch = np.nan_to_num(of["launch"].astype(float), nan=-1e6) + days
    age = np.arange(span) - launch
    random = np.random.default_rng([seed, first]) if first else random
    size = random.lognormal(0, 0.35, (stations, 1, 1)) * random.lognormal(0, 0.15, (stations, products, 1))
    drift = wave(stations * products, 0.99, 0.07).reshape(stations, products, span) + wave(stations, 0.9, 0.04)[:, None]
    weekend = np.where(diesel, -0.3, np.where(highway, 0.3, 0.1)[:, None, None])
    truth = {
        "level": size
        * of["units"]
        * np.exp(drift + 0.03 * np.arange(span) / 365)
        * (age >= 0)
        * (1 - 0.6 * np.exp(-age.clip(0) / 12)),
        "weekday": np.exp(weekend * (weekday(times) >= 5)),
        "holiday": np.exp(np.where(diesel, -0.5 * travel - 0.9 * rest, travel - 0.35 * rest)),
        "price": (price / of["price"]) ** of["elasticity"],
        "promotion": 1 + of["promotion"] * promoted,
        "temperature": np.exp(of["warmth"] * (temperature[city][:, None] - 14) / 10),
        "epidemic": np.exp(-cases[city][:, None] / 500),
        "rain": np.where(rain[city][:, None], 0.9, 1),
    }
    truth = {name: np.broadcast_to(factor, drift.shape) for name, factor in truth.items()}
    expected = np.prod(list(truth.values()), 0)[..., :days]
    noise = random.gamma(np.where(fuel, 150, 25), 1 / np.where(fuel, 150, 25), expected.shape)
    demand = np.where(fuel, (expected * noise).round(1), random.poisson(expected * noise))
    sold_out = (random.random((stations, products, days // 3 + 1)) < 0.008).repeat(3, 2)[..., :days]
    sold = np.where(sold_out, np.floor(demand * random.uniform(-0.5, 0.8, demand.shape).clip(0)), demand)

    names, items = pl.Series([f"Station {number + 1:02}" for number in numbers]), PRODUCTS["product"]
    s, p, d = np.nonzero(np.broadcast_to(age[:, :days] >= 0, sold.shape))
    sales = {
        "date": dates[d],
        "station": names[s],
        "product": items[p],
        "quantity": sold[s, p, d],
        "in_stock": ~sold_out[s, p, d],
    }
    p, d = np.nonzero(age >= 0)
    prices = {
        "date": dates[d],
        "product": items[p],
        "price": price[p, d],
        "list_price": list_price[p, d],
        "promotion": promoted[p, d].astype(int),
    }
    c, d = np.indices(rain.shape).reshape(2, -1)
    cities = pl.Series(list(CITIES))
    launched = pl.lit(LAST_DAY) + pl.duration(days=pl.col("launch") + 1)
    tables = {
        "sales": pl.DataFrame(sales).sort("date", maintain_order=True),
        "prices": pl.DataFrame(prices),
        "weather": pl.DataFrame(
            {
                "date": dates[d],
                "city": cities[c],
                "temperature": temperature[c, d].round(1),
                "rain": rain[c, d].astype(int),
            }
        ),
        "oil": pl.DataFrame(
            {"date": dates, "spot_price": oil.round(2), "futures_price": (oil + wave(1, 0.9, 1.5)[0]).round(2)}
        ).head(days),
        "epidemic": pl.DataFrame({"date": dates[d], "city": cities[c], "cases": cases[c, d]}).filter(
            pl.col("date") <= LAST_DAY
        ),
        "products": PRODUCTS.select("product", "category", launch_date=launched),
        "scenario": pl.DataFrame(
            {
                "product": ["Hot coffee", "Potato crisps"],
                "start": dates[days + 3],
                "end": dates[days + 9],
                "price": [9.0, 5.0],
            }
        ),
        "stations": pl.DataFrame(
            {"station": names, "city": cities[city], "type": np.where(highway, "highway", "town")}
        ),
    }
    return Chain(tables, truth)
