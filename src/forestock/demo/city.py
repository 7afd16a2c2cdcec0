"""A synthetic city whose knowledge graph is as large as the article's. It is written a week at a time.

The article gives the totals and the count of products. How the rest divides among the kinds is our assumption.
"""

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.random import Generator

from forestock.arrays import Bools, Floats, Ints
from forestock.demo.chain import FUEL_CATEGORIES, LAST_DAY, PRODUCTS
from forestock.demo.customers import draw_times
from forestock.options import File
from forestock.stored import folders

KIND = folders.Kind("synthetic city", format=1, made_by="`write_city`")
ENTITIES = 9_867_950
RELATIONS = 28_033_850
# These grow in step with the city, and the next with its square root. Transactions make up the rest.
MANY = {"Product": 440_000, "Person": 600_000, "EUser": 500_000, "CardUser": 250_000, "Card": 300_000}
FEW = {"Station": 300, "District": 12, "Subcategory": 2000, "Category": 200, "Department": 20}
WEEKS = 13
HELD_OUT = 0.002  # of the links of some relations
# The relations of a transaction from which links are held out, each with the column of its target.
HELD_OUT_RELATIONS = {"traded_product": "product", "took_place_at": "station", "initiated_by": "user"}

FUELS = PRODUCTS.filter(pl.col("category").is_in(FUEL_CATEGORIES))


class Vehicle(NamedTuple):
    share: float  # of all vehicles
    calls: float  # how often it calls, against a car
    litres: float
    grades: list[float]  # its chances of each fuel


VEHICLES = {
    "small car": Vehicle(0.45, 1, 32, [0.85, 0.15, 0, 0, 0]),
    "large car": Vehicle(0.3, 1, 50, [0.1, 0.65, 0.25, 0, 0]),
    "taxi": Vehicle(0.05, 5, 30, [0.97, 0.03, 0, 0, 0]),
    "van": Vehicle(0.12, 2, 55, [0.4, 0, 0, 0.55, 0.05]),
    "lorry": Vehicle(0.08, 3, 180, [0, 0, 0, 0.88, 0.12]),
}
AGES = ("under 30", "30 to 44", "45 to 59", "60 and over")
SITES = ("town", "suburb", "highway")
PERSONAL_TASTES = len(VEHICLES) * len(AGES)  # those of the sites are numbered after them


@dataclass(frozen=True)
class Draw:
    """Picks a member of a group, by the members' weights. Each group is a run of members."""

    bounds: Floats  # the group's number, plus the share of its weight up to and with the member

    @staticmethod
    def of(group: Ints, weight: Floats) -> Draw:
        return Draw(np.cumsum(weight / np.bincount(group, weight)[group]))

    @staticmethod
    def of_rows(chances: Floats) -> Draw:
        """Each row is a group. The column that was picked is the member modulo the number of columns."""
        return Draw.of(np.arange(len(chances)).repeat(chances.shape[1]), chances.ravel())

    def __call__(self, groups: Ints, random: Generator) -> Ints:
        return np.searchsorted(self.bounds, groups + random.uniform(1e-9, 1 - 1e-9, len(groups)))


def _ids(prefix: str, numbers: Ints) -> pl.Series:
    """Numerous kinds have one letter and many digits, as in U0000001; the others a word, as in Station-001."""
    digits = len(str(ENTITIES)) if len(prefix) == 1 else 3
    return prefix + pl.Series(numbers + 1).cast(pl.String).str.zfill(digits)


def _deal_evenly(members: int, groups: int) -> Ints:
    """The group of each member, in runs of equal length."""
    return np.arange(members) * groups // members


class City:
    """Who lives where, and what they like. A taste goes with a vehicle and an age, and a shop's range with its site.

    A seed gives the same city only as long as its methods are called in the same order.
    """

    def __init__(self, share: float, random: Generator) -> None:
        self.random = random
        self.sizes = {kind: round(size * share) for kind, size in MANY.items()}
        self.sizes |= {kind: max(round(size * share**0.5), 2) for kind, size in FEW.items()}
        self._draw_products()
        self._draw_stations()
        self._draw_people()
        self._draw_accounts()

    def _draw_products(self) -> None:
        sizes = self.sizes
        # The fuels come first, and have the first subcategory, category and department to themselves.
        subcategory_of_goods = 1 + _deal_evenly(sizes["Product"] - len(FUELS), sizes["Subcategory"] - 1)
        category_of_subcategory = np.r_[0, 1 + _deal_evenly(sizes["Subcategory"] - 1, sizes["Category"] - 1)]
        department_of_category = np.r_[0, 1 + _deal_evenly(sizes["Category"] - 1, sizes["Department"] - 1)]
        self.subcategory = np.r_[np.zeros(len(FUELS), int), subcategory_of_goods]
        self.category = category_of_subcategory[self.subcategory]
        self.department = department_of_category[self.category]

        prices = self.random.lognormal(2.5, 0.8, sizes["Category"])[self.category]
        prices *= self.random.lognormal(0, 0.3, sizes["Product"])
        self.price = np.r_[FUELS["price"], prices[len(FUELS) :]].round(2)
        self.product_in_category = Draw.of(self.category, self.random.lognormal(0, 1.3, sizes["Product"]))
        tastes = self.random.dirichlet(np.full(sizes["Category"] - 1, 0.1), PERSONAL_TASTES + len(SITES))
        self.category_for_taste = Draw.of_rows(tastes)

    def _draw_stations(self) -> None:
        stations = self.sizes["Station"]
        self.district = _deal_evenly(stations, self.sizes["District"])
        self.site = self.random.integers(0, len(SITES), stations)
        self.station_in_district = Draw.of(self.district, self.random.lognormal(0, 0.5, stations))

    def _draw_people(self) -> None:
        random = self.random
        people = self.sizes["Person"]
        self.home = self.station_in_district(random.integers(0, self.sizes["District"], people), random)
        self.vehicle = random.choice(len(VEHICLES), people, p=[vehicle.share for vehicle in VEHICLES.values()])
        self.age = random.integers(0, len(AGES), people)
        self.taste = self.vehicle * len(AGES) + self.age
        is_odd = random.random(people) < 0.25  # these are unlike others of their kind
        self.taste[is_odd] = random.permutation(self.taste[is_odd])

    def _draw_accounts(self) -> None:
        """The accounts are the e-users, then the cards."""
        sizes = self.sizes
        self.holder = np.arange(sizes["Card"]) % sizes["CardUser"]
        # E-users are the first people and card users the last, so that some people are both.
        first_card_user = sizes["Person"] - sizes["CardUser"]
        self.owner = np.r_[np.arange(sizes["EUser"]), first_card_user + self.holder]
        calls = np.array([vehicle.calls for vehicle in VEHICLES.values()])
        keenness = calls[self.vehicle[self.owner]] * self.random.lognormal(0, 0.7, len(self.owner))
        self.any_account = Draw.of(np.zeros(len(keenness), int), keenness)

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

    def _describe_people(self, people: Ints) -> dict[str, pl.Series]:
        return {
            "person": _ids("P", people),
            "vehicle": pl.Series(list(VEHICLES)).gather(self.vehicle[people]),
            "age": pl.Series(AGES).gather(self.age[people]),
            "district": _ids("District-", self.district[self.home[people]]),
        }

    def users(self) -> pl.DataFrame:
        people = np.arange(self.sizes["EUser"])
        return pl.DataFrame({"user": _ids("U", people), **self._describe_people(people)})

    def cards(self) -> pl.DataFrame:
        people = self.owner[self.sizes["EUser"] :]
        return pl.DataFrame(
            {
                "card": _ids("C", np.arange(len(people))),
                "card_user": _ids("H", self.holder),
                "user": _ids("U", people).set(pl.Series(people >= self.sizes["EUser"]), None),
                "station": _ids("Station-", self._near_home(people)),
                **self._describe_people(people),
            }
        )

    def _near_home(self, people: Ints) -> Ints:
        """Mostly the home station, often another of its district, and now and then any."""
        home = self.home[people]
        chance = self.random.random(len(people))
        any_district = self.random.choice(self.district, len(people))
        district: Ints = np.asarray(np.where(chance < 0.9, self.district[home], any_district))
        elsewhere = self.station_in_district(district, self.random)
        return np.asarray(np.where(chance < 0.6, home, elsewhere))

    def _choose_goods(self, people: Ints, stations: Ints) -> Ints:
        """Mostly to the person's taste, and otherwise from the shop's range."""
        of_site = PERSONAL_TASTES + self.site[stations]
        taste = np.where(self.random.random(len(people)) < 0.75, self.taste[people], of_site)
        category = 1 + self.category_for_taste(taste, self.random) % (self.sizes["Category"] - 1)
        return self.product_in_category(category, self.random)

    def _draw_lines(self, people: Ints, stations: Ints, is_first: Bools) -> pl.DataFrame:
        """The product, quantity and amount of each line. Most first lines of a transaction are fuel."""
        random = self.random
        is_fuel = is_first & (random.random(len(people)) < 0.85)
        vehicle = self.vehicle[people[is_fuel]]
        grade_for_vehicle = Draw.of_rows(np.array([kind.grades for kind in VEHICLES.values()]))
        product = np.empty(len(people), int)
        product[is_fuel] = grade_for_vehicle(vehicle, random) % len(FUELS)
        product[~is_fuel] = self._choose_goods(people[~is_fuel], stations[~is_fuel])

        usual_litres = np.array([kind.litres for kind in VEHICLES.values()])[vehicle]
        quantity = np.ones(len(people))
        quantity[is_fuel] = (usual_litres * random.uniform(0.5, 1.3, len(vehicle))).round(1)
        lines = {"product": self.product_ids(product), "quantity": quantity, "amount": quantity * self.price[product]}
        return pl.DataFrame(lines).with_columns(pl.col("amount").round(2))

    def week(self, number: int, first: int, visits: int, extra: int) -> pl.DataFrame:
        """The lines of the transactions from `first` on: one each, then `extra` more things among them all."""
        random = self.random
        users = self.sizes["EUser"]
        account = self.any_account(np.zeros(visits, int), random)
        people = self.owner[account]
        stations = self._near_home(people)
        week_begins = np.datetime64(LAST_DAY - timedelta(7 * (WEEKS - number) - 1), "us")
        transactions = {
            "transaction": _ids("T", first + np.arange(visits)),
            "time": week_begins + draw_times(visits, 7, random),
            "station": _ids("Station-", stations),
            "user": _ids("U", account).set(pl.Series(account >= users), None),
            "card": _ids("C", account - users).set(pl.Series(account < users), None),
        }
        visit = np.sort(np.r_[np.arange(visits), random.integers(0, visits, extra)])  # of each line
        lines = self._draw_lines(people[visit], stations[visit], is_first=np.diff(visit, prepend=-1) > 0)
        return pl.DataFrame(transactions)[visit].hstack(lines)


def _hold_out(
    table: pl.DataFrame, relation: str, source: str, target: str, random: Generator
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The table without a few links from one column to another, and those links beside as many false ones.

    A false link has the target of another true one, so that knowing what is popular is of no help.
    """
    all_links = table.select(source=source, target=target)
    candidates = all_links
    if relation == "traded_product":  # the last line of a transaction that has others
        candidates = all_links.filter(all_links["source"].is_last_distinct() & all_links["source"].is_duplicated())
    candidates = candidates.drop_nulls().unique(maintain_order=True)
    share = max(HELD_OUT, min(30 / len(candidates), 0.1))  # a small city still holds out about 30
    true = candidates.filter(random.random(len(candidates)) < share)
    shuffled = true.with_columns(true["target"].gather(random.permutation(len(true))))
    false = shuffled.join(all_links, ["source", "target"], "anti", maintain_order="left")
    held_out = pl.concat([true.with_columns(label=1), false.with_columns(label=0)])

    is_hidden = pl.struct(source=source, target=target).is_in(true.to_struct().implode())
    table = table.with_columns(pl.when(~is_hidden).then(target))
    if relation == "traded_product":  # a line without its product is no line
        table = table.drop_nulls(target)
    return table, held_out.select(pl.lit(relation).alias("relation"), pl.all())


def _count_transactions(city: City, cards: pl.DataFrame, share: float) -> tuple[int, float]:
    """The transactions that make up the count of entities, and the further lines that make up that of relations."""
    sizes = city.sizes
    visits = round(ENTITIES * share) - sum(sizes.values()) + sizes["District"]
    other_links = sum(sizes[kind] for kind in ("Product", "Subcategory", "Category", "EUser", "CardUser", "Card"))
    other_links += len(cards) * 2 - cards["user"].null_count() - cards["station"].null_count()
    # A transaction has a customer, a station and a product.
    return visits, RELATIONS * share - other_links - visits * (3 - 2 * HELD_OUT)


def write_city(folder: File, share: float = 1.0, seed: int = 0) -> dict[str, Path]:
    """Write the tables for `graph build`, and `held_out`: links that they lack. `share` is of the article's size."""
    random = np.random.default_rng(seed)
    city = City(share, random)
    with folders.writing(KIND, folder, {"synthetic": True, "share": share, "seed": seed}) as draft:
        paths = files_of(draft)
        cards, links = _hold_out(city.cards(), "card_issued_at", "card", "station", random)
        held_out = [links]
        tables = {"products": city.products(), "stations": city.stations(), "users": city.users(), "cards": cards}
        for name, table in tables.items():
            table.write_parquet(paths[name])

        visits, extra_lines = _count_transactions(city, cards, share)
        starts = np.linspace(0, visits, WEEKS + 1).astype(int)
        paths["transactions"].mkdir()
        for week in range(WEEKS):
            lines = city.week(week, starts[week], starts[week + 1] - starts[week], round(extra_lines / WEEKS))
            for relation, target in HELD_OUT_RELATIONS.items():
                lines, links = _hold_out(lines, relation, "transaction", target, random)
                held_out.append(links)
            lines.write_parquet(paths["transactions"] / f"week-{week + 1:02}.parquet")
        pl.concat(held_out).write_parquet(paths["held_out"])
    return files_of(folder)


def files_of(folder: File) -> dict[str, Path]:
    """Where `write_city` puts each table. The transactions are a folder."""
    names = ("products", "stations", "users", "cards", "held_out")
    paths = {name: Path(folder) / f"forestock-{name}.parquet" for name in names}
    return paths | {"transactions": Path(folder) / "forestock-transactions"}
