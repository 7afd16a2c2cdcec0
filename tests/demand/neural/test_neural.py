"""The networks learn planted patterns, and their parts agree with independent oracles. All data is synthetic."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from helpers import day, of, poisson, said, sales_of
from polars.testing import assert_frame_equal
from scipy import stats
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

import forestock
from forestock import extras
from forestock.demand.neural import pretrained, running
from forestock.demand.neural.informer import BareInformer, prob_sparse
from forestock.demand.neural.model import NETWORKS
from forestock.demand.neural.outputs import Output
from forestock.demand.neural.smoothing import FeatureSmoothing
from forestock.demand.registry import lookup
from forestock.messages import InputError
from forestock.training import seeded

FEW = {"train_steps": 8, "horizon": 5}


def waves(length=260, series=12):
    """A ten-day wave with its own phase in each series: no calendar knows it, so only the past can tell."""
    return 60 + 45 * np.sin(2 * np.pi * (np.arange(length) / 10 + np.arange(series)[:, None] / series))


@pytest.fixture(scope="module")
def small():
    return sales_of(poisson(20, 4, 90))


@pytest.mark.parametrize("model", NETWORKS)
def test_it_learns_a_wave_that_no_calendar_knows(model):
    truth = waves()
    result = forestock.forecast(sales_of(poisson(truth[:, :-5])), model=model, horizon=5, train_steps=100)
    assert np.abs(result.distribution.mean - truth[:, -5:]).mean() < 8  # the level alone is off by 29
    low, high = np.moveaxis(result.distribution.quantiles([0.1, 0.9]), -1, 0)
    sold = poisson(truth[:, -5:], 200, 12, 5, seed=1)
    assert 0.65 < ((sold >= low) & (sold <= high)).mean() < 0.95


def test_it_learns_how_a_driver_acts_on_each_kind_of_product():
    """Mild days sell one kind and extreme days the other, which no slope in the first guess can express."""
    heat = np.random.default_rng(0).uniform(-1, 1, 205)
    kind = np.arange(10) % 2
    heat[-5:] = [0, 0.9, 0, -0.9, 0.1]
    truth = 50 * np.exp(np.where(kind, 1, -1)[:, None] * 1.5 * (np.abs(heat) - 0.5))
    sales = sales_of(poisson(truth[:, :-5]))
    result = forestock.forecast(
        sales,
        drivers=pl.DataFrame({"date": [day(n) for n in range(205)], "heat": heat}),
        attributes=pl.DataFrame({"product": sales["product"].unique().sort(), "category": np.array(["a", "b"])[kind]}),
        model="deepar",
        horizon=5,
        train_steps=200,
    )
    assert np.abs(np.log(result.distribution.mean / truth[:, -5:])).mean() < 0.33  # the level alone is off by 0.66


def test_explain_shows_attention_a_cycle_back_and_parts_that_add_up(tmp_path):
    sales = sales_of(poisson(waves()))
    page = tmp_path / "why.html"
    result = forestock.explain(
        sales, model="seq2seq", horizon=5, train_steps=100, where="product=item 003", report=page
    )
    assert 'id="attention"' in page.read_text("utf-8")
    assert result.table.select(pl.sum_horizontal(result.parts))[:, 0].to_numpy() == pytest.approx(
        result.table["mean"].to_numpy(), rel=1e-4
    )
    attention = result.attention
    assert attention.group_by("date").agg(pl.sum("share"))["share"].to_list() == pytest.approx([1] * 5)
    assert attention["past"].max() == day(259) and attention["date"].min() == day(260)
    by_phase = attention.group_by(phase=(pl.col("date") - pl.col("past")).dt.total_days() % 5).agg(pl.sum("share"))
    assert by_phase.sort("share")["phase"][-1] == 0  # a whole or half a wave ago


def test_stock_outs_are_not_learned_as_zeros():
    in_stock = np.random.default_rng(0).random((6, 150)) > 0.35
    sales = sales_of(poisson(40, 6, 150) * in_stock, in_stock=in_stock)
    result = forestock.forecast(sales, model="deepar", horizon=5, train_steps=40)
    assert result.table["mean"].mean() == pytest.approx(40, rel=0.08)  # 26 if the zeros counted
    assert result.table["p10"].min() > 25


def output(counted, mean, width, units=1.0):
    one = lambda value: torch.tensor([value], dtype=torch.float32)
    return Output(one(mean), one(width), one(5.0), one(units), torch.tensor([counted]))


@pytest.mark.parametrize(
    ("ours", "theirs", "units"),
    [
        (output(True, 0.5, 0.25, 4), stats.nbinom(4, 4 / 6), 4),
        (output(True, 0.2, 0.4), stats.nbinom(0.25, 0.25 / 0.45), 1),
        (output(True, 1, 0.5, 60), stats.nbinom(4, 4 / 64), 60),
        (output(False, 30, 2), stats.t(5, 30, 2), 1),
    ],
)
def test_outputs_equal_scipy(ours, theirs, units):
    values = torch.tensor([0.0, 1, 3, 28, 41])
    levels = [0.05, 0.3, 0.5, 0.9, 0.99]
    expected = (theirs.logpmf if ours.is_counted else theirs.logpdf)(values.numpy())
    assert ours.log_likelihood(values / units).numpy() == pytest.approx(expected, abs=1e-3)
    assert ours.variance().item() * units**2 == pytest.approx(theirs.var(), rel=1e-4)
    with seeded(0):
        wide = replace(ours, mean=ours.mean.expand(40_000))
        drawn = wide.draw(*torch.randn(2, 40_000)).numpy() * units
    assert np.quantile(drawn, levels) == pytest.approx(theirs.ppf(levels), rel=0.03, abs=1e-4)


def test_deepar_paths_feed_their_draws_back():
    """In a random walk, a path that starts high stays high, and the paths fan out."""
    walks = 300 * np.exp(np.random.default_rng(0).normal(0, 0.05, (12, 200)).cumsum(1))
    history = forestock.forecast(sales_of(walks), model="ets", horizon=8).history
    fitted = lookup("deepar+no-shifts", {"train_steps": 170}).fit(history, 0)
    windows = fitted.windows(history)
    network = fitted.learned.network
    ((_, rows, design),) = fitted.learned.pieces(windows, windows.latest(np.arange(12)))
    batch = windows.batch(rows, design, fitted.learned.layout)
    paths = network.infer(lambda batch: network.sample_paths(batch, 200).draws, batch)
    assert np.mean([np.corrcoef(one[3], one[4])[0, 1] for one in paths]) > 0.5
    assert paths[:, -1].std(1).mean() > 1.3 * paths[:, 0].std(1).mean()


@pytest.mark.parametrize("causal", [False, True])
def test_prob_sparse_is_full_attention_for_the_peaked_queries_and_the_mean_for_the_rest(causal):
    with seeded(0):
        query, key, value = torch.randn(3, 2, 2, 200, 8)
    peaked = torch.arange(200) % 20 == 7
    query = query * torch.where(peaked, 3, 1e-6)[:, None]
    full = functional.scaled_dot_product_attention(query, key, value, is_causal=causal)
    assert torch.allclose(prob_sparse(query, key, value, 2, causal, False), full, atol=1e-4)


def test_prob_sparse_takes_n_log_n_operations():
    def operations(length):
        with FlopCounterMode(display=False) as counter:
            prob_sparse(*torch.zeros(3, 1, 1, length, 8, device="meta"), 3, True, False)
        return counter.get_total_flops()

    assert 1000 < operations(1_000_000) / operations(1000) <= 1000 * 2  # full attention would take 1,000,000 times


def test_distilling_halves_each_layer():
    assert BareInformer(1, 8, 4, layers=4).encode(torch.zeros(2, 96, 8)).shape == (2, 12, 8)


def test_feature_smoothing_gives_a_bin_the_smoothed_statistics_and_moves_by_momentum():
    with seeded(0):
        first = torch.randn(4000, 2) @ torch.tensor([[1.0, 0.8], [0, 0.6]])
        second = torch.randn(4000, 2) * 2 + 3
    features = torch.cat([first, second])
    labels = torch.tensor([0.5, 1.5]).repeat_interleave(4000)
    layer = FeatureSmoothing(2, 20, torch.device("cpu"))
    assert torch.equal(layer(features, labels), features)  # it has no statistics yet
    layer.end_epoch()
    near = 1 / (1 + np.exp(0.5))  # the neighbour's share in a Gaussian kernel one bin wide
    calibrated = layer(features, labels)[:4000]
    assert calibrated.mean(0).numpy() == pytest.approx([3 * near] * 2, abs=0.05)
    assert torch.allclose(calibrated.T.cov(), (1 - near) * first.T.cov() + near * second.T.cov(), atol=0.1)
    layer.end_epoch()
    layer(features + 10, labels)
    layer.end_epoch()
    assert layer.means[1].numpy() == pytest.approx([4, 4], abs=0.1)


@pytest.mark.parametrize("model", ["deepar+lds", "medfac+fds", "informer+fds+lds", "seq2seq+student-t"])
def test_options_change_the_forecast_and_keep_its_level(model, small):
    plain, changed = (forestock.forecast(small, model=one, **FEW).table["mean"] for one in (model.split("+")[0], model))
    assert not changed.equals(plain)
    assert changed.mean() == pytest.approx(20, rel=0.07)


def test_a_scenario_moves_only_its_own_series():
    promo = np.random.default_rng(0).random((4, 125)) < 0.2
    promo[:, -5:] = False
    table = sales_of(poisson(np.where(promo, 9, 3)), promo=promo)
    result = forestock.what_if(
        table.filter(pl.col("date") < day(120)).drop("promo"),
        drivers=table.drop("quantity"),
        scenario=pl.DataFrame({"product": ["item 001"], "date": [day(122)], "promo": [True]}),
        model="deepar",
        **FEW,
    )
    totals = result.totals()
    assert totals["product"][0] == "item 001" and totals["difference"][0] == pytest.approx(6, abs=2)
    assert (totals["difference"][1:].abs() < 0.3).all()


def test_a_blend_leans_on_the_member_that_knows_better_and_is_saved(tmp_path):
    sales = sales_of(poisson(waves()))
    result = forestock.forecast(sales, models="ets,seq2seq", horizon=5, train_steps=50, save=tmp_path / "model")
    assert result.model == "ets+seq2seq"
    assert int(said(result, "blend").split("seq2seq ")[1].split("%")[0]) > 70
    assert np.abs(result.distribution.mean - waves(265)[:, -5:]).mean() < 15
    assert_frame_equal(forestock.forecast(sales, load=tmp_path / "model").table, result.table, check_exact=True)
    assert {file.suffix for file in tmp_path.rglob("*") if file.is_file()} == {".json", ".safetensors"}
    explained = forestock.explain(sales, load=tmp_path / "model")
    assert explained.totals()["units"][:-1].sum() == pytest.approx(result.table["mean"].sum(), rel=1e-4)
    assert explained.attention is not None


def test_fits_side_by_side_equal_one_alone(small):
    run = lambda _: forestock.forecast(small, model="informer", **FEW).table
    with ThreadPoolExecutor(2) as pool:
        tables = list(pool.map(run, range(2)))
    assert_frame_equal(pl.concat(tables), pl.concat([run(0)] * 2))


def test_a_part_belongs_to_the_member_that_it_follows():
    assert list(lookup("default+stl+deepar+fds+ets").members) == ["default+stl", "deepar+fds", "ets"]


def test_the_time_budget_is_kept_and_said(small):
    result = forestock.forecast(small, model="seq2seq", horizon=5, train_steps=100_000, train_minutes=0.002)
    assert "ran out of time" in said(result, "training")


def test_a_loss_that_turns_nan_stops_the_job_and_writes_nothing(small, tmp_path, monkeypatch):
    monkeypatch.setattr(running, "RATE", 1e30)
    with pytest.raises(InputError, match="Training diverged"):
        forestock.forecast(small, model="deepar", out=tmp_path / "out.csv", save=tmp_path / "model", **FEW)
    assert not list(tmp_path.iterdir())


def test_weights_that_do_not_fit_are_reported_as_damage(small, tmp_path):
    forestock.forecast(small, model="medfac", save=tmp_path, **FEW)
    file = tmp_path / "forestock-fit.json"
    fit = json.loads(file.read_text())
    fit["learned"]["weights"].popitem()
    file.write_text(json.dumps(fit))
    with pytest.raises(InputError, match="damaged"):
        forestock.forecast(small, load=tmp_path)


def test_a_saved_feature_that_cannot_be_made_is_refused(small, tmp_path):
    forestock.forecast(small, model="seq2seq", save=tmp_path, **FEW)
    file = tmp_path / "forestock-fit.json"
    fit = json.loads(file.read_text())
    fit["learned"]["layout"]["fixed"]["names"][0] = "phase of the moon"
    file.write_text(json.dumps(fit))
    with pytest.raises(InputError, match='feature "phase of the moon"'):
        forestock.forecast(small, load=tmp_path)


def test_weights_without_a_stored_name_are_refused():
    network = BareInformer(1, 8, 4)
    network.added = torch.nn.Linear(1, 1)
    with pytest.raises(TypeError, match="does not name"):
        network.stored_weights()


@pytest.mark.parametrize(
    ("model", "extra"),
    [*((name, "neural") for name in NETWORKS), ("default+deepar", "neural"), ("chronos-2", "pretrained")],
)
@pytest.mark.parametrize("job", [forestock.forecast, forestock.backtest])
def test_without_the_extra_the_install_command_is_named_before_any_file_is_read(model, extra, job, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda library: None)
    with pytest.raises(InputError, match=rf'pip install "\.\[{extra}\]"'):
        job("no such file.csv", models=model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "deepar", "device": "abacus"}, "--device"),
        ({"model": "deepar", "train_steps": 0}, "--train-steps"),
        ({"model": "deepar", "train_minutes": float("nan")}, "--train-minutes"),
        ({"train_steps": 50}, "--train-steps does nothing for default"),
        ({"models": "default,deepar", "pretrained": "weights"}, "--pretrained does nothing"),
        ({"model": "deepar+tweedie"}, "no part of deepar"),
        ({"models": "default,depar"}, 'Did you mean "deepar"'),
        ({"models": "default,deepar", "model": "ets"}, "Leave one of the two out"),
    ],
)
def test_bad_options_are_refused_before_any_file_is_read(options, message):
    with pytest.raises(InputError, match=message):
        forestock.forecast("no such file.csv", **options)


class TestChronos:
    def test_its_mean_is_not_its_median(self):
        result = forestock.forecast(sales_of(poisson(0.4, 3, 400)), model="chronos-2", horizon=7)
        assert (result.table["p50"] == 0).all()
        assert result.table["mean"].to_numpy() == pytest.approx(0.4, abs=0.15)

    def test_it_reads_a_planned_promotion(self):
        promo = np.random.default_rng(0).random(205) < 0.2
        promo[-5:] = [0, 0, 1, 0, 0]
        table = sales_of([poisson(np.where(promo, 90, 30))], promo=promo)
        result = forestock.forecast(
            table[:200].drop("promo"), drivers=table.drop("quantity"), model="chronos-2", horizon=5
        )
        assert of(result, "item 000") == pytest.approx([30, 30, 90, 30, 30], rel=0.15)

    def test_it_loads_from_a_folder(self, small, tmp_path):
        from transformers.utils import cached_file

        expected = forestock.forecast(small, model="chronos-2", horizon=5).table
        for name in ("config.json", "model.safetensors"):
            with pytest.raises(InputError, match="--pretrained"):
                forestock.forecast(small, model="chronos-2", pretrained=tmp_path)
            (tmp_path / name).symlink_to(cached_file(pretrained.SOURCE, name))
        assert_frame_equal(forestock.forecast(small, model="chronos-2", horizon=5, pretrained=tmp_path).table, expected)

    def test_the_best_preset_blends_it_in_but_for_slow_sellers(self):
        small = sales_of(poisson([[9], [20], [40], [0.2]], 4, 100))
        best = forestock.forecast(small, preset="best", horizon=5)
        own = forestock.forecast(small.filter(pl.col("product") != "item 003"), model="chronos-2", horizon=5)
        assert "default 70%, chronos-2 30%" in said(best, "blend")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(extras, "find_spec", lambda library: None)
            alone = forestock.forecast(small, preset="best", horizon=5)
        assert 'needs the extra "pretrained"' in said(alone, "blend")
        blended = 0.7 * alone.distribution.mean[:3] + 0.3 * own.distribution.mean
        assert best.distribution.mean[:3] == pytest.approx(blended, 1e-4)
        assert best.distribution.mean[3] == pytest.approx(alone.distribution.mean[3], 1e-6)

    def test_the_best_preset_does_without_weights_unless_they_were_named(self, small, tmp_path, monkeypatch):
        with pytest.raises(InputError, match="--pretrained"):
            forestock.forecast(small, preset="best", pretrained=tmp_path)
        with monkeypatch.context() as patch:
            patch.setattr(pretrained, "SOURCE", str(tmp_path))
            alone = forestock.forecast(small, preset="best", horizon=5, save=tmp_path / "model")
        assert "could not be loaded" in said(alone, "blend")
        assert_frame_equal(forestock.forecast(small, load=tmp_path / "model").table, alone.table)
