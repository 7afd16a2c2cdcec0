"""Ordering games on real sales, in which `plan` sees only what a planner would; and service levels in replay.

python benchmarks/orders.py --data DIR vn2 m5_suppliers --back 1
python benchmarks/orders.py --data DIR --service
"""

from datetime import timedelta

import numpy as np
import polars as pl
from common import TASKS, attributes_of, parser_for, windows

import forestock

KEYS = ["location", "product"]
SUPPLIERS = {"erratic": ([2, 3, 9, 10], [0.45, 0.25, 0.2, 0.1]), "steady": ([4, 5], [0.7, 0.3])}
GAMES = {
    "vn2": {
        "data": "vn2",
        "days": 7,
        "review": 1,
        "rounds": 6,
        "periods": 8,
        "unscored": 2,
        "holding": 0.2,
        "one_in": 1,
    },
    "m5_suppliers": {
        "data": "m5",
        "days": 1,
        "review": 7,
        "rounds": 8,
        "periods": 56,
        "unscored": 10,
        "holding": 0.01,
        "one_in": 6,
    },
}


def game(folder, back, data, days, review, rounds, periods, unscored, holding, one_in):
    """The cost of our orders, and of ordering up to the multiple of recent sales that is best with hindsight."""
    sales = pl.read_parquet(folder / data / "sales.parquet").cast(dict.fromkeys(KEYS, pl.String))
    first, past = sales["date"].max() - timedelta((periods * (back + 1) - 1) * days), 91 // days
    items = sales.filter(pl.col("date") < first).select(KEYS).unique().sort(KEYS).gather_every(one_in)
    sales = sales.join(items, KEYS).select(*KEYS, "date", "quantity", pl.col("^in_stock$"))
    dates = {period: first + timedelta(period * days) for period in range(-371, periods)}
    grid = items.join(pl.DataFrame({"date": [dates[t] for t in range(-past, periods)]}), how="cross")
    demand = grid.join(sales, [*KEYS, "date"], "left").sort(*KEYS, "date")["quantity"].fill_null(0).clip(0)
    demand, supplier = demand.to_numpy().reshape(len(items), -1), np.resize(list(SUPPLIERS), len(items))

    def lead(placed):
        random = np.random.default_rng(10_000 + placed)
        drawn = [random.choice(times, len(items), p=chances) for times, chances in SUPPLIERS.values()]
        return np.where(supplier == "erratic", *drawn) if days == 1 else np.full(len(items), 2)

    def play(policy):
        stock, orders, cost = np.ceil(demand[:, :past].mean(1) * (unscored + review)), {}, 0
        if not back and (path := folder / data / "initial_state.parquet").exists():
            state = pl.read_parquet(path).cast(dict.fromkeys(KEYS, pl.String)).sort(KEYS)
            stock = state["End Inventory"].to_numpy()
            orders = {week - 3: state[f"In Transit W+{week}"].to_numpy() for week in (1, 2)}
        for now in range(periods):
            if now % review == 0 and now < rounds * review:
                orders[now] = policy(now, stock, {at: units * (at + lead(at) >= now) for at, units in orders.items()})
            left = stock + sum(units * (at + lead(at) == now) for at, units in orders.items()) - demand[:, past + now]
            stock, cost = left.clip(0), cost + (now >= unscored) * np.maximum(holding * left, -left).sum()
        return cost

    def rule(cover):
        return lambda now, stock, due: (
            (cover * demand[:, now : now + past].mean(1) - stock - sum(due.values())).clip(0).round()
        )

    lanes = items.select(origin=pl.Series(supplier), destination="location")
    log = [
        lanes.with_columns(ready=dates[at], arrived=np.datetime64(dates[at]) + lead(at)).gather_every(51)
        for at in range(-371, -14, 7)
    ]
    options = {"shipments": pl.concat(log)} if days == 1 else {"lead_time": 2}
    options |= {"keys": KEYS, "absent": "zero", "review": review, "holding_cost": holding, "shortage_cost": 1}

    def ours(now, stock, due):
        open_ = [items.with_columns(quantity=units * 1.0, ordered=dates[at]) for at, units in due.items()]
        return (
            forestock.plan(
                sales.filter(pl.col("date") < dates[now]),
                stock=items.with_columns(on_hand=stock, supplier=supplier),
                open_orders=pl.concat(open_) if open_ else None,
                attributes=list(attributes_of(folder / data).values()),
                **options,
            )
            .table.sort(KEYS)["order"]
            .to_numpy()
        )

    return play(ours), min(play(rule(cover * review)) for cover in np.arange(1, 6.01, 0.1))


def service(folder, back):
    """A 95% service level in replay. Fast movers sell at least 20 units in an order cycle."""
    for name in ("m5", "rossmann", "china_vegetables", "pharmacy_daily", "vn2"):
        task = TASKS[name]
        *_, window = windows(task, folder, back)
        review, lead = (7, 2) if task["every"] == "1d" else (1, 1)
        options = {key: task[key] for key in ("absent", "country") if key in task}
        options |= {"keys": window.keys, "drivers": window.drivers, "attributes": list(window.attributes.values())}
        result = forestock.replay(
            window.history, lead_time=lead, review=review, service_level=0.95, rounds=12, **options
        )
        fast = result.items().filter(pl.col("demand") >= 20 * 11).group_by("policy").agg(fast=pl.mean("service_level"))
        for policy, level, stock, quick in (
            result.table.join(fast, "policy", maintain_order="left")
            .select("policy", "service_level", "stock", "fast")
            .rows()
        ):
            print(f"{name:18}{policy:15}service {level:.3f}  fast movers {quick:.3f}  stock {stock:,.0f}", flush=True)


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("games", nargs="*", default=list(GAMES))
    parser.add_argument("--back", type=int, default=0, help="play this many games earlier")
    parser.add_argument("--service", action="store_true")
    options = parser.parse_args()
    if options.service:
        service(options.data, options.back)
    for name in () if options.service else options.games:
        cost, rule = game(options.data, options.back, **GAMES[name])
        print(f"{name:14}cost {cost:.1f}  rule {rule:.1f}  ratio {cost / rule:.3f}", flush=True)
