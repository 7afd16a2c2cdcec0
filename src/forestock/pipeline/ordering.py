"""The stages of `plan`: read the stock, fit, forecast, lay a supplied forecast over it, plan, and look ahead."""

from dataclasses import dataclass, replace

from forestock.orders.planning import periods_needed
from forestock.orders.reading.supplied import SuppliedForecast, read_supplied
from forestock.orders.settings import OrderSettings
from forestock.pipeline.fitting import fit_or_load
from forestock.pipeline.forecasting import forecast_demand
from forestock.pipeline.health import periods_unsold
from forestock.pipeline.planning import Plan, goods_of, order_horizon, plan_orders, read_stock_and_orders, today_of
from forestock.pipeline.reading import Pipeline
from forestock.pipeline.scheduling import make_schedule
from forestock.pipeline.settings import ModelSettings
from forestock.pipeline.supplied import lay_over, use_alone
from forestock.tables import Source, read_table


@dataclass(frozen=True)
class PlanSettings:
    model: ModelSettings
    orders: OrderSettings
    forecast: Source | None  # a file to plan from
    shows_later_orders: bool  # for which the forecast must reach further
    shows_health: bool


def make_plan(pipeline: Pipeline, settings: PlanSettings) -> Plan:
    supplied = _read_supplied(pipeline, settings)
    inputs = read_stock_and_orders(pipeline, settings.orders, supplied.labels if supplied else None)
    horizon = order_horizon(pipeline, inputs)
    asked = pipeline.asked_horizon()
    if settings.shows_later_orders and asked is None:
        horizon += pipeline.outline.grain.horizon // 2

    needed = max(int(periods_needed(inputs.position).max()), settings.shows_later_orders * (asked or 0))
    is_enough = supplied is not None and supplied.covered() >= needed
    if supplied and is_enough and not settings.model.saved:
        goods, forecast = use_alone(pipeline, supplied, horizon)
    else:
        demand = forecast_demand(pipeline, fit_or_load(pipeline, settings.model, horizon))
        goods = goods_of(demand)
        forecast = lay_over(demand, supplied) if supplied else demand.forecast
    plan = plan_orders(pipeline.workers, inputs, goods, forecast, pipeline.notes)
    if settings.shows_later_orders:
        plan = replace(plan, played=make_schedule(pipeline.workers, plan.outset(), forecast, asked))
    if settings.shows_health or pipeline.whole:
        plan = replace(plan, unsold=periods_unsold(pipeline))
    return replace(plan, sales=pipeline.whole, horizon=asked)


def _read_supplied(pipeline: Pipeline, settings: PlanSettings) -> SuppliedForecast | None:
    if settings.forecast is None:
        return None
    outline = pipeline.outline
    table = read_table(settings.forecast, settings.orders.dialect, "the forecast")
    return read_supplied(table, outline.series.select(outline.keys), today_of(outline), pipeline.notes)
