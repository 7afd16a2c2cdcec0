"""A user's own model: as an object, and as a package's entry point."""

import json
import pickle
import sys
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import day, of, poisson, said, sales_of
from plugins import install
from polars.testing import assert_frame_equal
from scipy import stats
from workspaces import lay

import forestock
from forestock import InputError
from forestock.demand.choice import choose_model, choose_rivals
from forestock.demand.constructors import forecast_from_quantiles, forecast_from_samples
from forestock.demand.paths import over_time
from forestock.workspace import scenario

SALES = sales_of({"tea": poisson(40, 100), "milk": poisson(10, 100, seed=1)})


class Flat:
    """The least that a model needs: it is its own fitted model."""

    def __init__(self, level=25):
        self.level = level

    def fit(self, history, seed):
        return self

    def forecast(self, history):
        mean = np.full((len(history), 1), self.level)
        return forecast_from_quantiles(history, mean, {0.1: 0.8 * mean, 0.9: 1.2 * mean})


class Learning(Flat):
    name = "learning"

    def fit(self, history, seed):
        return Learning(5 * round(np.nanmean(history.sales) / 5) + seed)

    def save(self, folder):
        (folder / "level.json").write_text(json.dumps(self.level))

    def load(self, folder):
        return Learning(json.loads((folder / "level.json").read_text()))

    def notes(self):
        return [f"The level is {self.level}."]

    def explain(self, history):
        return {"luck": np.full((len(history), history.horizon), 2)}


class Answering(Flat):
    def __init__(self, change):
        super().__init__()
        self.change = change

    def forecast(self, history):
        return self.change(super().forecast(history))


@pytest.fixture(scope="module")
def history():
    return forestock.forecast(SALES, model="ets", horizon=7).history


class TestConstructors:
    def test_the_given_quantiles_come_back_and_the_rest_are_normal(self, history):
        normal = stats.norm(100, 10)
        quantiles = {level: np.full((2, 7), normal.ppf(level)) for level in (0.9, 0.1, 0.5)}
        forecast = forecast_from_quantiles(replace(history, whole=None), np.full((2, 1), 100), quantiles)
        levels = [0.01, 0.1, 0.33, 0.9, 0.999]
        assert forecast.quantiles(levels)[1, 6] == pytest.approx(normal.ppf(levels), rel=1e-4)

    @pytest.mark.parametrize("persistence", [0, 0.5, 1])
    def test_totals_are_as_wide_as_the_samples_own(self, history, persistence):
        random = np.random.default_rng(0)
        errors = persistence**0.5 * random.normal(size=(2, 1, 4000))
        samples = 100 + 10 * (errors + (1 - persistence) ** 0.5 * random.normal(size=(2, 7, 4000)))
        totals = over_time(forecast_from_samples(history, samples)).quantiles([0.1, 0.9])[:, 0]
        expected = np.quantile(samples.sum(1), [0.1, 0.9], axis=1).T
        assert np.diff(totals) == pytest.approx(np.diff(expected), rel=0.06)

    @pytest.mark.parametrize(
        ("mean", "quantiles", "cause"),
        [
            (np.ones(2), {0.1: np.ones((2, 1)), 0.9: np.ones((2, 1))}, r"shape \(2,\)"),
            (np.ones((2, 1)), {0.5: np.ones((2, 1))}, "two or more levels"),
            (np.ones((2, 1)), {10: np.ones((2, 1)), 90: np.ones((2, 1))}, "between 0 and 1"),
        ],
    )
    def test_what_is_no_distribution_is_refused(self, history, mean, quantiles, cause):
        with pytest.raises(InputError, match=cause):
            forecast_from_quantiles(history, mean, quantiles)


class TestChoosing:
    def test_objects_are_named_and_the_baseline_comes_last(self):
        rivals = choose_rivals({"models": ["seasonal-naive", Flat(), "ets", Flat(3), Learning]})
        assert [rival.name for rival in rivals] == ["Flat", "ets", "Flat-2", "learning", "seasonal-naive"]
        assert [rival.can_be_saved for rival in rivals] == [False, True, False, True, True]

    @pytest.mark.parametrize("models", ["default+log", "best", ["ets", Learning()]])
    def test_a_choice_can_be_sent_to_another_process(self, models):
        choice = choose_model({"models": models, "seed": 4})
        sent = pickle.loads(pickle.dumps(choice))
        assert (sent.name, sent.seed, type(sent.model)) == (choice.name, 4, type(choice.model))

    @pytest.mark.parametrize("name", ["ets", "log", "a+b", ""])
    def test_a_name_that_would_be_misread_is_refused(self, name):
        model = Flat()
        model.name = name
        with pytest.raises(InputError, match="cannot be named"):
            choose_model({"model": model})

    @pytest.mark.parametrize(
        ("change", "cause"),
        [
            (lambda forecast: forecast.mean, "returned ndarray for a forecast"),
            (lambda forecast: forecast.between(0, 3), r'"mean" the shape \(2, 3\), not \(2, 7\)'),
            (lambda forecast: replace(forecast, mean=forecast.mean * [[1], [np.nan]]), "not a number for tea"),
            (lambda forecast: replace(forecast, grid=-forecast.grid), "negative or not a number for milk, tea"),
            (lambda forecast: replace(forecast, lasting=np.full(2, 3)), "correlations"),
            (lambda forecast: 1 / 0, '"Answering" failed in forecast, with ZeroDivisionError'),
        ],
    )
    def test_a_bad_answer_is_refused(self, history, change, cause):
        with pytest.raises(InputError, match=cause):
            choose_model({"model": Answering(change)}).fit(history).forecast(history)

    def test_a_model_cannot_change_the_sales_that_its_rivals_read(self, history):
        model = Flat()
        model.fit = lambda history, seed: history.sales.fill(0)
        with pytest.raises(InputError, match="read-only"):
            choose_model({"model": model}).fit(history)
        assert history.sales.flags.writeable and history.sales.any()

    @pytest.mark.parametrize("held", [None, threading.Lock()], ids=["plain", "with what cannot be copied"])
    def test_fits_that_keep_their_state_in_the_model_stay_apart(self, history, held):
        class Remembering(Flat):
            def fit(self, history, seed):
                self.level = history.length
                return self

        model = Remembering()
        model.held = held
        choice = choose_model({"model": model})
        early, late = choice.fit(history.between(0, 60, 7)), choice.fit(history)
        assert [fitted.forecast(history).mean.max() for fitted in (early, late)] == [60, 100]
        assert model.level == 25

    def test_a_fit_must_return_the_fitted_model(self, history):
        model = Flat()
        model.fit = lambda history, seed: None
        with pytest.raises(InputError, match="fit returned NoneType"):
            choose_model({"model": model}).fit(history)


class TestObjects:
    def test_it_forecasts_and_closed_days_sell_nothing(self):
        sales = sales_of({"tea": poisson(40, 98) * np.resize([1] * 6 + [0], 98)})
        result = forestock.forecast(sales, model=Flat(40), horizon=7)
        assert of(result, "tea").tolist() == [40] * 6 + [0]
        assert of(result, "tea", "p90").tolist() == [48] * 6 + [0]

    def test_it_is_backtested_beside_names(self):
        forecasts = forestock.backtest(SALES, models=["ets", Flat()], horizon=7).forecasts
        assert set(forecasts["model"]) == {"ets", "Flat", "seasonal-naive"}
        assert set(forecasts.filter(model="Flat")["mean"]) == {25}

    def test_it_is_blended_and_the_blend_is_saved(self, tmp_path):
        blended = forestock.forecast(SALES, models=["ets", Learning()], horizon=7, save=tmp_path / "model")
        assert 25 < of(blended, "tea").mean() < of(forestock.forecast(SALES, model="ets", horizon=7), "tea").mean()
        assert "learning" in said(blended, "blend") and "The level is 25." in said(blended)
        for again in ({"model": Learning()}, {"models": ["ets", Learning()]}):
            assert_frame_equal(forestock.forecast(SALES, load=tmp_path / "model", **again).table, blended.table)

    def test_it_is_saved_over_and_loaded_only_with_the_object(self, tmp_path):
        for seed in (0, 5):
            forestock.forecast(SALES, model=Learning(), seed=seed, save=tmp_path / "model")
        assert set(forestock.forecast(SALES, load=tmp_path / "model", model=Learning()).table["mean"]) == {30}
        with pytest.raises(InputError, match="pass the same object"):
            forestock.forecast(SALES, load=tmp_path / "model")
        with pytest.raises(InputError, match='"Flat" is no part of it'):
            forestock.forecast(SALES, load=tmp_path / "model", model=Flat())

    def test_one_without_save_is_not_saved(self, tmp_path):
        with pytest.raises(InputError, match="cannot be saved"):
            forestock.forecast(SALES, model=Flat(), save=tmp_path / "model")
        assert not (tmp_path / "model").exists()

    def test_it_explains_itself_if_it_can(self):
        table = forestock.explain(SALES, model=Learning(), horizon=3).table
        assert table.select("mean", "baseline", "luck").unique().rows() == [(25, 23, 2)]
        with pytest.raises(InputError, match="cannot be taken apart"):
            forestock.explain(SALES, model=Flat())

    def test_it_is_ordered_by(self):
        stock = pl.DataFrame({"product": ["tea", "milk"], "on_hand": 0, "service_level": 0.9})
        low, high = (
            forestock.plan(SALES, stock=stock, model=Flat(level), lead_time=0, review=7).table["order"].sum()
            for level in (20, 30)
        )
        assert 2 * 7 * 20 <= low < 2 * 7 * 30 <= high

    def test_its_groups_are_forecast_too(self):
        table = forestock.forecast(SALES, model=Flat(), horizon=1, levels="total", reconcile="bottom-up").table
        assert sorted(table["mean"]) == [25, 25, 50]

    @pytest.mark.parametrize("thing", [5, object(), ["ets"], len])
    def test_what_is_no_model_is_refused(self, thing):
        with pytest.raises(InputError, match="is not a model"):
            forestock.forecast(SALES, model=thing)


class TestEntryPoints:
    @pytest.fixture(autouse=True)
    def package(self, tmp_path, monkeypatch):
        entries = {"mine": "shop:Learning", "bare": "shop:Flat", "ets": "broken:Model", "broken": "broken:Model"}
        modules = {"shop": Path(__file__).read_text("utf-8"), "broken": "import no_such_library"}
        install(tmp_path / "site", monkeypatch, entries | {"table": "shop:SALES"}, modules)

    def test_it_is_blended_saved_and_loaded_by_name(self, tmp_path):
        blended = forestock.forecast(SALES, model="ets+drivers+mine", horizon=7, save=tmp_path / "model")
        assert "ets+drivers" in said(blended, "blend") and "mine" in said(blended, "blend")
        assert_frame_equal(forestock.forecast(SALES, load=tmp_path / "model").table, blended.table)

    @pytest.mark.parametrize("name", ["mine", "bare"])
    def test_a_workspace_runs_with_it(self, name, tmp_path):
        (tmp_path / "workspace").mkdir()
        run = forestock.run(lay(tmp_path / "workspace", model=name))
        assert run.forecast["mean"].n_unique() == 1 and run.forecast["date"].min() == day(84)
        assert scenario.levers(run.run) == {}  # which every page of Explore asks for

    def test_a_built_in_name_imports_no_package(self):
        assert len(forestock.forecast(SALES, model="ets+log").table)
        assert "shop" not in sys.modules

    @pytest.mark.parametrize(
        ("name", "cause"),
        [
            ("broken", "could not be imported from broken:Model, with ModuleNotFoundError"),
            ("default+broken", "could not be imported"),
            ("table", '"table" is not a model'),
            ("mien", 'Did you mean "mine"'),
            ("mine+log", 'no part of this model "log"'),
        ],
    )
    def test_what_cannot_be_used_is_named(self, name, cause):
        with pytest.raises(InputError, match=cause):
            forestock.forecast(SALES, model=name)

    def test_two_packages_cannot_share_a_name(self, tmp_path, monkeypatch):
        install(tmp_path / "other", monkeypatch, {"mine": "elsewhere:Model"}, {}, package="other_models")
        with pytest.raises(InputError, match="Several packages"):
            forestock.forecast(SALES, model="mine")

    def test_a_saved_folder_cannot_name_code_to_import(self, tmp_path):
        forestock.forecast(SALES, model="mine", save=tmp_path / "model")
        del sys.modules["shop"]
        manifest = tmp_path / "model" / "forestock-model.json"
        manifest.write_text(manifest.read_text().replace('"mine"', '"shop:Learning"'))
        with pytest.raises(InputError, match="not available here"):
            forestock.forecast(SALES, load=tmp_path / "model")
        assert "shop" not in sys.modules
