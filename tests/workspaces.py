"""Small synthetic workspaces, a real server on loopback, and a real browser."""

import html
import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from urllib.parse import urlencode

import numpy as np
import polars as pl
import pytest
import tomlkit
from helpers import day, days
from playwright.sync_api import sync_playwright

HOSTILE = "</script><script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"
FORMULA = '=HYPERLINK("x")'
LENGTH = 84  # days of sales at the first run
TODAY = day(LENGTH)
NORTH_TEA = 1  # its number among the sorted series
RATES = {"tea": 40, "汽油": 20, HOSTILE: 10}
TERMS = {"lead_time": 10, "review": 7, "holding_cost": 0.05, "shortage_cost": 2}


def chain(length=LENGTH):
    """Two stores and three products. Sales have a price elasticity of -2; a longer history begins the same."""
    random, span = np.random.default_rng(0), LENGTH + 70
    price = 5 * random.choice([1, 0.8], (len(RATES), span // 2), p=[0.7, 0.3]).repeat(2, 1)
    sold = random.poisson(np.array([1, 2])[:, None, None] * np.array([*RATES.values()])[:, None] * (price / 5) ** -2)
    products = pl.DataFrame({"product": list(RATES)})
    items = pl.DataFrame({"store": ["north", "south"]}).join(products, how="cross")
    return {
        "sales": items.join(days(length).to_frame(), how="cross").with_columns(quantity=sold[..., :length].ravel()),
        "prices": products.join(days(span).to_frame(), how="cross").with_columns(price=price.ravel()),
        "products": products.with_columns(category=pl.Series(["drinks", "fuel", "drinks"])),
        "stock": items.with_columns(on_hand=500, pack_size=6, supplier=pl.Series(["Leaf & Co", "油库", FORMULA] * 2)),
    }


def lay(folder, length=LENGTH, **more):
    """The files, and settings that make a run quick. A table among `more` is written and named."""
    settings = {"sales": "sales.csv", "drivers": "prices.csv", "attributes": "products.csv", "stock": "stock.csv"}
    settings |= {"model": "ets+drivers", "horizon": 28} | TERMS
    for name, value in (chain(length) | more).items():
        if isinstance(value, pl.DataFrame):
            value.write_csv(folder / f"{name}.csv")
        if name in more:
            settings[name] = f"{name}.csv" if isinstance(value, pl.DataFrame) else value
    written = {name.replace("_", "-"): value for name, value in settings.items() if value is not None}
    (folder / "forestock.toml").write_text(tomlkit.dumps(written), "utf-8")
    return folder


@dataclass
class Answer:
    status: int
    headers: dict
    body: bytes

    @property
    def text(self):
        text = self.body.decode()
        return " ".join(map(str, json.loads(text).values())) if text.startswith(('{"said', '{"error')) else text

    def field(self, name):
        return html.unescape(re.search(rf'name="{re.escape(name)}" value="(.*?)"', self.text)[1])

    def card(self, title):
        shown = re.search(rf">{title}</p><strong.*?>(.*?)<", self.text)[1]
        return float(shown.replace(",", ""))


@dataclass
class Server:
    process: subprocess.Popen
    address: str

    def ask(self, path, query=None, body=None, **headers):
        connection = HTTPConnection(self.address, timeout=120)
        headers = {"origin": f"http://{self.address}"} | {name.replace("_", "-"): one for name, one in headers.items()}
        method, target = "GET" if body is None else "POST", f"{path}?{urlencode(query or {})}"
        connection.request(method, target, body, {name: value for name, value in headers.items() if value})
        answer = connection.getresponse()
        return Answer(answer.status, dict(answer.getheaders()), answer.read())

    def send(self, path, **form):
        return self.ask(path, body=urlencode({"name": "planner"} | form))

    def wait(self, task, ending="done"):
        while (status := json.loads(self.ask("/progress", {"task": task}).body))["state"] == "working":
            time.sleep(0.3)
        assert status["state"] == ending, status


def decide(server, action, quantity=None, series=NORTH_TEA, page=None, **more):
    """Edits, approves or reopens one line as its page's form does, or approves all. None keeps its quantity."""
    page = page or server.ask("/orders", {"tab": "all"})
    form = {name: page.field(name) for name in ("run", "seen", "revision", f"was.{series}", f"seen.{series}")}
    form[f"quantity.{series}"] = form[f"was.{series}"] if quantity is None else quantity
    form |= {"all": "yes"} if action == "approve-all" else {f"pick.{series}": "on"}
    return server.send(f"/orders/{action.removesuffix('-all')}", **form, **more)


def on_purchase_order(server, action, number, **form):
    """Sends, receives, expects or cancels every line, unless the form has `pick.N`."""
    seen = server.ask("/purchases/order", {"number": number}).field("seen")
    which = {} if any(name.startswith("pick.") for name in form) else {"all": "yes"}
    return server.send(f"/purchases/{action}", **{"number": number, "seen": seen} | which | form)


@contextmanager
def serving(folder, *options):
    command = [sys.executable, "-m", "forestock", "serve", folder, "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield Server(process, re.search(r"http://(127\.0\.0\.1:\d+)/", process.stdout.readline())[1])
        finally:
            process.terminate()
            print(errors := process.stderr.read())
    assert not errors


@contextmanager
def chromium():
    if not (program := shutil.which("chromium")) and not os.environ.get("CI"):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])


def watched(page, *allowed):
    """A list that gathers the page's errors, and its requests for any address but these."""
    faults = []
    page.set_default_timeout(120_000)
    page.on(
        "request", lambda request: request.url.startswith((*allowed, "data:", "blob:")) or faults.append(request.url)
    )
    page.on("console", lambda message: message.type != "error" or faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    return faults


class Visitor:
    """The app in this process, asked as a browser would ask it. Long work is done when the test says so."""

    def __init__(self, folder, name="planner"):
        self.folder, self.name = folder, name
        self.restart()

    def restart(self):
        from starlette.testclient import TestClient

        from forestock.app import make_app
        from forestock.workspace import Workspace

        app = make_app(Workspace(self.folder), None, 10**8)
        app.state.shared.start = lambda task: None
        self.client = TestClient(app, "http://localhost", follow_redirects=False)

    def ask(self, path, query=None, body=None, **headers):
        headers = {"origin": "http://localhost"} | {name.replace("_", "-"): one for name, one in headers.items()}
        method = "GET" if body is None else "POST"
        answer = self.client.request(method, f"{path}?{urlencode(query or {})}", content=body, headers=headers)
        return Answer(answer.status_code, dict(answer.headers), answer.content)

    def send(self, path, **form):
        return self.ask(path, body=urlencode({"name": self.name} | form))


def offer(server, role, content, name="export.csv", **reading):
    """Uploads a table or bytes, says how to read it, and gives its preview; or None if it went straight in."""
    body = content.write_csv().encode() if isinstance(content, pl.DataFrame) else content
    answer = server.ask("/start/upload", {"role": role, "file": name}, body)
    assert answer.status == 200, answer.text
    if not (address := json.loads(answer.body)["go"]):
        return None
    number = address.rpartition("=")[2]
    if reading:
        assert server.send("/start/reading", upload=number, **reading).status == 200
    return server.ask("/start/preview", {"upload": number})


def take_in(server, preview):
    return server.send("/start/take-in", **{name: preview.field(name) for name in ("upload", "seen", "reading")})


def upload(server, role, content, name="export.csv", **reading):
    """Takes a file in, and gives its number."""
    if preview := offer(server, role, content, name, **reading):
        answer = take_in(server, preview)
        assert answer.status == 200, answer.text
        return int(preview.field("upload"))
    return None
