"""Two people play many weeks of seeded, random work against a plain model of the truth.

No sale counts twice, no order is lost or doubled, and no confirmed change disappears. FORESTOCK_GAMES plays more seeds.
"""

import json
import os
import random
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import polars as pl
import pytest
from helpers import START, day
from workspaces import Visitor, decide, on_purchase_order, upload

import forestock

PRODUCTS = ["a", "b", "c"]  # each has a supplier of its own, and they are the run's series in this order
LEAD_TIME = 9
FIRST_DAYS = 35
OPEN = ("approved", "sent", "partly received")
SETTINGS = f"""model = "seasonal-naive"\nhorizon = 28\nstock = "stock.csv"
lead-time = {LEAD_TIME}\nreview = 7\nservice-level = 0.9\n"""


class DoesNotApply(Exception):
    """There is nothing to make this move on."""


@dataclass(frozen=True)
class Line:
    product: str
    ordered: int  # days are counted from the first sale
    quantity: int
    state: str = "approved"
    receipts: tuple = ()  # of a day and its units
    is_assumed: bool = False

    @property
    def received(self):
        return sum(units for _, units in self.receipts)

    def on_order(self, today):
        expected = self.quantity if self.state in OPEN else self.received
        return expected - sum(units for when, units in self.receipts if when < today)


class Game:
    def __init__(self, folder, seed):
        self.folder, self.random = folder, random.Random(seed)
        (folder / "forestock.toml").write_text(SETTINGS)
        pl.DataFrame({"product": PRODUCTS, "on_hand": 40, "supplier": PRODUCTS}).write_csv(folder / "stock.csv")
        self.people = [Visitor(folder, name) for name in ("first", "second")]
        self.played = Counter()
        # The truth.
        self.uploads = {}  # in force, by number: what each product sold on each day
        self.runs = []  # that stand: the number, the day of its orders, and the lines that it took to have come
        self.overrides = {}  # in force, by their reason: the product, the first day and the percent
        self.lines = {}  # by the number of the purchase order
        self.edits = {}  # by the day and the product
        self.undoable = []  # the event, the order's number, and its line and edit before; the latest last
        self.purchase_orders = 0
        self.bring(0, FIRST_DAYS)
        self.run()

    @property
    def someone(self):
        return self.random.choice(self.people)

    @property
    def today(self):
        return self.runs[-1][1]

    def sales(self):
        return {cell: units for figures in self.uploads.values() for cell, units in figures.items()}

    def length(self):
        return max(when for _, when in self.sales()) + 1

    # What people do.

    def bring(self, first, stop, products=PRODUCTS):
        known = self.sales()
        figures = {
            (product, when): known[product, when]
            if (product, when) in known and self.random.random() < 0.9
            else self.random.randint(5, 25)
            for product in products
            for when in range(first, stop)
        }
        table = pl.DataFrame(
            [(product, day(when), units) for (product, when), units in figures.items()],
            ["product", "date", "quantity"],
            orient="row",
        )
        self.uploads[upload(self.someone, "sales", table, "sales.csv")] = figures

    def next_week(self):
        self.bring(self.length() - self.random.choice([0, 3, 14]), self.length() + 7)
        self.run()

    def correct(self):
        first = self.random.randrange(self.length() - 3)
        self.bring(first, first + 3, self.random.sample(PRODUCTS, 2))

    def take_back_upload(self):
        number = self.random.choice(list(self.uploads))
        rest = {cell for other, figures in self.uploads.items() if other != number for cell in figures}
        if rest != set(self.sales()):
            raise DoesNotApply
        assert self.someone.send("/start/take-back", upload=number).status == 200
        del self.uploads[number]

    def run(self):
        result = forestock.run(self.folder)
        today, sales = self.length(), self.sales()
        assert result.run.facts["sold"].tolist() == [[sales[one, when] for when in range(today)] for one in PRODUCTS]
        come = {number: line for number, line in self.lines.items() if self.is_overdue(line, today)}
        for number, line in come.items():
            self.lines[number] = replace(line, state="received", receipts=((-1, line.quantity),), is_assumed=True)
        self.runs.append((result.number, today, come))
        self.undoable = [one for one in self.undoable if one[1] not in come]

    def is_overdue(self, line, today):
        return line.state in ("approved", "sent") and line.ordered + LEAD_TIME < today

    def take_back_run(self):
        if len(self.runs) < 2 or self.runs[-2][1] != self.today:
            raise DoesNotApply
        number, _, come = self.runs.pop()
        assert self.someone.send("/start/take-back-run", run=number).status == 200
        self.lines |= come

    def override(self):
        product, percent = self.random.choice(PRODUCTS), self.random.choice([-20, 10, 50])
        reason = f"reason {sum(self.played.values())}."
        form = {"at.product": product, "start": day(self.today), "end": day(self.today + 6), "kind": "percent"}
        form |= {"amount": percent, "reason": reason}
        rivals = [old for old, (same, first, _) in self.overrides.items() if (same, first) == (product, self.today)]
        answer = self.someone.send("/overrides/add", **form)
        assert answer.status == (409 if rivals else 200)
        if rivals:
            told = re.search(r'data-told="(\d+)"', answer.text)[1]
            assert self.someone.send("/overrides/add", **form, answer="stack", told=told).status == 200
        self.overrides[reason] = product, self.today, percent

    def undo_override(self):
        current = [reason for reason, (_, first, _) in self.overrides.items() if first == self.today]
        if not current:
            raise DoesNotApply
        reason = self.random.choice(current)
        row = self.someone.ask("/overrides").text.partition(reason)[2]
        number = re.search(r'name="override" value="(\d+)"', row)[1]
        assert [person.send("/overrides/undo", override=number).status for person in self.people] == [200, 409]
        del self.overrides[reason]

    def waiting_product(self):
        decided = {line.product for line in self.lines.values() if line.ordered == self.today}
        return self.random.choice([one for one in PRODUCTS if one not in decided] or [None])

    def edit(self):
        if not (product := self.waiting_product()):
            raise DoesNotApply
        pages = [person.ask("/orders", {"tab": "all"}) for person in self.people]
        series = PRODUCTS.index(product)
        theirs, mine = self.random.sample([n for n in range(30, 99) if str(n) != pages[0].field(f"was.{series}")], 2)
        for person, page, quantity in zip(self.people, pages, (theirs, mine), strict=True):
            answer = json.loads(decide(person, "edit", quantity, series, page).body)
            assert bool(answer["clashes"]) == (quantity == mine)
        self.edits[self.today, product] = theirs

    def approve(self):
        """Both press the button on the same line."""
        if not (product := self.waiting_product()):
            raise DoesNotApply
        page, series = self.someone.ask("/orders", {"tab": "all"}), PRODUCTS.index(product)
        quantity = int(page.field(f"was.{series}")) or 24
        said = [decide(person, "approve", quantity, series, page).text[:6] for person in self.people]
        assert said == ["1 line", "0 line"]
        self.purchase_orders += 1
        self.record(self.purchase_orders, Line(product, self.today, quantity))

    def record(self, number, line):
        event = self.someone.ask("/purchases", {"tab": "history"}).field("event")
        edit = None if number in self.lines else self.edits.pop((line.ordered, line.product), None)
        self.undoable.append((event, number, self.lines.get(number), edit))
        self.lines[number] = line

    def pick(self, *states):
        return self.random.choice([one for one in self.lines.items() if one[1].state in states] or [(None, None)])

    def send(self):
        number, line = self.pick("approved")
        if not line:
            raise DoesNotApply
        assert on_purchase_order(self.someone, "send", number).status == 200
        self.record(number, replace(line, state="sent"))

    def cancel(self):
        number, line = self.pick(*OPEN)
        if not line:
            raise DoesNotApply
        assert on_purchase_order(self.someone, "cancel", number).status == 200
        self.record(number, replace(line, state="cancelled"))

    def receive(self):
        """Both enter the same delivery."""
        number, line = self.pick(*OPEN)
        if not line:
            raise DoesNotApply
        due = line.quantity - line.received
        units, when = self.random.choice([due, due // 2 or 1]), self.today + self.random.choice([-1, 0, 2])
        page = self.someone.ask("/purchases/order", {"number": number})
        field = re.search(r'name="(units\.\d+)"', page.text)[1]
        form = {"number": number, "seen": page.field("seen"), "all": "yes", "day": day(when), field: units}
        assert [person.send("/purchases/receive", **form).status for person in self.people] == [200, 409]
        state = "received" if units == due else "partly received"
        self.record(number, replace(line, state=state, receipts=(*line.receipts, (when, units))))

    def undo(self):
        if not self.undoable:
            raise DoesNotApply
        event, number, before, edit = self.undoable.pop()
        assert [person.send("/orders/undo", event=event).status for person in self.people] == [200, 409]
        line = self.lines.pop(number)
        if before:
            self.lines[number] = before
        elif edit is not None:
            self.edits[line.ordered, line.product] = edit

    def restart(self):
        self.someone.restart()

    # What must hold after each of them.

    def check(self):
        today, result = self.today, forestock.run(self.folder, only="orders")
        assert result.number == self.runs[-1][0]
        table = result.forecast.filter(date=day(today))
        factors = [
            np.prod(
                [
                    1 + percent / 100
                    for one, first, percent in self.overrides.values()
                    if (one, first) == (product, today)
                ]
            )
            for product in PRODUCTS
        ]
        assert (table["mean"] / table["untouched"]).to_list() == pytest.approx(factors, rel=1e-3)

        page = self.someone.ask("/orders", {"tab": "all"})
        for series, product in enumerate(PRODUCTS):
            lines = [line for line in self.lines.values() if line.product == product]
            counted = sum(line.on_order(today) for line in lines if not self.is_overdue(line, today))
            assert result.orders.filter(product=product)["on_order"].item() == counted
            if (today, product) in self.edits:
                assert page.field(f"quantity.{series}") == str(self.edits[today, product])

        still_open = {number: line for number, line in self.lines.items() if line.state in OPEN}
        assert self.read(self.someone.ask("/purchases/download", {"format": "csv"})) == self.as_rows(still_open)

    def check_all_orders(self):
        book = {}
        for number in range(1, self.purchase_orders + 1):
            book |= self.read(self.someone.ask("/purchases/download", {"number": number, "format": "csv"}))
        assert book == self.as_rows(self.lines)

    def read(self, answer):
        rows = pl.read_csv(answer.body).to_dicts() if answer.status == 200 else []
        assert len({row["order_id"] for row in rows}) == len(rows)
        return {
            int(row["order_id"][3:]): (
                row["product"],
                (date.fromisoformat(row["ordered"]) - START).days,
                row["status"],
                row["quantity"],
                row["received"],
            )
            for row in rows
        }

    def as_rows(self, lines):
        return {
            number: (
                line.product,
                line.ordered,
                line.state,
                line.received if line.state == "cancelled" else line.quantity,
                line.received,
            )
            for number, line in lines.items()
        }

    def play(self, move):
        with suppress(DoesNotApply):
            getattr(self, move)()
            self.played[move] += 1
            self.check()


MOVES = ["correct", "take_back_upload", "run", "take_back_run", "override", "undo_override", "edit", "approve"]
MOVES += ["approve", "send", "receive", "cancel", "undo", "restart"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("FORESTOCK_GAMES", 1))))
def test_the_workspace_stays_true_to_a_plain_model(tmp_path, seed):
    game = Game(tmp_path, seed)
    for _ in range(8):
        for move in game.random.sample(MOVES, 10):
            game.play(move)
        game.play("next_week")
    game.check_all_orders()
    assert seed or set(game.played) == {*MOVES, "next_week"}
