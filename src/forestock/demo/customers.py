"""The synthetic chain's depots, and the members, cards and till transactions of its last weeks."""

from datetime import timedelta

import numpy as np
import polars as pl

from forestock.demo.chain import LAST_DAY

MEMBERS, VISITS, DAYS = 400, 6000, 60


def with_customers(tables: dict[str, pl.DataFrame], seed: int = 0) -> dict[str, pl.DataFrame]:
    """Each member has a usual grade and stations in one city; lorry drivers buy other things than the rest."""
    random, stations = np.random.default_rng(seed), tables["stations"]
    products = tables["products"].filter(
        pl.col("launch_date").is_null() | (pl.col("launch_date") < LAST_DAY - timedelta(DAYS))
    )
    fuels, shop = (
        products.filter(pl.col("category").is_in(["petrol", "diesel"]) == wanted) for wanted in (True, False)
    )
    lorry, home = random.random(MEMBERS) < 0.3, random.integers(0, len(stations), MEMBERS)
    grade = np.where(lorry, 3, random.choice(3, MEMBERS, p=[0.55, 0.33, 0.12]))

    def ids(prefix: str, numbers: np.ndarray) -> pl.Series:
        return prefix + pl.Series(numbers + 1).cast(pl.String).str.zfill(4)

    member, holders = np.arange(MEMBERS), np.flatnonzero(lorry | (random.random(MEMBERS) < 0.3))
    users = pl.DataFrame(
        {"user": ids("U", member), "person": ids("P", member), "tier": random.choice(["basic", "gold"], MEMBERS)}
    )
    cards = {
        "card": ids("C", holders),
        "card_user": ids("H", holders),
        "person": ids("P", holders),
        "user": ids("U", holders),
    }

    who = random.integers(0, MEMBERS, VISITS)
    where = (home[who] + 3 * (random.random(VISITS) < 0.3)) % len(stations)  # three stations on is the same city
    seconds = np.sort(random.integers(0, DAYS, VISITS) * 86_400 + random.integers(6 * 3600, 23 * 3600, VISITS))
    by_card = np.isin(who, holders) & (random.random(VISITS) < 0.7)
    visits = pl.DataFrame(
        {
            "transaction": ids("T", np.arange(VISITS)),
            "time": np.datetime64(LAST_DAY - timedelta(DAYS - 1), "us") + seconds.astype("m8[s]"),
            "station": stations["station"][where],
            "user": ids("U", who).set(pl.Series(by_card), None),
            "card": ids("C", who).set(pl.Series(~by_card), None),
        }
    )
    fuel = fuels["product"][grade[who] + (lorry[who] & (random.random(VISITS) < 0.3))]
    tastes = random.dirichlet(np.full(len(shop), 0.5), 2).cumsum(1)[lorry[who].astype(int)]
    snack = shop["product"][(random.random((VISITS, 1)) > tastes).sum(1).clip(0, len(shop) - 1)]
    lines = [
        visits.with_columns(
            product=fuel, quantity=(np.where(lorry[who], 150, 38) * random.uniform(0.5, 1.3, VISITS)).round(1)
        ),
        visits.with_columns(product=snack, quantity=1.0).filter(random.random(VISITS) < 0.5),
    ]
    # Each city's depot ships what its stations sell, in tonnes.
    shipped = tables["sales"].join(fuels, "product").join(stations, "station").group_by("city", "product", "date")
    depots = shipped.agg(outbound=(pl.sum("quantity") * 0.00078).round(2)).sort("date", "city", "product")
    return tables | {
        "users": users,
        "cards": pl.DataFrame(cards | {"station": stations["station"][home[holders]]}),
        "transactions": pl.concat(lines).sort("transaction", maintain_order=True),
        "depots": depots.select(
            "date", depot=pl.col("city") + " depot", city="city", product="product", quantity="outbound"
        ),
    }
