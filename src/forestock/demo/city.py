"""A synthetic city whose knowledge graph is as large as the article's. It is written a week at a time.

The article gives the totals and the count of products. How the rest divides among the kinds is our assumption.
"""

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints
from forestock.demo.chain import LAST_DAY, PRODUCTS
from forestock.options import File
from forestock.stored import folders

KIND = folders.Kind("synthetic city", format=1, made_by="`write_city`")
ENTITIES, RELATIONS = 9_867_950, 28_033_850
# These grow in step with the city, and the next with its square root. Transactions make up the rest.
MANY = {"Product": 440_000, "Person": 600_000, "EUser": 500_000, "CardUser": 250_000, "Card": 300_000}
FEW = {"Station": 300, "District": 12, "Subcategory": 2000, "Category": 200, "Department": 20}
WEEKS = 13
HELD_OUT = 0.002  # of the links of some relations

FUELS = PRODUCTS.filter(pl.col("category").is_in(["petrol", "diesel"]))
# How common each vehicle is, how often it calls, its litres, and its chances of each fuel.
VEHICLES = {
    "small car": (0.45, 1, 32, [0.85, 0.15, 0, 0, 0]),
    "large car": (0.3, 1, 50, [0.1, 0.65, 0.25, 0, 0]),
    "taxi": (0.05, 5, 30, [0.97, 0.03, 0, 0, 0]),
    "van": (0.12, 2, 55, [0.4, 0, 0, 0.55, 0.05]),
    "lorry": (0.08, 3, 180, [0, 0, 0, 0.88, 0.12]),
}
AGES = ("under 30", "30 to 44", "45 to 59", "60 and over")
SITES = ("town", "suburb", "highway")


@dataclass(frozen=True)
class Draw:
    """Picks a member of a group, by the members' weights. Each group is a run of members."""

    bounds: Floats  # the group's number, plus the share of its weight up to and with the member

    @staticmethod
    def of(group: Ints, weight: Floats) -> "Draw":
        return Draw(np.cumsum(weight / np.bincount(group, weight)[group]))

    @staticmethod
    def of_rows(chances: Floats) -> "Draw":
        return Draw.of(np.arange(len(chances)).repeat(chances.shape[1]), chances.ravel())

    def __call__(self, groups: Ints, random: np.random.Generator) -> Ints:
        return np.searchsorted(self.bounds, groups + random.uniform(1e-9, 1 - 1e-9, len(groups)))


def _ids(prefix: str, numbers: Ints) -> pl.Series:
    return prefix + pl.Series(numbers + 1).cast(pl.String).str.zfill(len(str(ENTITIES)) if len(prefix) == 1 else 3)


def _spread(members: int, groups: int) -> Ints:
    return np.arange(members) * groups // members


class City:
    """Who lives where, and what they like. A taste goes with a vehicle and an age, and a shop's range with its site."""

    def __init__(self, share: float, random: np.random.Generator) -> None:
        self.random = random
        self.sizes = sizes = {kind: round(size * share) for kind, size in MANY.items()}
        sizes |= {kind: max(round(size * share**0.5), 2) for kind, size in FEW.items()}
        people, cards, stations = sizes["Person"], sizes["Card"], sizes["Station"]

        # The fuels come first, and have the first subcategory, category and department to themselves.
        goods = sizes["Product"] - len(FUELS)
        self.subcategory = np.r_[np.zeros(len(FUELS), int), 1 + _spread(goods, sizes["Subcategory"] - 1)]
        self.category = np.r_[0, 1 + _spread(sizes["Subcategory"] - 1, sizes["Category"] - 1)][self.subcategory]
        self.department = np.r_[0, 1 + _spread(sizes["Category"] - 1, sizes["Department"] - 1)][self.category]
        prices = random.lognormal(2.5, 0.8, sizes["Category"])[self.category]
        prices *= random.lognormal(0, 0.3, sizes["Product"])
        self.price = np.r_[FUELS["price"], prices[len(FUELS) :]].round(2)
        self.in_category = Draw.of(self.category, random.lognormal(0, 1.3, sizes["Product"]))
        self.tastes = Draw.of_rows(
            random.dirichlet(np.full(sizes["Category"] - 1, 0.1), len(VEHICLES) * len(AGES) + len(SITES))
        )

        self.district, self.site = _spread(stations, sizes["District"]), random.integers(0, len(SITES), stations)
        self.in_district = Draw.of(self.district, random.lognormal(0, 0.5, stations))
        self.home = self.in_district(random.integers(0, sizes["District"], people), random)
        common, calls, self.litres, grades = map(np.array, zip(*VEHICLES.values(), strict=True))
        self.vehicle, self.age = random.choice(len(VEHICLES), people, p=common), random.integers(0, len(AGES), people)
        self.grades = Draw.of_rows(grades)
        self.taste = self.vehicle * len(AGES) + self.age
        odd = random.random(people) < 0.25  # these are unlike others of their kind
        self.taste[odd] = random.permutation(self.taste[odd])

        # E-users are the first people and card users the last, so that some people are both.
        self.holder = np.arange(cards) % sizes["CardUser"]
        self.owner = np.r_[np.arange(sizes["EUser"]), people - sizes["CardUser"] + self.holder]  # of users, then cards
        keen = calls[self.vehicle[self.owner]] * random.lognormal(0, 0.7, len(self.owner))
        self.callers = Draw.of(np.zeros(len(keen), int), keen)

    def products(self) -> pl.DataFrame:
        brand = self.category * 8 + self.random.integers(0, 12, len(self.price))  # shared with the next category
        return pl.DataFrame(
            {
                "product": self.product_ids(np.arange(len(self.price))),
                "brand": _ids("Brand-", brand),
                "price": self.price,
                "subcategory": _ids("Subcategory-", self.subcategory),
                "category": _ids("Category-", self.category),
                "department": _ids("Department-", self.department),
            }
        )

    def product_ids(self, numbers: Ints) -> pl.Series:
        fuel = np.flatnonzero(numbers < len(FUELS))
        return _ids("G", numbers).scatter(fuel, FUELS["product"].gather(numbers[fuel]))

    def stations(self) -> pl.DataFrame:
        return pl.DataFrame(
            {
                "station": _ids("Station-", np.arange(len(self.site))),
                "district": _ids("District-", self.district),
                "type": pl.Series(SITES).gather(self.site),
            }
        )

    def _described(self, people: Ints) -> dict[str, pl.Series]:
        return {
            "person": _ids("P", people),
            "vehicle": pl.Series(list(VEHICLES)).gather(self.vehicle[people]),
            "age": pl.Series(AGES).gather(self.age[people]),
            "district": _ids("District-", self.district[self.home[people]]),
        }

    def users(self) -> pl.DataFrame:
        people = np.arange(self.sizes["EUser"])
        return pl.DataFrame({"user": _ids("U", people), **self._described(people)})

    def cards(self) -> pl.DataFrame:
        people = self.owner[self.sizes["EUser"] :]
        return pl.DataFrame(
            {
                "card": _ids("C", np.arange(len(people))),
                "card_user": _ids("H", self.holder),
                "user": _ids("U", people).set(pl.Series(people >= self.sizes["EUser"]), None),
                "station": _ids("Station-", self._near_home(people)),
                **self._described(people),
            }
        )

    def _near_home(self, people: Ints) -> Ints:
        """Mostly the home station, often another of its district, and now and then any."""
        home, chance = self.home[people], self.random.random(len(people))
        district = np.where(chance < 0.9, self.district[home], self.random.choice(self.district, len(people)))
        return np.where(chance < 0.6, home, self.in_district(district, self.random))

    def _from_the_shop(self, people: Ints, stations: Ints) -> Ints:
        by_site = len(VEHICLES) * len(AGES) + self.site[stations]
        taste = np.where(self.random.random(len(people)) < 0.75, self.taste[people], by_site)
        return self.in_category(1 + self.tastes(taste, self.random) % (self.sizes["Category"] - 1), self.random)

    def week(self, number: int, first: int, visits: int, extra: int) -> pl.DataFrame:
        """The lines of some transactions: fuel or one thing from the shop, then `extra` more things among them all."""
        random, users = self.random, self.sizes["EUser"]
        caller = self.callers(np.zeros(visits, int), random)
        people = self.owner[caller]
        stations = self._near_home(people)
        seconds = np.sort(random.integers(0, 7, visits) * 86_400 + random.integers(6 * 3600, 23 * 3600, visits))
        visit = np.sort(np.r_[np.arange(visits), random.integers(0, visits, extra)])
        fuel = (np.diff(visit, prepend=-1) > 0) & (random.random(len(visit)) < 0.85)
        vehicle, product = self.vehicle[people[visit[fuel]]], np.empty(len(visit), int)
        product[fuel] = self.grades(vehicle, random) % len(FUELS)
        product[~fuel] = self._from_the_shop(people[visit[~fuel]], stations[visit[~fuel]])
        quantity = np.ones(len(visit))
        quantity[fuel] = (self.litres[vehicle] * random.uniform(0.5, 1.3, len(vehicle))).round(1)
        start = np.datetime64(LAST_DAY - timedelta(7 * (WEEKS - number) - 1), "us")
        heads = {
            "transaction": _ids("T", first + np.arange(visits)),
            "time": start + seconds.astype("m8[s]"),
            "station": _ids("Station-", stations),
            "user": _ids("U", caller).set(pl.Series(caller >= users), None),
            "card": _ids("C", caller - users).set(pl.Series(caller < users), None),
        }
        lines = {"product": self.product_ids(product), "quantity": quantity, "amount": quantity * self.price[product]}
        return pl.DataFrame(heads)[visit].hstack(pl.DataFrame(lines).with_columns(pl.col("amount").round(2)))


def _hold_out(
    table: pl.DataFrame, relation: str, source: str, target: str, random: np.random.Generator
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The table without a few links, and those links beside as many false ones.

    A false link has the target of another true one, so that knowing what is popular is of no help.
    """
    ends = table.select(source=source, target=target)
    if relation == "traded_product":  # the last line of a transaction that has others
        ends = ends.filter(ends["source"].is_last_distinct() & ends["source"].is_duplicated())
    ends = ends.drop_nulls().unique(maintain_order=True)
    true = ends.filter(random.random(len(ends)) < max(HELD_OUT, min(30 / len(ends), 0.1)))
    false = true.with_columns(true["target"].gather(random.permutation(len(true))))
    false = false.join(table.select(source=source, target=target), ["source", "target"], "anti", maintain_order="left")
    links = pl.concat([true.with_columns(label=1), false.with_columns(label=0)])
    hidden = pl.struct(source=source, target=target).is_in(true.to_struct().implode())
    table = table.with_columns(pl.when(~hidden).then(target))
    return table.drop_nulls(target) if relation == "traded_product" else table, links.select(
        pl.lit(relation).alias("relation"), pl.all()
    )


def write_city(folder: File, share: float = 1.0, seed: int = 0) -> dict[str, Path]:
    """Write the tables for `graph build`, and `held_out`: links that they lack. `share` is of the article's size."""
    random = np.random.default_rng(seed)
    city = City(share, random)
    sizes = city.sizes
    with folders.writing(KIND, folder, {"synthetic": True, "share": share, "seed": seed}) as draft:
        paths = files_of(draft)
        cards, issued = _hold_out(city.cards(), "card_issued_at", "card", "station", random)
        tables = {"products": city.products(), "stations": city.stations(), "users": city.users(), "cards": cards}
        for name, table in tables.items():
            table.write_parquet(paths[name])

        visits = round(ENTITIES * share) - sum(sizes.values()) + sizes["District"]
        others = sum(sizes[kind] for kind in ("Product", "Subcategory", "Category", "EUser", "CardUser", "Card"))
        others += len(cards) * 2 - cards["user"].null_count() - cards["station"].null_count()
        # A transaction has a customer, a station and a product; further products make up the count of relations.
        extra = RELATIONS * share - others - visits * (3 - 2 * HELD_OUT)
        starts, held = np.linspace(0, visits, WEEKS + 1).astype(int), [issued]
        paths["transactions"].mkdir()
        for week in range(WEEKS):
            lines = city.week(week, starts[week], starts[week + 1] - starts[week], round(extra / WEEKS))
            for relation, target in (
                ("traded_product", "product"),
                ("took_place_at", "station"),
                ("initiated_by", "user"),
            ):
                lines, links = _hold_out(lines, relation, "transaction", target, random)
                held.append(links)
            lines.write_parquet(paths["transactions"] / f"week-{week + 1:02}.parquet")
        pl.concat(held).write_parquet(paths["held_out"])
    return files_of(folder)


def files_of(folder: File) -> dict[str, Path]:
    names = ("products", "stations", "users", "cards", "held_out")
    paths = {name: Path(folder) / f"forestock-{name}.parquet" for name in names}
    return paths | {"transactions": Path(folder) / "forestock-transactions"}
