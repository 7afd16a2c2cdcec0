"""A saved model reads its features by name. Only those that may rightly be absent count as zero."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import poisson, sales_of

import forestock
from forestock import InputError
from forestock.demand import storage

LENGTH, HORIZON = 400, 7


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """A model of rival products with promotions, two prices, visits and holidays; and its inputs."""
    random = np.random.default_rng(0)
    promoted = random.random((4, LENGTH + HORIZON)) < 0.25
    price = random.choice([4.0, 5.0], promoted.shape)
    sold = poisson(30 * 3.0**promoted * (price / 5) ** -1 * 0.6 ** (promoted.sum(0) - promoted))
    sales = sales_of(sold[:, :LENGTH], visits=poisson(500, 4, LENGTH))
    plan = sales_of(price, promo=promoted.astype(int), list_price=price + random.integers(0, 2, price.shape))
    inputs = {"sales": sales, "drivers": plan.rename({"quantity": "price"})}
    folder = tmp_path_factory.mktemp("features") / "model"
    result = forestock.forecast(**inputs, model="fast", country="DE", horizon=HORIZON, save=folder)
    return folder, inputs, result.history


@pytest.mark.parametrize(
    "place",
    [
        ("boosted", "of_linear"),
        ("boosted", "of_trees"),
        ("spread", "features"),
        ("offers", "features"),
        ("network", "reader", "signed"),
        ("network", "reader", "numbers", "names"),
    ],
)
def test_a_feature_that_the_code_does_not_know_is_an_error(fitted, place, tmp_path):
    folder, inputs, _ = fitted
    file = shutil.copytree(folder, tmp_path / "model") / "forestock-fit.json"
    names = stored = json.loads(file.read_text("utf-8"))
    for key in place:
        names = names[key]
    names[0] = "renamed since"
    file.write_text(json.dumps(stored), "utf-8")
    with pytest.raises(InputError, match='feature "renamed since"'):
        forestock.forecast(**inputs, load=tmp_path / "model")


def without(*names):
    return lambda history: replace(history, drivers={k: v for k, v in history.drivers.items() if k not in names})


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda history: history.take(np.array([0])), id="no rivals"),
        pytest.param(lambda history: replace(history, country=None), id="no holidays"),
        pytest.param(without("list_price"), id="no list price"),
        pytest.param(without("visits"), id="no visits"),
        pytest.param(without("price", "list_price", "promo", "visits"), id="no drivers"),
    ],
)
def test_what_may_rightly_be_absent_is_done_without(fitted, change):
    folder, _, history = fitted
    model, _ = storage.load(folder)
    changed = change(history)
    assert model.forecast(changed).mean.mean() == pytest.approx(np.nanmean(changed.sales), rel=0.5)
